import pytest

from gateway import rig
from gateway.conftest import broker, later, mill_file
from pyedge.fleet.signing import read_private_key, write_new_keys

__all__ = ["broker", "later", "mill_file"]


@pytest.fixture
def key(tmp_path):
    write_new_keys(tmp_path / "fleet.key", tmp_path / "fleet.pub")
    return read_private_key(tmp_path / "fleet.key")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Of the simulated mill: two sound ones, one that reads high, and one for other inputs."""
    from pyedge_training import PlsRegressor

    folder = tmp_path_factory.mktemp("releases")
    rows, values = rig.mill_rows(200, seed=5)
    data = {
        "second": (rows, values),
        "third": rig.mill_rows(200, seed=6),
        "high": (rows, values + 3),
        "elsewhere": (rows + 500, values),
    }
    for name, lab in data.items():
        PlsRegressor().fit(*lab).to_sensor().save(folder / f"{name}.pyedge")
    return {name: folder / f"{name}.pyedge" for name in data}
