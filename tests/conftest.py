import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from driftsieve.cli.app import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if not os.environ.get("DRIFTSIEVE_DATA"):
        pytest.skip("DRIFTSIEVE_DATA is not set")
    return Path(os.environ["DRIFTSIEVE_DATA"])


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 3), self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Run the command in this process."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code or 0, *capfd.readouterr())

    return run
