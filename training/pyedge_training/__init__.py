"""Training and transfer on the bench, with PyTorch and scikit-learn."""

from pyedge_training.estimators import InceptionRegressor, PlsRegressor, ResNetRegressor
from pyedge_training.splits import kennard_stone, spxy

__all__ = ["InceptionRegressor", "PlsRegressor", "ResNetRegressor", "kennard_stone", "spxy"]
