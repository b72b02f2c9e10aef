"""The audit trail in words."""

from typing import Any


def entry_in_words(entry: dict[str, Any]) -> str:
    facts, parts = entry["details"], []
    if "lab" in facts:
        sample = f" for sample {facts['sample']}" if facts["sample"] else ""
        parts.append(f"{_values(facts)}{sample} (lab value {facts['lab']})")
    if "replaces" in facts:
        parts.append(f"was {_values(facts['replaces'])}")
    if "calibration" in facts:
        left = f", from {facts['left']}" if "left" in facts else ""
        parts.append(f"calibration {facts['calibration']}{left}")
    for target, change in (facts.get("errors") or {}).items():
        before, after = (change.get(side) for side in ("before", "after"))
        if before is not None and after is not None:
            parts.append(f"{target} RMSE {before:.3g} before, {after:.3g} after")
    return f"{entry['action']}{': ' * bool(parts)}{'; '.join(parts)}"


def _values(facts: dict[str, Any]) -> str:
    pairs = facts["values"].items()
    return ", ".join(f"{name} = {v if isinstance(v, str) else f'{v:.7g}'}" for name, v in pairs)
