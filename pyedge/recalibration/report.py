"""What a recalibration or a transfer did."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class TargetChange:
    labels: int
    before: float | None  # RMSE, on lab values that the calibration had not been fitted to
    after: float | None  # cross-validated RMSE of the candidate
    changed: bool


@dataclass(frozen=True)
class Report:
    accepted: bool
    verdict: str
    targets: Mapping[str, TargetChange]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [self.verdict]
        for name, change in self.targets.items():
            figures = [f"{change.labels} lab value{'' if change.labels == 1 else 's'}"]
            if change.before is not None:
                figures.append(f"RMSE before {change.before:.4g}")
            if change.after is not None:
                whose = "after" if change.changed else "of the rejected candidate"
                figures.append(f"{whose} {change.after:.4g} (cross-validated)")
            lines.append(f"  {name}: {', '.join(figures)}")
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])
