"""The manual's examples run, its reference is complete, and its links resolve.

Fenced `sh` and `python` blocks are run. What cannot be, such as an endless stream, is indented.
"""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command

import driftsieve as ds
from driftsieve.cli.app import app, main
from driftsieve.models.base import Model
from driftsieve.search.metrics import METRICS
from driftsieve.workflows.methods import METHODS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
ON_FLOWS = ["architecture", "audit", "auto", "compare", "drift", "evaluation", "extract", "input"]
ON_FLOWS += ["methods", "model-file", "reference", "watch"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")


def read(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


def driftsieve(*arguments):
    """Standard output. The command runs in this process, which spares its imports each time."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(output), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code in ((0, 3) if arguments[0] == "drift" else (0,)), arguments
    output.seek(0)
    return output.read()


def as_json(*arguments):
    return json.loads(driftsieve(*arguments, "--json"))


def run_line(line):
    if line.startswith("driftsieve ") and not re.search(r" [|<>] ", line):
        driftsieve(*shlex.split(line, comments=True)[1:])
    else:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        shell = ["bash", "-o", "pipefail", "-c", line]
        subprocess.run(shell, check=True, env=os.environ | {"PATH": path})


def follow(page, folder):
    """Run a page's blocks in order, and return the names that its Python defined."""
    blocks = [block for block in FENCED.findall(read(page)) if block[0] in ("sh", "python")]
    assert blocks
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    names = {}
    with contextlib.chdir(folder):
        for language, code in blocks:
            if language == "python":
                exec(compile(code, f"{page}.md", "exec"), names)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    run_line(line)
    return names


@pytest.fixture(scope="module")
def flow_guide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    follow("flows", folder)
    return folder


@pytest.fixture
def flow_files(flow_guide, tmp_path, monkeypatch):
    shutil.copytree(flow_guide, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_flow_guide_catches_later_attacks_within_its_rate(flow_files):
    later = as_json("evaluate", "flows.sieve", "next.parquet")
    assert later["detection_rate"] > 0.9
    assert later["false_alarm_rate"] < 2 * 0.005  # 1.5 is promised, before the noise of counting
    assert "C1" not in [breach["constraint"] for breach in later["breaches"]]
    alerts = pl.read_csv("alerts.csv", infer_schema=False)
    assert set(alerts["predicted"]) == {"c2", "scan"}


def test_the_ransomware_guide_sees_drift_and_recovers(tmp_path, monkeypatch):
    follow("ransomware", tmp_path)
    monkeypatch.chdir(tmp_path)
    moved = as_json("drift", "ransomware.sieve", "new.parquet")["features"]
    assert any(name.startswith("API:Crypt") for name in moved)
    old, new = (
        as_json("evaluate", model, "check.parquet")["f1"]
        for model in ("ransomware.sieve", "ransomware-2.sieve")
    )
    assert new > old


def test_the_guide_without_labels_catches_the_next_days_attacks(tmp_path, monkeypatch):
    follow("no-labels", tmp_path)
    monkeypatch.chdir(tmp_path)
    rules = ["--rules", "today/rules.csv"]
    driftsieve("extract", "labels", "today/conn.log", *rules, "-o", "t.csv")
    windows = ds.extract_windows("t.csv").select("window", "host", "label")
    picks = pl.read_csv("picks.csv", schema_overrides=windows.schema).drop("label")
    picks.join(windows, on=["window", "host"]).write_csv("picks.csv")  # as an analyst would
    run_line(re.search(r"driftsieve adapt own.*", read("no-labels"))[0])
    for model in ("own.sieve", "own-2.sieve", "site.sieve"):
        figures = as_json("evaluate", model, "t.csv")
        assert figures["detection_rate"] > 0.7
        assert figures["false_alarm_rate"] < 0.05


def test_the_insider_guide_ranks_insiders_first(tmp_path):
    follow("insider", tmp_path)
    insiders = pl.read_csv(tmp_path / "branch/answers/insiders.csv")["user"]
    assert set(pl.read_csv(tmp_path / "ranking.csv")["user"][:5]) <= set(insiders)


@pytest.mark.parametrize("page", ON_FLOWS)
def test_the_examples_of_a_page_run(page, flow_files):
    follow(page, flow_files)


def test_the_scoring_page_gives_the_same_alerts_under_onnx(flow_files):
    pytest.importorskip("onnxruntime")
    names = follow("scoring", flow_files)
    alerts = names["detector"].score(names["table"])["alert"].to_numpy()
    assert (names["is_alert"] != alerts).sum() == 0


def commands(group=None, path=()):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield pytest.param(" ".join((*path, name)), command, id=name)


def section(heading):
    return re.search(rf"^### {heading}\n(.*?)^##", read("reference"), re.MULTILINE | re.DOTALL)[1]


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_the_reference_has_exactly_the_options_of_a_command(name, command):
    usage = re.search(rf"^    driftsieve {name} .*(\n {{8}}.*)*", read("reference"), re.MULTILINE)[
        0
    ]
    documented = {"--json", *re.findall(r"--[a-z-]+", usage)}
    for group in re.findall(r"\[([A-Z]+)\]", usage.replace("[ROLES]", "[ROLES] [READING]")):
        documented |= set(re.findall(r"^\| `(--[a-z-]+)", section(group), re.MULTILINE))
    options = {each for parameter in command.params for each in parameter.opts}
    assert documented == {each for each in options if each.startswith("--")}


@pytest.mark.parametrize(
    "line",
    [
        "fit flows.parquet --method info-gain --model naive-bayes -o new.sieve",
        "select flows.parquet --method info-gain",
        "compare flows.parquet --methods info-gain --model naive-bayes --folds 2",
        "audit flows.parquet",
        "score flows.sieve next.parquet -o verdicts.csv",
        "evaluate flows.sieve next.parquet",
        "drift flows.sieve next.parquet",
        "update flows.sieve next.parquet --method info-gain --model naive-bayes -o new.sieve",
        "info flows.sieve",
        "extract windows flows.parquet -o windows.parquet",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_reference_has_the_json_keys_of_a_command(line, flow_files):
    text = section(line.split()[0])
    text += section("info") * ("(#info)" in text)
    text += re.search(r"\*Figures\*.*?\n\n", read("reference"), re.DOTALL)[0] * ("figures" in text)
    assert [key for key in as_json(*line.split()) if f"`{key}`" not in text] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference", ds.__all__),
        ("reference", METRICS),
        ("methods", METHODS),
        ("model-file", Model.kinds),
    ],
    ids=["python", "metrics", "methods", "models"],
)
def test_every_public_name_is_documented(page, names):
    assert [name for name in names if not re.search(rf"`{name}[`(]", read(page))] == []


def prose(path):
    return FENCED.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))], ids=lambda p: p.stem
)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
