import sys

import pytest
from hypothesis import HealthCheck, settings

import simulated
from pyedge import kernels
from pyedge.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=kernels.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("PYEDGE_ISA", request.param)
    assert kernels.instruction_set() == request.param


def _fitted(estimator):
    rows = simulated.frame(80, seed=0)
    return estimator.fit(rows.drop(columns=["sample", *simulated.TARGETS]), rows[simulated.TARGETS])


@pytest.fixture(scope="session")
def blend():
    """The default model: the network and its linear members."""
    from pyedge_training import InceptionRegressor

    return _fitted(InceptionRegressor(epochs=60))


@pytest.fixture(scope="session")
def network():
    """The network alone, so that nothing hides its errors."""
    from pyedge_training import InceptionRegressor

    return _fitted(InceptionRegressor("corn", epochs=25))


@pytest.fixture(scope="session")
def pls():
    from pyedge_training import PlsRegressor

    return _fitted(PlsRegressor())


@pytest.fixture(scope="session")
def line():
    """A series model whose lab values come 5 minutes late."""
    from pyedge_training import ResNetRegressor

    rows = simulated.process(3000, seed=0)
    estimator = ResNetRegressor(epochs=15, lab_delay="5min")
    return estimator.fit(rows.drop(columns="brix"), rows["brix"], time="time")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command line in a scratch folder. Gives the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pyedge", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run
