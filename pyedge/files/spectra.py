"""Spectra in any arrangement, brought to one: a row each, on an ascending axis in nm."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyedge.errors import InputError
from pyedge.files import limits
from pyedge.files.cells import to_number
from pyedge.files.columns import as_text, without
from pyedge.files.layout import UNNAMED, unique_names
from pyedge.files.options import AxisUnit, ReadOptions
from pyedge.files.table import Table
from pyedge.names import axis_position

_UNITS: dict[AxisUnit, str] = {
    "cm-1": r"cm\^?[-\u207b\u2212.]?[1¹]|1/cm|wave ?number|wellenzahl",
    "um": r"(?<![a-z])[uµμ]m\b|micromet|micron",
    "nm": r"(?<![a-z])nm\b|nanomet|wave ?length|wellenl|lambda",
}
_PREFIX = r"x|band|nm|wl|wn|w|wave(?:length|number)?|spec(?:trum)?|nir|a|r|abs\w*?|refl\w*?"
_HEADER = re.compile(
    rf"({_PREFIX}|wr_raw|sample_raw)??[ _.]?(?:(\d+) ?\+ ?)?(\d[\d.,]*(?:e\+?\d+)?)"
    r"[ _]*[(\[]?(nm|[uµμ]m|cm\^?[-\u207b.]?[1¹]|1/cm)?[)\]]?",
    re.IGNORECASE,
)
_ABSORBANCE = re.compile(r"absorb|\babs\b|log ?\(?1/", re.IGNORECASE)
_FRACTION = re.compile(r"refle[ck]|transmi|% ?[rt]\b", re.IGNORECASE)
_SIGNAL = re.compile(r"signal|intensity|counts|reference|dark", re.IGNORECASE)
_FEWEST_POINTS = 3
_LONGEST_NM = 2700  # past the end of NIR instruments
_DARKEST = 1e-6  # absorbance 6, where instruments also stop


@dataclass(frozen=True)
class Scans:
    """Spectra as an instrument stored them."""

    axis: NDArray[np.float64]
    values: NDArray[np.float64]  # [scans, points]
    axis_label: str = ""
    signal: str = ""
    notes: tuple[str, ...] = ()


def axis_unit(label: str) -> AxisUnit | None:
    if "raman" in label.lower():  # a shift has no wavelength
        return None
    return next((unit for unit, form in _UNITS.items() if re.search(form, label, re.I)), None)


def scan_table(path: Path, scans: Scans, options: ReadOptions) -> Table:
    """A row for each scan, named after the file."""
    count = len(scans.values)
    names = [path.stem] if count == 1 else [f"{path.stem}_{n + 1}" for n in range(count)]
    column = options.id or "sample"
    table = Table(str(path), pd.DataFrame({column: names}), id_column=column)
    return with_spectra(table, scans, options)


def with_spectra(table: Table, scans: Scans, options: ReadOptions) -> Table:
    """Add the scans to a table's other columns."""
    limits.check_shape(table.source, *scans.values.shape)
    unit = options.axis_unit or axis_unit(scans.axis_label)
    notes = list(scans.notes)
    with np.errstate(divide="ignore", over="ignore"):
        axis = 1e7 / scans.axis if unit == "cm-1" else scans.axis * (1e3 if unit == "um" else 1)
    usable = np.flatnonzero(np.isfinite(axis) & (axis >= 0))
    positions, first = np.unique(axis[usable].round(6), return_index=True)
    if not len(positions) or not len(scans.values):
        raise InputError(f"{table.source} holds no spectrum. Export it again.")
    if len(positions) < len(axis):
        notes.append(f"left out {len(axis) - len(positions)} repeated or impossible wavelengths.")
    if unit in ("cm-1", "um"):
        notes.append(f"the axis is turned from {unit} to nm.")
    elif not unit and scans.axis_label:
        notes.append(f"the axis is left in its own unit ({scans.axis_label}).")
    elif not unit and positions[-1] > _LONGEST_NM:
        notes.append("the axis names no unit. If it is wavenumbers, give --axis-unit cm-1.")
    values, signal = _absorbance(scans.values[:, usable[first]], scans.signal, options, notes)
    names = [f"{position:.6f}".rstrip("0").rstrip(".") for position in positions.tolist()]
    frame = pd.concat([table.frame, pd.DataFrame(values, columns=names)], axis=1)
    units = {**table.units, **dict.fromkeys(names if signal else (), signal)}
    return replace(table, frame=frame, units=units, axis_columns=tuple(names)).noting(*notes)


def _absorbance(
    values: NDArray[np.float64], signal: str, options: ReadOptions, notes: list[str]
) -> tuple[NDArray[np.float64], str]:
    values = np.where(np.isfinite(values), values, np.nan)
    if _ABSORBANCE.search(signal):
        return values, "absorbance"
    signal = signal.strip().lower()
    if options.signal == "stored" or not _FRACTION.search(signal) or np.isnan(values).all():
        return values, signal
    bright = np.nanquantile(values, 0.9)
    if bright > 200:
        notes.append(f"values reach {bright:.0f}, too high for {signal}; they are left as stored.")
        return values, ""
    percent = "%" in signal or bright > 2
    fractions = values / 100 if percent else values
    notes.append(
        f"{signal}{' in percent' if percent else ''} is turned to absorbance, log10(1/x). "
        "--signal stored keeps it."
    )
    if dark := int((fractions < _DARKEST).sum()):
        notes.append(f"{dark} points with no light are set to absorbance 6.")
    return -np.log10(np.maximum(fractions, _DARKEST)), "absorbance"


