"""Telling lab results that a model was trained on from new ones.

A model fits its own rows too well, and a threshold set on them would miss many later events. A
Bloom filter of two bytes a row recognises them, and cannot give a row back.
"""

import numpy as np

from pyedge.arrays import Floats, Indices, Mask, Tensors
from pyedge.screening.decision import SUMMARY

_FILTER = f"{SUMMARY}.learned"
_BITS_FOR_ROW, _PROBES = 16, 6
_BY_CHANCE = 0.001  # that it knows a new row
_DISTINCT = 0.8  # with fewer distinct rows than this, new samples repeat old ones too


def summarise_learned(inputs: Floats) -> Tensors:
    hashes = np.unique(_hashes(inputs))
    if len(hashes) < _DISTINCT * len(inputs):
        return {}
    bits = np.zeros(_BITS_FOR_ROW * len(hashes), bool)
    bits[_places(hashes, len(bits))] = True
    return {_FILTER: np.packbits(bits).view(np.int8)}


def were_learned(inputs: Floats, summaries: Tensors) -> Mask:
    """All False unless more rows match than chance explains."""
    if _FILTER not in summaries:
        return np.zeros(len(inputs), bool)
    bits = np.unpackbits(summaries[_FILTER].view(np.uint8))
    found = bits[_places(_hashes(inputs), len(bits))].all(axis=0)
    return np.asarray(found & (found.sum() > 2 + 5 * _BY_CHANCE * len(inputs)))


def _hashes(inputs: Floats) -> Indices:
    hashes = np.zeros(len(inputs), np.uint64)
    for column in (inputs.astype(np.float32) + np.float32(0)).view(np.uint32).T:
        hashes = (hashes + column + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _places(hashes: Indices, size: int) -> Indices:
    first, step = np.divmod(hashes, np.uint64(1 << 32))
    probes = np.arange(_PROBES, dtype=np.uint64)[:, None]
    return np.asarray((first + probes * step) % np.uint64(size), np.intp)
