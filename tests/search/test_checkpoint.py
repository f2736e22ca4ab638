import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import driftsieve as ds
from driftsieve.io.atomic import atomic_write
from driftsieve.search import checkpoint
from driftsieve.search.checkpoint import digest
from driftsieve.search.scorer import FoldScorer

resource = pytest.importorskip("resource", reason="needs fork and signals")

SMALL = {"population_size": 6, "generations": 2}
METHODS = {
    "auto": {},
    "fesa": {"max_features": 4, "settings": {"n_trees": 3, "n_children": 8, "cv": 2} | SMALL},
    "genetic": {"settings": SMALL},
    "greedy": {"model": "naive-bayes"},
    "harmony": {"settings": {"generations": 9}},
    "cfs": {},
    "do-ids": {"settings": {"n_trees": 3, "search_trees": 2, "thin_from": 300} | SMALL},
    "scenario-stack": {"settings": {"model": ["linear"], "cv": 2}},
}


@pytest.fixture(scope="module")
def table():
    return ds.make_drifting(600, n_noise=4, n_fading=0, attacks=("a", "b"))


@pytest.fixture(scope="module")
def xy():
    X = np.random.default_rng(0).normal(size=(300, 16))
    return X, (X[:, :6].sum(axis=1) > 1).astype(int)


@pytest.fixture
def file(table, tmp_path):
    table.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def genetic(**parameters):
    return ds.GeneticSelector(**{"population_size": 10, "generations": 8} | parameters)


