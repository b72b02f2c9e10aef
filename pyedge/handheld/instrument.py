"""A spectrometer with its dark and white references. The checks are in csrc/kernels/scans.cpp."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyedge import _core
from pyedge.arrays import Floats, as_numbers
from pyedge.errors import InputError
from pyedge.readings import Reading
from pyedge.resampling import resample
from pyedge.schema import spectral_columns
from pyedge.sensor import Sensor

DARK, WHITE = "dark", "white"
MAX_NOISE = 0.005
MAX_REFERENCE_AGE = 1800.0

# From DARK, WHITE or a sample's name to its raw counts: one scan, or [replicates, pixels], as an
# array or as a DataFrame whose columns are wavelengths.
Source = Callable[[str], Any]


@dataclass(frozen=True, eq=False)
class Spectrum:
    absorbance: Floats  # at the model's wavelengths; NaN for every fault but noise
    noise: float  # its standard error over the replicates, as an RMS over the pixels
    fault: str  # empty if it passed every check


class Handheld:
    """Asks its source for references when it has none, or they are older than `max_age` seconds.

    `full_scale` is the count at which the detector saturates. `wavelengths` are those of an
    array's pixels, unless they are the model's.
    """

    def __init__(
        self,
        sensor: Sensor,
        source: Source,
        full_scale: float,
        *,
        wavelengths: Sequence[float] | None = None,
        max_noise: float = MAX_NOISE,
        max_age: float = MAX_REFERENCE_AGE,
    ) -> None:
        schema = sensor.model.schema
        if len(schema.axis) != len(schema.inputs):
            raise InputError(
                f"this model takes {schema.inputs[-1]}, which a scan does not give. Use one that "
                "was trained on spectra alone."
            )
        if not (0 < full_scale < math.inf and max_noise > 0):
            raise InputError("the full scale and the noise limit must be positive numbers.")
        self.sensor, self._source, self._max_age = sensor, source, max_age
        self._limits = full_scale, max_noise
        self._axis = np.array(schema.axis)
        self._wavelengths = self._axis if wavelengths is None else np.array(wavelengths, float)
        self._references: list[tuple[Floats, Floats]] = []
        self._taken_at = -math.inf

    def take_references(self) -> str:
        """Gives their fault, if any. Faulty references are asked for again at the next scan."""
        self._taken_at = -math.inf
        self._references = [self._counts(DARK), self._counts(WHITE)]
        (_, dark), (_, white) = self._references
        self._check_grid(self._references[0][0], DARK)
        fault = _core.absorbance(dark, white, white, self._limits[0], math.inf)[2]
        if not fault:
            self._taken_at = time.time()  # a monotonic clock would stand still while it sleeps
        return fault

    def spectrum(self, name: str = "sample") -> Spectrum:
        """Scan a sample, and average its replicates."""
        is_fresh = 0 <= time.time() - self._taken_at < self._max_age
        if not is_fresh and (fault := self.take_references()):
            return Spectrum(np.full(len(self._axis), np.nan, np.float32), math.nan, fault)
        grid, counts = self._counts(name)
        self._check_grid(grid, name)
        (_, dark), (_, white) = self._references
        values, noise, fault = _core.absorbance(dark, white, counts, *self._limits)
        return Spectrum(resample(values[None], grid, self._axis, "the scan")[0], noise, fault)

    def measure(self, name: str = "sample") -> Reading:
        """A scan that fails a check is bad, or if it is only noisy, uncertain."""
        spectrum = self.spectrum(name)
        reading = self.sensor.assess(spectrum.absorbance)[0]
        if not spectrum.fault:
            return reading
        status = "bad" if reading.status == "bad" else "uncertain"
        return reading._replace(status=status, reason=spectrum.fault)

    def _counts(self, name: str) -> tuple[Floats, Floats]:
        """Only the pixels that the model needs: a detector's ends may get no light."""
        given, grid, what = self._source(name), self._wavelengths, f"the scan of {name}"
        if hasattr(given, "columns"):
            places, grid = spectral_columns(given, what)
            given = given.iloc[:, places]
        counts = np.atleast_2d(as_numbers(given, what))
        if counts.shape[1:] != grid.shape or not counts.size:
            raise InputError(
                f"{what} has shape {counts.shape}, but rows of {len(grid) or 'some'} counts are "
                "needed. Give the wavelength of each pixel."
            )
        order = np.argsort(grid)
        first, last = np.searchsorted(grid[order], self._axis[[0, -1]] + [1e-6, -1e-6])
        needed = order[max(first - 1, 0) : last + 1]
        return grid[needed], counts[:, needed]

    def _check_grid(self, grid: Floats, name: str) -> None:
        if not np.array_equal(grid, self._references[-1][0]):
            raise InputError(
                f"the scan of {name} has other wavelengths than the white reference. Take them "
                "all with the same settings."
            )
