"""A user's own network as an estimator like the others."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pyedge.errors import InputError
from pyedge.sensor import Sensor
from pyedge_training.estimators import _samples, _SensorRegressor
from pyedge_training.own.model import model_around
from pyedge_training.roles import with_categories


class NetworkRegressor(_SensorRegressor):
    """A trained `torch.nn.Module`, or the path of an ONNX, `.pt2` or TorchScript file.

    `fit` leaves its weights as they are. It takes lab samples that the network has not seen, and
    finds the interval, the outlier limits and the precision from them.
    """

    _method = "own"
    seed = 0

    def __init__(self, network: Any) -> None:
        self.network = network

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        axis: Sequence[float] | None = None,
        ids: Sequence[Any] | None = None,
        time: Any = None,
        batch: Any = None,
    ) -> Self:
        if time is not None or batch is not None:
            raise InputError("an own network takes each row alone. Leave out time and batch.")
        schema = self._schema(X, y, axis, [])
        if hasattr(X, "columns") and not schema.axis:
            schema = with_categories(schema, X)
        self.sensor_ = Sensor(model_around(self.network, _samples(schema, X, y, ids, None, None)))
        self.n_features_in_ = len(schema.inputs)
        self._flat = np.ndim(y) == 1
        return self
