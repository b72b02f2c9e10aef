"""Run by `make test` from a built wheel, in an environment that holds nothing else but NumPy."""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np

import pyedge

assert importlib.util.find_spec("pandas") is None
assert "site-packages" in pyedge.__file__

released = Path(__file__).parent / "released"
sensor = pyedge.load(released / "format1-spectra.pyedge")
rows = np.load(released / "format1-spectra.npz")
np.testing.assert_allclose(sensor.predict(rows["inputs"]), rows["values"], rtol=1e-3)

result = sensor.recalibrate(rows["inputs"], rows["labels"])
assert result.accepted
with tempfile.TemporaryDirectory() as folder:
    result.sensor.save(Path(folder, "new.pyedge"))
    values = pyedge.load(Path(folder, "new.pyedge")).predict(rows["inputs"])
assert np.abs(values - rows["labels"]).mean() < np.abs(rows["values"] - rows["labels"]).mean()
print("The wheel loads, predicts and recalibrates with NumPy alone.")
