"""What a device does with a model, on NumPy alone: on_device.py MODEL ROWS.npz RESULTS.npz"""

import sys
from pathlib import Path

import numpy as np

import pyedge
from pyedge import kernels
from pyedge.recalibration import HeadSettings


def predict_and_recalibrate(model, rows, results):
    new = dict(np.load(rows))
    inputs, sensor = new.pop("inputs"), pyedge.load(model)
    before = sensor.assess(inputs)
    result = sensor.recalibrate(**new, settings=HeadSettings(steps=20))
    result.sensor.save(saved := Path(results).with_suffix(".pyedge"))
    del new["y"]
    np.savez(
        results,
        kernels=kernels.instruction_sets(),
        before=[before.value, before.lower, before.upper],
        status=before.status.astype(str),
        accepted=result.accepted,
        after=pyedge.load(saved).predict(**new),
    )


if __name__ == "__main__":
    predict_and_recalibrate(*sys.argv[1:])
