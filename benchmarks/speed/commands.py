"""Each command, as a whole process and through Python, against `plain.py`.

Both sides start from a file and end with one. The quality of `fit` is its detection rate at 1%
false alarms. The commands that take a model get the same features and as many trees on both sides.
"""

import os
import tempfile
from functools import partial

import driftsieve as ds
from benchmarks import plain
from benchmarks.inputs.shapes import SHAPES
from benchmarks.inputs.tables import as_file
from benchmarks.peers import detection
from benchmarks.timing.row import Command, Row, Work, made, rows, scratch

DRIFTSIEVE = ["-m", "driftsieve"]


def fit(data, _, output, **options):
    detector = ds.fit(data, **options)
    detector.save(output.with_suffix(".sieve"))
    return detector


def score(data, model, output, **options):
    ds.load(model).score(data, **options).write_csv(output)


# Named as in `plain.py`: the rows, our arguments, and the same through Python.
COMMANDS = {
    "fit": ("train", "fit DATA -o OUT.sieve", fit),
    "fit-all": (
        "train",
        "fit DATA --method all --model boosted -o OUT.sieve",
        partial(fit, method="all", model="boosted"),
    ),
    "select": ("train", "select DATA", lambda data, *_: ds.select(data)),
    "compare": (
        "train",
        "compare DATA --methods info-gain --model forest --max-features 12 --folds 2",
        lambda data, *_: ds.compare(data, ["info-gain"], model="forest", max_features=12, folds=2),
    ),
    "audit": ("train", "audit DATA", lambda data, *_: ds.audit(data)),
    "score": ("test", "score MODEL DATA -o OUT.csv", score),
    "explain": ("test", "score MODEL DATA --explain -o OUT.csv", partial(score, explain=True)),
    "evaluate": (
        "test",
        "evaluate MODEL DATA",
        lambda data, model, _: ds.evaluate(ds.load(model), data),
    ),
    "drift": ("test", "drift MODEL DATA", lambda data, model, _: ds.drift(ds.load(model), data)),
    "info": ("ten", "info MODEL", lambda _, model, __: ds.load(model).features),
    "export": (
        "ten",
        "export MODEL -o OUT.onnx",
        lambda _, model, output: ds.export_onnx(ds.load(model), output.with_suffix(".onnx")),
    ),
}


def models(shape):
    """Ours and the peer's: boosted trees on the same 32 features of 20,000 rows."""

    def write(folder):
        folder.mkdir()
        table = plain.read(as_file(shape)).head(20_000)
        detector = fit(table, None, folder / "ours", method="info-gain", model="boosted")
        plain.train(table[[*detector.features, "label"]], folder / "theirs")

    folder = made(scratch() / f"{shape}-models", write)
    return folder / "ours.sieve", folder / "theirs"


def judge_fit(shape, fitted):
    test = plain.read(as_file(shape, "test"))
    if isinstance(fitted, ds.Detector):
        return detection(test["label"] != "benign", fitted.score(test)["score"])
    return detection(test["label"] != "benign", fitted.predict_proba(plain.numbers(test))[:, 1])


def side(name, is_ours, in_python, shape, part=None):
    usual, words, function = COMMANDS[name]
    data, output = as_file(shape, part or usual), scratch() / "OUT"
    model = models(shape)[not is_ours] if "MODEL" in words else None
    theirs = getattr(plain, name.replace("-", "_"))
    if in_python:
        run = partial(function if is_ours else theirs, data, model, output)
        return Work(run, partial(judge_fit, shape)) if name.startswith("fit") else Work(run)
    if not is_ours:
        return Command([plain.__file__, theirs.__name__, data, model, output])
    given = {"DATA": data, "MODEL": model}
    words = [given.get(word, scratch() / word if "OUT" in word else word) for word in words.split()]
    return Command([*DRIFTSIEVE, *words])


def first_demo():
    """Every run has an empty cache of compiled kernels, as after an install."""

    def arguments():
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch())
        return [*DRIFTSIEVE, "demo", "-o", tempfile.mkdtemp(dir=scratch())]

    return Command(arguments)


ROWS = [
    Row("start-help", lambda: Command([*DRIFTSIEVE, "--help"])),
    Row("start-first-demo", first_demo),
    Row(
        "start-score-ten-rows",
        partial(side, "score", True, False, "floats", "ten"),
        {"plain.py": partial(side, "score", False, False, "floats", "ten")},
    ),
]
for command in COMMANDS:
    for way, in_python in (("command", False), ("python", True)):
        ours, peer = (partial(side, command, is_ours, in_python) for is_ours in (True, False))
        ROWS += rows(f"{way}-{command}", SHAPES, ours, {"plain.py": peer})