def arranged(table: Table, options: ReadOptions) -> Table:
    """Put a table's spectra, if it has any, in the one arrangement."""
    if table.axis_columns or not len(table.frame):
        return table
    if runs_down(table, options):
        return _from_columns(table, options)
    return _from_rows(table, options, "")


def _from_rows(table: Table, options: ReadOptions, label: str) -> Table:
    # Keyed by prefix and unit, since SCiO puts raw counts on the same axis beside the spectrum.
    families: dict[tuple[str, str], dict[str, float]] = {}
    for name in table.frame.columns.tolist():
        if match := _HEADER.fullmatch(name):
            key = (match[1] or "").lower(), (match[4] or "").lower()
            position = to_number(match[3], table.decimal, proven=True) if table.decimal else None
            if (position := position or axis_position(match[3]) or to_number(match[3])) is not None:
                families.setdefault(key, {})[name] = position + int(match[2] or 0)
    families = {key: family for key, family in families.items() if _is_spectrum(key, family)}
    if not families:
        return table
    prefix, unit = max(families, key=lambda key: ("raw" not in key[0], len(families[key])))
    family = families.pop((prefix, unit))
    names = list(family)
    for name in set(table.text_columns()) & set(names):
        table.numbers(name)  # raises, naming the cell
    corner = table.frame.columns[0] if table.frame.columns[0] not in family else ""
    corner = corner if re.search("wave|axis", corner, re.IGNORECASE) else ""
    under = table.units.get(names[0], "")
    labels = [text for text in (unit, label, under, prefix, corner) if axis_unit(text)]
    signals = [t for t in (under, prefix, corner) if _ABSORBANCE.search(t) or _FRACTION.search(t)]
    scans = Scans(
        np.array(list(family.values())),
        table.frame[names].to_numpy(np.float64),
        next(iter(labels), ""),
        next(iter(signals), ""),
    )
    raw = [name for key in families if "raw" in key[0] for name in families[key]]
    return with_spectra(without(table, names + raw), scans, options)


def _is_spectrum(key: tuple[str, str], family: dict[str, float]) -> bool:
    """`x1` to `x9` and tags such as `A101` are not wavelengths."""
    prefix, unit = key
    if unit or not prefix:
        return len(family) >= _FEWEST_POINTS
    fewest = 20 if prefix in ("a", "r", "w") else _FEWEST_POINTS
    return len(family) >= fewest and min(family.values()) >= 150


def runs_down(table: Table, options: ReadOptions) -> bool:
    """Whether the first column is a spectral axis, so that each other column is a spectrum."""
    if options.samples or table.frame.shape[1] < 2:
        return options.samples == "columns" and table.frame.shape[1] >= 2
    first = table.frame.columns[0]
    unit = axis_unit(f"{first} {table.units.get(first, '')}")
    headless = all(map(UNNAMED.fullmatch, table.frame.columns))
    if not unit and not headless:
        return False
    positions = [to_number(str(cell), table.decimal) for cell in table.frame[first].iloc[:500]]
    axis = np.array([position for position in positions if position and position < np.inf])
    if len(axis) < max(_FEWEST_POINTS if unit else 16, len(positions) / 2):
        return False
    steps = np.diff(axis)
    ordered = max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9
    return bool(ordered and (axis.max() >= 150 or unit == "um") and axis.max() < 1e6)


def _from_columns(table: Table, options: ReadOptions) -> Table:
    first, *others = table.frame.columns.tolist()
    remarks = set(table.text_columns()) - set(table.flaws)
    others = [name for name in others if name not in remarks] or others
    label = f"{first} {table.units.get(first, '')}"
    label = label if axis_unit(label) else ""
    described = {name: f"{name} {table.units.get(name, '')}".strip() for name in others}
    kinds = [
        [name for name in others if form.search(described[name])]
        for form in (_ABSORBANCE, _FRACTION, _SIGNAL)
    ]
    # One scan, perhaps beside its raw signals.
    if len(others) == 1 or (
        set(others) == {name for kind in kinds for name in kind} and 1 in map(len, kinds[:2])
    ):
        column = next((kind[0] for kind in kinds if len(kind) == 1), others[0])
        signal = column if any(column in kind for kind in kinds) else table.units.get(column, "")
        scans = Scans(table.numbers(first), table.numbers(column)[None], label, signal)
        scan = scan_table(Path(table.source), scans, options)
        return replace(scan, notes=table.notes + scan.notes, ignored=table.ignored)
    names, _ = unique_names(as_text(table.frame[first]).fillna("").tolist())
    limits.check_shape(table.source, len(others), len(names))
    frame = pd.DataFrame(np.array([table.numbers(name) for name in others]), columns=list(names))
    column = options.id or "sample"
    frame = pd.concat([pd.DataFrame({column: others}), frame], axis=1)
    signal = table.units.get(others[0], "")
    turned = Table(table.source, frame, units=dict.fromkeys(names if signal else (), signal))
    turned = replace(turned, notes=table.notes, ignored=table.ignored, id_column=column)
    return _from_rows(turned, options, label)
