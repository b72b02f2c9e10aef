import numpy as np
import pytest

import pyedge
from pyedge.runtimes import RUNNERS
from pyedge_export.writers import write_standalone
from simulated import error, spectra

OLD, NEW = spectra(30, seed=1), spectra(30, seed=1, new=True)
TEST = spectra(200, seed=3, new=True)
CONVOLUTIONS = {"stem", "block", "pool"}


@pytest.mark.parametrize(
    ("strategy", "changed"),
    [
        (2, CONVOLUTIONS | {"fc1", "fc2"}),
        (3, {"fc1"}),
        (4, {"fc2"}),
        (5, {"fc1", "fc2"}),
        (6, {"fc1", "fc2"}),
    ],
)
def test_each_strategy_helps_and_changes_only_its_layers(network, strategy, changed):
    moved = network.transfer(*NEW, strategy=strategy)
    old, new = (fitted.to_sensor().model.base for fitted in (network, moved))
    assert (error(moved, *TEST) < 0.7 * error(network, *TEST)).all()
    assert new.gates["auto"].passed
    before, after = old.float_graph.tensors, (new.float_graph or new.graph).tensors
    layers = {n.split(".")[1] for n in before if not np.array_equal(before[n], after[n])}
    assert layers & (CONVOLUTIONS | {"fc1", "fc2"}) == changed
    assert moved.to_sensor().model.calibration.ledger is None


def test_the_first_strategy_changes_nothing(network):
    moved = network.transfer(*NEW, strategy=1)
    assert not moved.report_.accepted
    np.testing.assert_array_equal(moved.predict(TEST[0]), network.predict(TEST[0]))


@pytest.mark.parametrize("strategy", ["ds", "pds", "slope-bias"])
@pytest.mark.parametrize("name", ["pls", "network"])
def test_classical_transfers_help_and_deploy(request, name, strategy):
    fitted = request.getfixturevalue(name)
    labels = NEW[1] if strategy == "slope-bias" else None
    sensor = fitted.transfer(NEW[0], labels, strategy=strategy, X_source=OLD[0]).to_sensor()
    assert (error(sensor, *TEST) < 0.7 * error(fitted, *TEST)).all()
    assert (sensor.assess(TEST[0]).status == "good").mean() > 0.9
    for file_format, runner in RUNNERS.items():
        values = runner(write_standalone(sensor.model.graph, file_format))(TEST[0])
        assert (np.std(values - sensor.predict(TEST[0]), axis=0) < 0.2 * sensor.model.rmse).all()


def test_a_transfer_that_would_harm_keeps_the_old_model(blend):
    moved = blend.transfer(OLD[0], OLD[1][::-1])
    assert not moved.report_.accepted
    assert moved.to_sensor().model is blend.to_sensor().model


def test_standardisation_needs_pairs(pls):
    with pytest.raises(pyedge.InputError, match="--source"):
        pls.transfer(*NEW, strategy="ds")
    with pytest.raises(pyedge.InputError, match="paired in order"):
        pls.transfer(*NEW, strategy="pds", X_source=OLD[0][:9])
