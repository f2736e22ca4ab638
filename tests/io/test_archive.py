"""Model files that would take far more memory than their content."""

import os
import tracemalloc

import numpy as np
import pytest

from driftsieve.errors import InputError
from driftsieve.io import source
from driftsieve.io.archive import read_archive, write_archive


def test_a_padded_file_is_refused_unread(tmp_path):
    write_archive(path := tmp_path / "padded", "model", 1, {}, {})
    os.truncate(path, 1 << 28)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="padded: damaged"), read_archive(path, "model", 1):
            pass
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


def test_arrays_are_held_to_the_limit_on_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "FREE_EXPANSION_BYTES", 1000)
    monkeypatch.setattr(source, "MAX_EXPANSION", 50)
    write_archive(path := tmp_path / "zeros", "model", 1, {}, {"a": np.zeros(100_000)})
    with pytest.raises(InputError, match="zeros: decompresses"), read_archive(path, "model", 1):
        pass
