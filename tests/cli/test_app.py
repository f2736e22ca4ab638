import io
import re
import subprocess
import sys

import pytest

import driftsieve as ds
from driftsieve.cli.app import main
from driftsieve.workflows.methods import METHODS

TABLE = ds.make_drifting(2000, n_noise=2).rename({"stable_3": "größe"})


@pytest.fixture(scope="module")
def detector():
    return ds.fit(TABLE, method="all", model="linear", jobs=1)


@pytest.fixture(autouse=True)
def files(detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    TABLE.write_csv("logs/rows.csv")
    detector.save("m.sieve")
    (tmp_path / "side.csv").write_text("feature,cost\n")


def test_version(cli):
    assert cli("--version").out == f"driftsieve {ds.__version__}\n"


@pytest.mark.parametrize("words", [[], ["extract"]])
def test_help_cuts_no_summary_short(cli, words):
    ran = cli(*words, "-h")
    assert ran.status == 0 and "..." not in ran.out.partition("Commands:")[2]


def test_help_names_every_method(cli):
    text = re.sub(r"\s", "", cli("fit", "--help").out)
    listed = re.search(r"Howtochoosefeatures:(.*?)\.", text)[1]
    assert listed.replace("pcaor", "pca,").split(",") == list(METHODS)


@pytest.mark.parametrize("words", [["update"], ["extract", "sandbox"]])
def test_help_shows_no_python_types(cli, words):
    assert not re.search(r"<(list|str)", cli(*words, "--help").out)


def test_the_default_method_never_loads_scikit_learn():
    lines = [
        "audit logs --test logs",
        "select logs --time seen",
        "fit logs --time seen --false-alarm-rate 5% -o new.sieve --report fit.html",
        "update new.sieve logs -o newer.sieve",
        "compare logs --max-rows 400 --folds 2 --max-evaluations 20",
    ]
    code = f"""
import sys
from driftsieve.cli.app import app
for line in {lines}:
    app(line.split(), standalone_mode=False)
    assert "sklearn" not in sys.modules, line
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, driftsieve.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jinja2", "numpy", "polars", "rich"} & set(loaded)


NEIGHBOURS = {
    "company/logon.csv": "id,date,user,pc,activity\n1,01/13/2010 08:00:00,ann,pc1,Logon\n",
    "reports/a.json": '{"behavior": {"apistats": {"1": {"Sleep": 1}}}}',
    "reports/manifest.csv": "report,label\na.json,benign\n",
}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit logs/rows.csv --costs side.csv -o side.csv", "would replace an input"),
        ("update m.sieve logs --costs side.csv -o side.csv", "would replace an input"),
        ("update m.sieve logs -o logs/../m.sieve", "would replace an input"),
        ("compare logs --costs side.csv -o side.csv", "would replace an input"),
        ("extract insider logs --config side.csv -o side.csv", "would replace an input"),
        ("score m.sieve logs -o logs/rows.csv", "would replace an input"),
        ("drift m.sieve logs/../logs -o logs/rows.csv", "would replace an input"),
        ("fit logs -o logs/rows.csv", "would replace an input"),
        ("score m.sieve linked.csv -o logs/rows.csv", "would replace an input"),
        ("score m.sieve logs -o linked.csv", "would replace an input"),
        ("score m.sieve - -o logs/rows.csv", "would replace an input"),
        ("extract sandbox reports -o reports/manifest.csv", "would replace an input"),
        ("extract insider company -o company/logon.csv", "would replace an input"),
        ("export m.sieve -o m.sieve", "would replace an input"),
        ("fit logs -o a.html --report a.html", "would replace an output"),
        ("fit logs -o -", "cannot go to standard output"),
        ("fit logs -o a.sieve --checkpoint no/c", "there is no folder"),
        ("score m.sieve missing.csv --group seen -o a.txt", "the ending picks the format"),
    ],
)
def test_no_file_takes_the_place_of_another(cli, tmp_path, monkeypatch, line, cause):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    (tmp_path / "linked.csv").symlink_to("logs/rows.csv")
    for name, text in NEIGHBOURS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with (tmp_path / "logs/rows.csv").open() as rows:
        monkeypatch.setattr(sys, "stdin", rows)
        before, ran = contents(), cli(*line.split())
    assert (ran.status, cause in ran.err, contents() == before) == (2, True, True)


def test_a_new_table_may_go_into_the_input_folder(cli):
    assert cli("score", "m.sieve", "logs", "-o", "logs/verdicts.csv", "--json").json["rows"] == 2000


def test_a_share_may_be_a_percentage(cli):
    def evaluate(rate, share):
        return cli(
            "evaluate",
            "m.sieve",
            "logs",
            "--json",
            "--false-alarm-rate",
            rate,
            "--attack-share",
            share,
        )

    assert evaluate("7%", "0.1%").json == evaluate(0.07, 0.001).json
    refused = evaluate("low", 0.001)
    assert refused.status == 2 and "'low' is not a share like 0.01 or 1%" in refused.err


def test_names_that_the_terminal_cannot_encode_are_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    with pytest.raises(SystemExit, match="0"):
        main(["info", "m.sieve"])
    sys.stdout.seek(0)
    assert r"gr\xf6\xdfe" in sys.stdout.read()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("line", ["score m.sieve logs", "info m.sieve"])
def test_a_full_disk_behind_standard_output_is_one_message(line):
    command = ["sh", "-c", f'"$0" -m driftsieve {line} > /dev/full', sys.executable]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 2
    assert ran.stderr == "error: standard output: cannot write: No space left on device\n"