def killed(work):
    """Whether `work`, in a child of this warm process, died of SIGKILL."""
    if not (child := os.fork()):
        try:
            work()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def disk_full_at(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_to_the_same_detector(table, tmp_path, method):
    path = tmp_path / "c"

    def fit(**keywords):
        return ds.fit(table, method=method, time="seen", **METHODS[method], **keywords)

    unbroken, first = fit(), fit(checkpoint=path, jobs=1)
    assert fit(checkpoint=path).fit_result.evaluations == 0
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join(lines[: len(lines) // 3 + 1]))
    resumed = fit(checkpoint=path, budget=1e6)
    assert 0 < resumed.fit_result.evaluations < first.fit_result.evaluations
    assert resumed.features == first.features == unbroken.features
    assert resumed.score(table).equals(unbroken.score(table))


@pytest.mark.parametrize("seed", range(20))
def test_sigkill_costs_one_batch_at_most(xy, tmp_path, seed):
    """Even seeds die while scoring, and odd ones at some byte in the middle of a write."""
    unbroken = genetic(checkpoint=tmp_path / "unbroken").fit(*xy)
    rng, path, scored = np.random.default_rng(seed), tmp_path / "c", tmp_path / "scored"
    scored.touch()

    def doomed():
        measure_one, last_task = FoldScorer._measure_one, rng.integers(1, 3 * unbroken.evaluations_)

        def counted(problem, task):
            with scored.open("ab") as tally:
                tally.write(b".")
                if seed % 2 == 0 and tally.tell() == last_task:
                    die()
            return measure_one(problem, task)

        FoldScorer._measure_one = counted
        if seed % 2:  # the write stops at the limit, which raises this signal
            whole = (tmp_path / "unbroken").read_bytes()
            size = rng.integers(whole.index(b"\n"), len(whole) - 300)
            signal.signal(signal.SIGXFSZ, die)
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        genetic(checkpoint=path, n_jobs=1).fit(*xy)

    assert killed(doomed)
    resumed = genetic(checkpoint=path).fit(*xy)
    assert resumed.support_.tolist() == unbroken.support_.tolist()
    repeated = scored.stat().st_size / 3 + resumed.evaluations_ - unbroken.evaluations_
    assert 0 < repeated <= resumed.population_size
    assert genetic(checkpoint=path).fit(*xy).evaluations_ == 0


def test_a_killed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model[1]").write_bytes(b"old")
    path.chmod(0o600)

    def doomed():
        with atomic_write(path) as file:
            file.write(b"half")
            file.flush()
            die()

    assert killed(doomed) and path.read_bytes() == b"old"
    (left_behind,) = tmp_path.glob(".*.partial")
    left_behind.unlink()
    with atomic_write(path) as slow:
        with atomic_write(path) as quick:  # leaves the other writer's file alone
            quick.write(b"quick")
        slow.write(b"slow")
    assert list(tmp_path.iterdir()) == [path]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"slow", 0o600)


def test_a_pipe_is_not_replaced_by_a_file(xy, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ds.InputError, match="not a regular file"):
        genetic(checkpoint=tmp_path / "pipe").fit(*xy)


def test_a_full_disk_harms_neither_model_nor_checkpoint(cli, file, tmp_path):
    model, path = tmp_path / "m", tmp_path / "c"
    command = ["fit", file, "-o", model, "--method", "genetic", "--set", "generations=1", "--json"]
    features, old_model = cli(*command).json["features"], model.read_bytes()
    cli(*command[:3], tmp_path / "early", *command[4:], "--checkpoint", path, "--budget", 0)
    for arguments, failing in ((["--checkpoint", path], path), ([], model)):
        earlier = path.read_bytes()
        with disk_full_at(len(earlier) + 2000):
            ran = cli(*command, *arguments)
        assert ran.status == 2 and f"{failing}: cannot write" in ran.err
        assert model.read_bytes() == old_model and path.read_bytes().startswith(earlier)
    assert not list(tmp_path.glob(".*"))
    assert cli(*command, "--checkpoint", path).json["features"] == features


@pytest.mark.parametrize("method", ["auto", "genetic", "scenario-stack"])
def test_a_spent_budget_is_reported(table, method):
    assert ds.select(table, method=method, budget=0, **METHODS[method]).cut_short


def test_a_damaged_line_is_measured_again(xy, tmp_path):
    first = genetic(checkpoint=(path := tmp_path / "c")).fit(*xy)
    head, line, *rest = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([head, line.replace(b"0.", b"9."), *rest, bytes(50)]))
    resumed = genetic(checkpoint=path).fit(*xy)
    assert resumed.evaluations_ == len(json.loads(line[9:])[1])
    assert resumed.support_.tolist() == first.support_.tolist()
    path.write_bytes(head[:60])
    with pytest.raises(ds.InputError, match="damaged"):
        genetic(checkpoint=path).fit(*xy)


@pytest.mark.parametrize("command", ["select", "compare"])
@pytest.mark.parametrize(
    ("other", "named"),
    [
        (["--seed", 1], "seed"),
        (["--max-features", 3], "max_features"),
        (["--ignore", "noise_3"], "data"),
        (["--model", "linear"], "model"),
        (["--set", "generations=1"], "generations|settings"),
    ],
)
def test_other_data_or_settings_are_refused_by_name(cli, file, tmp_path, command, other, named):
    common = [command, file, "--method", "genetic", "--model", "naive-bayes"]
    common += [
        "--set",
        "population_size=4",
        "--set",
        "generations=0",
        "--checkpoint",
        tmp_path / "c",
    ]
    assert cli(*common).status == 0
    saved, ran = (tmp_path / "c").read_bytes(), cli(*common, *other)
    assert ran.status == 2 and (tmp_path / "c").read_bytes() == saved
    assert any(name in ran.err.partition(" other ")[2] for name in named.split("|"))


def test_settings_are_told_apart_where_repr_would_not():
    priors = np.full(2000, 1 / 2000)
    changed = np.where(np.arange(2000) == 1000, 0, priors)
    assert digest(GaussianNB(priors=priors)) == digest(GaussianNB(priors=priors.copy()))
    assert digest(GaussianNB(priors=priors)) != digest(GaussianNB(priors=changed))
    assert digest(lambda y, p: y.mean()) == digest(lambda y, p: y.mean())
    assert digest(lambda y, p: y.mean()) != digest(lambda y, p: p.mean())


def test_an_unseeded_search_resumes_from_an_empty_file(xy, tmp_path):
    (tmp_path / "c").touch()
    selector = genetic(checkpoint=tmp_path / "c", random_state=None)
    assert selector.fit(*xy).evaluations_ > 0 and selector.fit(*xy).evaluations_ == 0


def test_no_other_file_is_taken_for_the_checkpoint(cli, file, tmp_path):
    rows, model = file.read_bytes(), tmp_path / "m"
    for path, role in ((file, "an input"), (model, "an output")):
        ran = cli("fit", file, "-o", model, "--checkpoint", path)
        assert ran.status == 2 and role in ran.err
    with pytest.raises(ds.InputError, match="not a driftsieve checkpoint"):
        ds.select(file, checkpoint=file)
    assert file.read_bytes() == rows and not model.exists()


@pytest.mark.parametrize("method", ["genetic", "do-ids"])
def test_ctrl_c_keeps_the_best_subset_and_writes_the_model(file, tmp_path, method):
    model, path = tmp_path / "m", tmp_path / "c"
    command = [sys.executable, "-m", "driftsieve", "fit", file, "-o", model, "--json"]
    command += ["--method", method, "--model", "forest", "--checkpoint", path]
    command += ["--set", "generations=1000000", "--set", "patience=1000000"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not (path.exists() and b"\n" in path.read_bytes()):
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            summary = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
    assert process.returncode == 0 and summary["cut_short"]
    assert ds.load(model).features == summary["features"]


def frozen_run(path, offset=0):
    """Neither its rows nor its folds draw on a random generator, which numpy may change."""
    rows = np.arange(60)
    X, y = offset + rows[:, None] % np.array([2, 3, 5, 7]), rows % 6 == 0
    cv = [(rows[:30], rows[30:])]
    return ds.WrapperSelector(search="greedy", model="naive-bayes", cv=cv, checkpoint=path).fit(
        X, y
    )


@pytest.mark.parametrize("version", range(1, checkpoint.FORMAT_VERSION + 1))
def test_a_checkpoint_of_every_format_still_resumes(tmp_path, version):
    frozen = Path(__file__).parent / "formats" / f"{version}.checkpoint"
    resumed, fresh = frozen_run(shutil.copy(frozen, tmp_path)), frozen_run(None)
    assert resumed.evaluations_ == 0 < fresh.evaluations_
    assert resumed.support_.tolist() == fresh.support_.tolist() == [True, True, False, False]


def test_format_1_is_measured_again_if_its_rows_read_otherwise(tmp_path):
    path = shutil.copy(Path(__file__).parent / "formats" / "1.checkpoint", tmp_path)
    assert frozen_run(path, offset=3e9).evaluations_ == frozen_run(None, offset=3e9).evaluations_
    assert frozen_run(path, offset=3e9).evaluations_ == 0 == frozen_run(path).evaluations_


def test_compare_measures_again_what_an_older_method_saved(table, tmp_path):
    path = tmp_path / "c"
    options = {"methods": "all", "model": "naive-bayes", "checkpoint": path}
    ds.compare(table, **options)
    head, *lines = path.read_bytes().splitlines()
    older = [checkpoint._to_line(["runs", json.loads(line[9:])[1]]) for line in lines]
    path.write_bytes(b"\n".join([head, *older]))
    ds.compare(table, **options)
    assert len(path.read_bytes().splitlines()) - 1 == 2 * len(lines) > 0


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoint, "FORMAT_VERSION", 99)
        frozen_run(tmp_path / "c")
    with pytest.raises(ds.InputError, match="format 99, from a newer driftsieve"):
        frozen_run(tmp_path / "c")
