"""Each command, as a whole process and through Python, against `plain.py`; and start-up."""

import os
import tempfile
from functools import partial

import plain
from contest import Command, Job, Work
from shapes import SHAPES

import driftsieve as ds
from jobs.data import as_file, made

DRIFTSIEVE = ["-m", "driftsieve"]
COMPARED = {"model": "forest", "max_features": 12, "folds": 2}

# name: the baseline's function, the rows, our arguments, and the same through Python
COMMANDS = {
    "fit": ("fit", "train", "fit DATA -o OUT.sieve", lambda data, _: ds.fit(data)),
    "fit-all": (
        "fit_all",
        "train",
        "fit DATA --method all --model boosted -o OUT.sieve",
        lambda data, _: ds.fit(data, method="all", model="boosted"),
    ),
    "select": ("select", "train", "select DATA", lambda data, _: ds.select(data)),
    "compare": (
        "compare",
        "train",
        "compare DATA --methods info-gain --model forest --max-features 12 --folds 2",
        lambda data, _: ds.compare(data, ["info-gain"], **COMPARED),
    ),
    "audit": ("audit", "train", "audit DATA", lambda data, _: ds.audit(data)),
    "update": (
        "fit",
        "train",
        "update MODEL DATA --method auto --model auto -o OUT.sieve",
        lambda data, model: ds.update(ds.load(model), data, method="auto", model="auto"),
    ),
    "score": (
        "score",
        "test",
        "score MODEL DATA -o OUT.csv",
        lambda data, model: ds.load(model).score(data),
    ),
    "explain": (
        "explain",
        "test",
        "score MODEL DATA --explain -o OUT.csv",
        lambda data, model: ds.load(model).score(data, explain=True),
    ),
    "evaluate": (
        "evaluate",
        "test",
        "evaluate MODEL DATA",
        lambda data, model: ds.evaluate(ds.load(model), data),
    ),
    "drift": (
        "drift",
        "test",
        "drift MODEL DATA",
        lambda data, model: ds.drift(ds.load(model), data),
    ),
    "info": ("info", "ten", "info MODEL", lambda _, model: ds.load(model).features),
    "export": (
        "export",
        "ten",
        "export MODEL -o OUT.onnx",
        lambda _, model: ds.export_onnx(ds.load(model), model.with_suffix(".onnx")),
    ),
}
# The shapes of the default run, as a process and through Python.
USUAL = {
    "fit": ("tiny sparse-counts", "imbalanced"),
    "fit-all": ("", "sparse-counts"),
    "select": ("tiny", ""),
    "compare": ("tiny", "sparse-counts"),
    "audit": ("floats", "wide"),
    "update": ("tiny", ""),
    "score": ("long wide", "floats"),
    "explain": ("", "sparse-counts"),
    "evaluate": ("floats", "floats"),
    "drift": ("floats", "floats"),
    "info": ("floats", ""),
    "export": ("floats", ""),
}


def _few_rows(shape, options):
    return plain.read(as_file(shape, options, "train")).head(20_000)


def our_model(shape, options):
    """Boosted trees on 32 features."""
    fit = partial(ds.fit, method="info-gain", model="boosted")
    path = options.folder / f"{shape}.sieve"
    return made(path, lambda path: fit(_few_rows(shape, options)).save(path))


def their_model(shape, options):
    """Boosted trees of the same depth, and about the same number. The first class is benign."""

    def write(path):
        table = _few_rows(shape, options)
        y = table["label"].replace("benign", "").rank("dense").to_numpy() - 1
        n_rounds = 150 if y.max() == 1 else 60
        model = plain.booster(n_estimators=n_rounds, max_depth=6, num_leaves=64, learning_rate=0.15)
        model.fit(plain.numbers(table), y).booster_.save_model(path)

    return made(options.folder / f"{shape}.lightgbm", write)


def ours(name, in_python, shape, options):
    _, part, words, function = COMMANDS[name]
    data = as_file(shape, options, part)
    model = our_model(shape, options) if "MODEL" in words else None
    if in_python:
        return Work(partial(function, data, model))
    given = {"DATA": data, "MODEL": model}
    words = [given.get(w, options.folder / w if "OUT" in w else w) for w in words.split()]
    return Command([*DRIFTSIEVE, *words])


def baseline(name, in_python, shape, options):
    function, part, *_ = COMMANDS[name]
    model = None if part == "train" else their_model(shape, options)
    arguments = [as_file(shape, options, part), model, options.folder / "OUT"]
    if in_python:
        return Work(partial(getattr(plain, function), *arguments))
    return Command([plain.__file__, function, *arguments])


def score_ten(shape, options):
    data = as_file(shape, options, "ten", "csv")
    return Command([*DRIFTSIEVE, "score", our_model(shape, options), data])


def demo(is_first, shape, options):
    """The two sides share a cache of compiled kernels, which is empty before the first."""
    cache = options.folder / "kernels"
    if is_first:
        cache.unlink(missing_ok=True)
        cache.symlink_to(tempfile.mkdtemp(dir=options.folder))
    os.environ["NUMBA_CACHE_DIR"] = str(cache)
    return Command([*DRIFTSIEVE, "demo", "-o", tempfile.mkdtemp(dir=options.folder)])


IMPORT = {"import sklearn.ensemble": lambda *_: Command(["-c", "import sklearn.ensemble"])}
JOBS = [
    Job(
        f"{'python' if in_python else 'command'}-{name}",
        partial(ours, name, in_python),
        {"plain.py": partial(baseline, name, in_python)},
        USUAL[name][in_python].split(),
        SHAPES,
    )
    for name in COMMANDS
    for in_python in (False, True)
] + [
    Job("start-help", lambda *_: Command([*DRIFTSIEVE, "--help"]), IMPORT, ["none"], ["none"]),
    Job("start-score-ten-rows", score_ten, IMPORT, ["floats"], SHAPES),
    Job(
        "start-first-demo",
        partial(demo, True),
        {"its second run": partial(demo, False)},
        ["none"],
        ["none"],
    ),
]
