"""The benchmarks' runner treats both sides alike, and its rows and studies still import."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the runner reads /proc")


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.{name}")


def test_every_study_imports_and_is_listed(module):
    runner = module("__main__")
    for name, path in runner.STUDIES.items():
        assert callable(module(f"studies.{path.stem}").main)
        assert f"  {name} " in runner.usage()


def test_every_line_of_the_summary_has_rows(module):
    names = module("speed").all_rows()
    groups = [group for groups in module("timing.sets").SETS.values() for group in groups]
    assert [group.title for group in groups if not any(map(group.holds, names))] == []


def test_the_ratio_is_to_the_fastest_peer_of_our_quality(module):
    results, report = module("timing.results"), module("timing.report")
    sides = {
        results.OURS: results.Figures(1.0, quality=0.9, units=10),
        "quick and poor": results.Figures(1.0, quality=0.8, units=10),
        "twice the work": results.Figures(6.0, quality=0.895, units=20),
        "stopped": results.Figures(4.0, is_bound=True),
    }
    result = results.Result("job", 2, 1, False, sides)
    assert (result.rival, result.ratio) == ("twice the work", 3)
    assert "quick and poor 1.0x 0.800; stopped > 4.0x" in report.row_line(result)


def test_a_row_runs_both_sides_as_often_and_is_not_run_again(tmp_path):
    saved = tmp_path / "speed.jsonl"
    command = [sys.executable, "-m", "benchmarks", "speed", "naive-bayes-fit:tiny", "--busy"]
    for _ in range(2):
        subprocess.run(
            [*command, "--resume", "-o", saved, "--inputs", tmp_path], cwd=ROOT, check=True
        )
    ours, peer = json.loads(saved.read_text())["sides"].values()
    assert len(ours["runs"]) == len(peer["runs"]) >= 3
    assert ours["quality"] == pytest.approx(peer["quality"], abs=0.02)
