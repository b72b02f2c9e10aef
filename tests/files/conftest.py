import pytest

from pyedge.files import ReadOptions, read_table


@pytest.fixture
def save(tmp_path):
    """Write text, exactly as given, to a new file."""

    def write(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def table(save):
    """Read text as one file."""
    return lambda text, **options: read_table([save(text)], ReadOptions(**options))
