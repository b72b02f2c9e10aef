"""Each method as a scikit-learn estimator."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pyedge.arrays import Floats, as_numbers
from pyedge.errors import InputError
from pyedge.schema import Schema
from pyedge.sensor import Sensor
from pyedge_training.inception.settings import preset
from pyedge_training.pls.recipe import PlsSettings
from pyedge_training.roles import frame_schema, spectral_schema
from pyedge_training.samples import Samples
from pyedge_training.train import Settings, train
from pyedge_training.transfer import transfer


class _SensorRegressor(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """X is a DataFrame of inputs or an array; NaN in y marks an unknown lab value.

    After `fit`, `outliers_` names the outlying samples. After `transfer`, `report_` says what
    changed.
    """

    seed: int
    keep_outliers: bool
    progress = False
    _arrays_are_spectra = False

    @abstractmethod
    def _settings(self) -> Settings: ...

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        axis: Sequence[float] | None = None,
        ids: Sequence[Any] | None = None,
    ) -> Self:
        """`axis` gives an array's wavelengths, and equal `ids` mark replicates of one sample."""
        samples = _samples(self._schema(X, y, axis), X, y, ids)
        training = train(samples, self._settings(), self.seed, self.keep_outliers, self.progress)
        self.sensor_ = Sensor(training.model)
        self.outliers_ = training.outliers
        self.n_features_in_ = len(samples.schema.inputs)
        self._flat = np.ndim(y) == 1
        return self

    def predict(self, X: Any) -> Floats:
        values = self.to_sensor().predict(X)
        return values[:, 0] if self._flat else values

    def transfer(
        self,
        X: Any,
        y: Any = None,
        *,
        strategy: str | int = "6",
        X_source: Any = None,
        ids: Sequence[Any] | None = None,
    ) -> Self:
        """A copy for a new instrument. For "ds" and "pds", X_source holds the same samples as X."""
        model = self.to_sensor().model
        target = _samples(model.schema, X, y, ids)
        source = None
        if X_source is not None:
            paired = ids if len(X_source) == len(target) else None
            source = _samples(model.schema, X_source, None, paired)
        model, report = transfer(model, target, source, str(strategy), self.seed, self.progress)
        moved = copy.copy(self)
        moved.sensor_ = Sensor(model)
        moved.report_ = report
        return moved

    def to_sensor(self) -> Sensor:
        check_is_fitted(self, "sensor_")
        return self.sensor_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = True
        return tags

    def _schema(self, X: Any, y: Any, axis: Sequence[float] | None) -> Schema:
        if hasattr(y, "columns"):
            targets = tuple(map(str, y.columns))
        elif np.ndim(y) == 2 and np.shape(y)[1] > 1:
            targets = tuple(f"y{index}" for index in range(np.shape(y)[1]))
        else:
            targets = (str(getattr(y, "name", None) or "y"),)
        if axis is None and hasattr(X, "columns") and list(X.columns) != list(range(X.shape[1])):
            return frame_schema(X, targets, "X")
        shape = as_numbers(X, "X").shape
        if len(shape) != 2 or (axis is not None and len(axis) != shape[1]):
            raise InputError(f"X has shape {shape}, but must be rows with one column a wavelength.")
        if axis is not None or self._arrays_are_spectra or hasattr(X, "columns"):
            return spectral_schema(range(shape[1]) if axis is None else axis, targets)
        return Schema(tuple(f"input{index}" for index in range(shape[1])), targets)


class InceptionRegressor(_SensorRegressor):
    """BDSER-InceptionNet for spectra.

    `preset` is "default", which blends the network with linear members, or the paper's "corn" or
    "tablet". `plain` gives the plain-CNN ablation. `epochs`, `preprocess` and `split` override
    the preset's.
    """

    _arrays_are_spectra = True

    def __init__(
        self,
        preset: str = "default",
        *,
        plain: bool = False,
        epochs: int | None = None,
        preprocess: str | None = None,
        split: str | None = None,
        keep_outliers: bool = False,
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.preset = preset
        self.plain = plain
        self.epochs = epochs
        self.preprocess = preprocess
        self.split = split
        self.keep_outliers = keep_outliers
        self.seed = seed
        self.progress = progress

    def _settings(self) -> Settings:
        return preset(self.preset, self.plain, self.epochs, self.preprocess, self.split)


class PlsRegressor(_SensorRegressor):
    """PLS. Components, and for spectra the preprocessing, are cross-validated unless given.

    An array counts as spectra if `fit` is given its `axis`, or if `preprocess` is set.
    """

    def __init__(
        self,
        components: int | None = None,
        *,
        preprocess: str | None = None,
        keep_outliers: bool = False,
        seed: int = 0,
    ) -> None:
        self.components = components
        self.preprocess = preprocess
        self.keep_outliers = keep_outliers
        self.seed = seed

    @property
    def _arrays_are_spectra(self) -> bool:  # type: ignore[override]
        return self.preprocess is not None

    def _settings(self) -> Settings:
        return PlsSettings(self.preprocess, self.components)


def _samples(schema: Schema, X: Any, y: Any, ids: Sequence[Any] | None) -> Samples:
    x = schema.align(X, "X")
    unknown = np.full((len(x), len(schema.targets)), np.nan)
    return Samples.of(schema, x, unknown if y is None else schema.align_labels(y, len(x)), ids)
