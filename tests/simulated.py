"""Simulated spectra: three absorbing components, seen by an old and a new instrument."""

import numpy as np
import pandas as pd

AXIS = np.arange(1100.0, 1342.0, 2.0)
TARGETS = ["sugar", "water"]
_PEAKS = ((1150, 14), (1215, 22), (1290, 17))


def spectra(rows, seed, new=False, axis=AXIS):
    """The same seed gives the same samples on either instrument."""
    amounts = np.random.default_rng(seed).uniform(0.5, 1.5, (rows, 3))
    noise = np.random.default_rng([seed, new])
    at = axis + 1.5 * new
    x = amounts @ np.array([np.exp(-(((at - mid) / width) ** 2)) for mid, width in _PEAKS]) + 0.5
    if new:
        x = 1.04 * x + 0.15 * np.sin(axis / 17) + 0.1
    x += noise.normal(0, 0.002, x.shape)
    y = amounts[:, :2] * [10, 40] + noise.normal(0, [0.1, 0.4], (rows, 2))
    return x.astype(np.float32), y


def frame(rows, seed, new=False, axis=AXIS):
    x, y = spectra(rows, seed, new, axis)
    columns = {"sample": [f"s{seed}-{row}" for row in range(rows)]}
    columns |= dict(zip(TARGETS, y.T, strict=True))
    return pd.DataFrame(columns | {f"{at:g}": x[:, i] for i, at in enumerate(axis)})


def error(sensor, x, y):
    return np.sqrt(np.mean((sensor.predict(x) - y) ** 2, axis=0))
