import json
import runpy
from pathlib import Path

import pytest

import driftsieve as ds

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Three synthetic days of an office, and models of its flows and of its windows."""
    folder = tmp_path_factory.mktemp("site")
    runpy.run_path(str(EXAMPLES / "make_flows.py"))["write"](folder, 3)
    flows = ds.extract_labels(folder / "conn.log", folder / "rules.csv")
    quick = {"method": "all", "model": "forest", "jobs": 1}
    only = ["duration", "orig_bytes", "resp_bytes", "conn_state", "id.resp_p"]
    ds.fit(flows, time="ts", only=only, **quick).save(folder / "flows.sieve")
    ds.fit(flows, only=only[1:], **quick).save(folder / "other.sieve")
    flows.write_parquet(folder / "flows.parquet")
    return folder


@pytest.fixture(scope="session")
def windows_model(site):
    detector = ds.fit(site / "flows.parquet", extract=["windows"], method="all", model="forest")
    detector.save(site / "windows.sieve")
    return site / "windows.sieve"


@pytest.fixture(scope="session")
def log(site):
    """The header, and the rows."""
    lines = (site / "conn.log").read_bytes().splitlines(keepends=True)
    return b"".join(lines[:7]), lines[7:]


@pytest.fixture
def watch(cli, site, tmp_path):
    """The events of one run."""

    def run(*arguments, model=site / "flows.sieve", state="state"):
        ran = cli("watch", model, *arguments, "--state", tmp_path / state, "--once")
        assert ran.status == 0, ran.err
        return [json.loads(line) for line in ran.out.splitlines()]

    return run


@pytest.fixture(scope="session")
def latest():
    """Each incident as it was last written."""

    def of(events):
        incidents = (each for each in events if each["kind"] == "incident")
        return {e["id"]: e | {"status": e["status"] == "closed"} for e in incidents}

    return of
