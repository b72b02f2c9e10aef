import pytest

import simulated
from pyedge.samples import Samples
from pyedge.schema import Schema
from pyedge.sensor import Sensor


@pytest.fixture(scope="session")
def automatic():
    """The default model on easy spectra."""
    from pyedge_training.methods import Tuning, recipe_for
    from pyedge_training.train import train

    names = tuple(f"{at:g}" for at in simulated.AXIS)
    schema = Schema(names, tuple(simulated.TARGETS), tuple(simulated.AXIS))
    samples = Samples.of(schema, *simulated.spectra(120, seed=0))
    return Sensor(train(samples, recipe_for("auto", schema, Tuning(epochs=10))).model)


@pytest.fixture(scope="session")
def fermenter():
    """With a signal that is held at its set point, but for its noise."""
    from pyedge_training import LocalRegressor

    rows = simulated.batches("ABCDE", 0)
    rows["air"] = 0.5 + 1e-4 * (rows["biomass"].fillna(10) + rows.index % 7)
    return (
        LocalRegressor(tune=0)
        .fit(rows.drop(columns="biomass"), rows["biomass"], time="hours", batch="batch")
        .to_sensor()
    )
