from dataclasses import replace
from unittest.mock import patch

import pytest

from simulated_milk import RULE, TARGET, tankers


@pytest.fixture(scope="session")
def fitted():
    """The default blend, briefly trained, with a rule so that diffusion runs too."""
    from pyedge_training import TabNetClassifier
    from pyedge_training.synthesis.diffusion import Diffusion
    from pyedge_training.tabnet.settings import PRESETS

    rows = tankers(6000, seed=0)
    rows["Farm"] = ["north", "south", "hill"] * 2000
    estimator = TabNetClassifier(epochs=5, rule=[RULE])
    brief = replace(PRESETS["default"], denoiser=Diffusion(batches=300, steps=20))
    with patch.dict(PRESETS, default=brief):
        return estimator.fit(rows.drop(columns=[TARGET, "risk"]), rows[TARGET])


@pytest.fixture(scope="session")
def sensor(fitted):
    return fitted.to_sensor()


@pytest.fixture(scope="session")
def production():
    return tankers(30_000, seed=1).assign(Farm=["north", "south", "hill"] * 10_000)
