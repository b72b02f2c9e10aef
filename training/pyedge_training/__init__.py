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
from pyedge_training.tabnet.estimator import TabNetClassifier

__all__ = [
    "EnsembleRegressor",
    "FireflySampler",
    "InceptionRegressor",
    "LocalRegressor",
    "NetworkRegressor",
    "PlsRegressor",
    "ResNetRegressor",
    "TabNetClassifier",
    "kennard_stone",
    "spxy",
]
