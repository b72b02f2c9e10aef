"""JCAMP-DX and Bruker OPUS files."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from pyedge.errors import InputError
from pyedge.files import limits
from pyedge.files.options import ReadOptions
from pyedge.files.spectra import Scans
from pyedge.files.table import choose, listed

# Results first: a single channel is only the raw material of one.
_OPUS_BLOCKS = {
    "a": "absorbance",
    "logr": "log(1/R)",
    "r": "reflectance",
    "t": "transmittance",
    "km": "Kubelka-Munk",
    "atr": "ATR",
    "ra": "Raman",
    "sm": "single channel",
    "rf": "single channel",
}
_OPUS_AXES = {"WN": "cm-1", "MI": "um", "NM": "nm"}
_JCAMP_REPEAT = re.compile(r"[S-Zs](\d{1,18})")  # repeats a value; the letter is the first digit


def read_jcamp(path: Path, options: ReadOptions) -> Scans:
    jcamp = limits.library("jcamp", path)
    lines = path.read_text("latin-1").removeprefix("\xef\xbb\xbf").splitlines()
    lines = [line.partition("$$")[0].strip() for line in lines]
    data = " ".join(line for line in lines if line[:1].isdigit())
    repeats = sum(10 ** len(digits) for digits in _JCAMP_REPEAT.findall(data))
    limits.check(path, repeats, limits.MAX_REPEATS, "repeated points")
    for line in lines:
        if points := re.fullmatch(r"##NPOINTS\s*=\s*(\d{1,18})", line, re.IGNORECASE):
            limits.check_shape(path, 1, int(points[1]))
    # The library prints its checks, and fails them on files that conform.
    with limits.parsing(path, "JCAMP-DX"), contextlib.redirect_stdout(io.StringIO()):
        whole = jcamp.read(lines)
    blocks = [block for block in whole.get("children") or [whole] if len(block["y"])]
    if not blocks or any(len(block["x"]) != len(block["y"]) for block in blocks):
        raise InputError(
            f"{path} does not hold the XYDATA or XYPOINTS that it announces. Export it again."
        )
    titles = [str(block.get("sample description") or block.get("title")) for block in blocks]
    notes: tuple[str, ...] = ()
    if (chosen := choose(path, titles, options)) is not None:
        blocks = [blocks[chosen]]
    elif len(blocks) > 1:
        samples = [n for n, t in enumerate(titles) if not re.search("dark|reference", t, re.I)]
        first = blocks[(samples or [0])[0]]
        alike = [n for n in samples or [0] if _alike(blocks[n], first)]
        if len(alike) < len(blocks):
            read = listed(titles[n] for n in alike)
            notes = (f"read {read} of {listed(titles)}. --sheet picks another block.",)
        blocks = [blocks[n] for n in alike]
    return Scans(
        np.asarray(blocks[0]["x"], dtype=np.float64),
        np.array([block["y"] for block in blocks], dtype=np.float64),
        "Raman shift"
        if "raman" in str(blocks[0].get("data type")).lower()
        else str(blocks[0].get("xunits", "")),
        str(blocks[0].get("yunits", "")),
        notes,
    )


def _alike(block: dict[str, Any], other: dict[str, Any]) -> bool:
    return np.array_equal(block["x"], other["x"]) and block.get("yunits") == other.get("yunits")


def read_opus(path: Path, options: ReadOptions) -> Scans:
    brukeropus = limits.library("brukeropus", path)
    with limits.parsing(path, "OPUS"):
        file = brukeropus.read_opus(str(path))
        keys = [key for key in _OPUS_BLOCKS if key in file.all_data_keys]
        if not keys:
            raise InputError(f"{path} holds no spectrum. Save it from OPUS with its result block.")
        key = keys[choose(path, keys, options) or 0]
        block = getattr(file, key)
        unit = _OPUS_AXES.get(block.params.dxu, block.params.dxu)
        return Scans(
            np.asarray(block.x, dtype=np.float64),
            np.atleast_2d(np.asarray(block.y, dtype=np.float64)),
            "Raman shift" if key == "ra" else unit,
            _OPUS_BLOCKS[key],
            ("this is a single channel, not absorbance.",) if key in ("sm", "rf") else (),
        )
