import pytest

from driftsieve.io import blocks
from driftsieve.io.table import read_table


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a file, and give its path."""

    def to_file(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return to_file


@pytest.fixture
def read(write):
    """The table that this text or these bytes hold, as a dict of lists."""
    return lambda content, **options: read_table(write(content), **options).to_dict(as_series=False)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few lines span many blocks."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
