import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def generate(tmp_path):
    """Run one of the example generators, and return the folder that it wrote."""

    def run(script, **settings):
        runpy.run_path(str(EXAMPLES / f"{script}.py"))["write"](tmp_path / script, **settings)
        return tmp_path / script

    return run


@pytest.fixture
def put(tmp_path):
    """Write lines to a file under the test's folder."""

    def write(name, *lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write
