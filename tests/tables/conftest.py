import pytest

import simulated
from pyedge_training import EnsembleRegressor


@pytest.fixture(scope="session")
def dryer():
    data = simulated.dryer(3000, 0)
    return EnsembleRegressor().fit(data[simulated.DRYER], data[simulated.DRYER_TARGETS])
