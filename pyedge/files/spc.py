"""Galactic SPC files, with the new header or the old one, which the libraries do not read."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyedge.errors import InputError
from pyedge.files import limits
from pyedge.files.options import ReadOptions
from pyedge.files.spectra import Scans

_NEW, _NEW_BIG_ENDIAN, _OLD = 0x4B, 0x4C, 0x4D
_SHORT, _MANY, _OWN_AXES, _STORED_AXIS = 0x01, 0x04, 0x40, 0x80  # flag bits
_FLOATS = -128  # in place of an exponent
_SUBHEADER = 32
_AXES = {0: "", 1: "cm-1", 2: "um", 3: "nm", 13: "Raman shift"}
_SIGNALS = {2: "absorbance", 3: "Kubelka-Munk", 4: "counts", 10: "log(1/R)"}
_SIGNALS |= {128: "transmittance", 129: "reflectance"}


def read_spc(path: Path, options: ReadOptions) -> Scans:
    content = path.read_bytes()
    with limits.parsing(path, "SPC"):
        flags, version = content[:2]
        order = ">" if version == _NEW_BIG_ENDIAN else "<"
        if version == _OLD:
            exponent, length, first, last, x_type, y_type = struct.unpack_from(
                "<hfffBB", content, 2
            )
            points, at = int(length), 256 - _SUBHEADER  # the first subheader ends the header
            each = _SUBHEADER + points * (2 if flags & _SHORT else 4)
            count = (len(content) - at) // each if flags & _MANY else 1
        elif version in (_NEW, _NEW_BIG_ENDIAN):
            fields = struct.unpack_from(order + "bIddIBB", content, 3)
            exponent, points, first, last, count, x_type, y_type = fields
            at, count = 512, count if flags & _MANY else 1
        else:
            raise ValueError(f"unknown version {version:#x}")
        if flags & _OWN_AXES:
            points = struct.unpack_from(order + "I", content, at + 16)[0]
        limits.check_shape(path, count, points)
        axis = np.linspace(first, last, points)
        if flags & _STORED_AXIS and not flags & _OWN_AXES:
            axis = np.frombuffer(content, order + "f4", points, at).astype(np.float64)
            at += 4 * points
        rows: list[NDArray[np.float64]] = []
        for _ in range(count):
            own = struct.unpack_from("b", content, at + 1)[0]
            at += _SUBHEADER
            if flags & _OWN_AXES:
                stored = np.frombuffer(content, order + "f4", points, at).astype(np.float64)
                if rows and not np.array_equal(stored, axis):
                    raise InputError(f"{path}: each spectrum has its own axis. Export them singly.")
                axis, at = stored, at + 4 * points
            scale = own if flags & _MANY and exponent != _FLOATS else exponent
            kind = "f4" if scale == _FLOATS else "i2" if flags & _SHORT else "i4"
            raw = np.frombuffer(content, order + kind, points, at)
            at += raw.nbytes
            if version == _OLD and kind == "i4":  # the high word comes first
                raw = raw.view("<u2").reshape(-1, 2)[:, ::-1].copy().view("<i4").ravel()
            factor = 1.0 if kind == "f4" else 2.0 ** (scale - 8 * raw.itemsize)
            rows.append(raw.astype(np.float64) * factor)
        label = _AXES.get(x_type, f"SPC unit {x_type}")
        return Scans(axis, np.stack(rows), label, _SIGNALS.get(y_type, ""))
