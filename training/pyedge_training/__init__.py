"""Training and transfer on the bench, with PyTorch and scikit-learn."""

from pyedge_training.estimators import (
    EnsembleRegressor,
    InceptionRegressor,
    LocalRegressor,
    PlsRegressor,
    ResNetRegressor,
)
from pyedge_training.firefly import FireflySampler
from pyedge_training.own.estimator import NetworkRegressor
from pyedge_training.splits import kennard_stone, spxy

__all__ = [
    "EnsembleRegressor",
    "FireflySampler",
    "InceptionRegressor",
    "LocalRegressor",
    "NetworkRegressor",
    "PlsRegressor",
    "ResNetRegressor",
    "kennard_stone",
    "spxy",
]
