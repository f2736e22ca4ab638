import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

import driftsieve as ds
from driftsieve import parallel
from driftsieve.parallel import thread_count, thread_map


@pytest.fixture(scope="module")
def xy():
    X = np.random.default_rng(0).normal(size=(400, 10))
    return X, (X[:, :3].sum(axis=1) > 1).astype(int)


@pytest.fixture
def cores(monkeypatch):
    """Pretend to have four."""
    with ThreadPoolExecutor(3) as pool:
        monkeypatch.setattr(parallel, "_cores", lambda: 4)
        monkeypatch.setattr(parallel, "_pool", lambda: pool)
        yield


def genetic(**parameters):
    settings = {"model": "forest", "n_trees": 3, "population_size": 6, "generations": 2}
    return ds.GeneticSelector(**settings | parameters)


def test_results_keep_their_order_and_threads_work_at_once(cores):
    together = threading.Barrier(4, timeout=60)
    assert thread_map(lambda item: together.wait() * 0 + item, range(40), None) == list(range(40))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_nothing_starts_after_an_error(cores, error):
    started = []

    def work(item):
        started.append(item)
        if item >= 5:
            raise error(item)

    with pytest.raises(error):
        thread_map(work, range(1000), None)
    assert len(started) <= 5 + 4


def test_nested_calls_divide_the_threads(cores):
    def shares(n_items, n_jobs):
        return set(thread_map(lambda _: thread_count(n_jobs), range(n_items), n_jobs))

    assert [shares(1, None), shares(2, None), shares(9, None), shares(2, 2)] == [{4}, {2}, {1}, {1}]
    assert thread_map(lambda n: sum(thread_map(abs, range(n), -1)), [10, 100], -1) == [45, 4950]
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -9, 3)] == [4, 4, 3, 1, 3]


def test_a_caller_works_alone_while_others_fill_the_pool(cores):
    busy, done = threading.Barrier(5, timeout=60), threading.Event()

    def occupy(_):
        busy.wait()
        done.wait(60)

    with ThreadPoolExecutor(1) as other:
        other.submit(thread_map, occupy, range(4), None)
        busy.wait()
        used = set(thread_map(lambda _: threading.get_ident(), range(30), None))
        done.set()
    assert used == {threading.get_ident()}


def test_lazy_properties_of_two_objects_are_computed_at_once(cores):
    together = threading.Barrier(2, timeout=60)

    class Slow:
        @parallel.lazy_property
        def turn(self):
            return together.wait()

    pair = [Slow(), Slow()]
    assert (
        set(thread_map(lambda each: each.turn, pair, 2)) == {each.turn for each in pair} == {0, 1}
    )


def test_openmp_in_a_task_gets_one_thread(cores):
    def openmp(_):
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "openmp"}

    before = openmp(None)
    assert set().union(*thread_map(openmp, range(4), None)) == {1} and openmp(None) == before


def test_jobs_bounds_every_library(tmp_path):
    ds.make_drifting(300).write_csv(tmp_path / "rows.csv")
    script = """
import atexit, sys, threading
from driftsieve.cli.app import main
@atexit.register
def report():
    import polars, threadpoolctl
    pools = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
    from driftsieve.parallel import _pool
    print(max(pools), polars.thread_pool_size(), _pool.cache_info().currsize)
main(sys.argv[1:])
"""
    command = ["fit", "rows.csv", "-o", "m", "--method", "cfs", "--model", "boosted", "--jobs", "1"]
    out = subprocess.check_output([sys.executable, "-c", script, *command], cwd=tmp_path, text=True)
    assert out.splitlines()[-1] == "1 1 0"


def test_grid_search_in_processes_which_share_the_cores(xy):
    grid = {"geneticselector__max_features": [2, 3]}
    serial, shared = (
        GridSearchCV(make_pipeline(genetic(), GaussianNB()), grid, cv=2, n_jobs=n_jobs).fit(*xy)
        for n_jobs in (1, 2)
    )
    assert list(shared.cv_results_["mean_test_score"]) == list(
        serial.cv_results_["mean_test_score"]
    )
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2)) == [1, 1]


def test_several_threads_fit_and_score_at_once(xy):
    masks = np.eye(10, dtype=bool) | np.eye(10, k=1, dtype=bool)
    scorer = ds.SubsetScorer(*xy, n_trees=3)
    with ThreadPoolExecutor(4) as pool:
        fitted = list(pool.map(lambda seed: genetic(random_state=seed).fit(*xy), range(4)))
        scores = np.concatenate(list(pool.map(scorer.score, masks)))
    for seed, selector in enumerate(fitted):
        assert (selector.support_ == genetic(random_state=seed, n_jobs=1).fit(*xy).support_).all()
    assert scores.tolist() == ds.SubsetScorer(*xy, n_trees=3, n_jobs=1).score(masks).tolist()


def test_a_spawned_process_fits_as_its_parent_did(xy):
    X, y = xy
    frame = pd.DataFrame(X).rename(columns=str).assign(proto=np.where(X[:, 0] > 0, "tcp", "udp"))
    stack = ds.ScenarioStackingClassifier(model="linear", cv=2, n_jobs=2)
    text = frame, np.array(["benign", "worm"])[y], np.arange(len(y))
    expected = genetic().fit(*text).support_, stack.fit(X, y).predict_proba(X)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        selector = pool.apply_async(genetic().fit, text).get(120)
        classifier = pool.apply_async(stack.fit, xy).get(120)
        with pytest.raises(ds.InputError, match="one class"):
            pool.apply_async(genetic().fit, (frame, ["worm"] * len(y))).get(120)
    assert selector.support_.tolist() == expected[0].tolist()
    np.testing.assert_array_equal(classifier.predict_proba(X), expected[1])


FORKING = """
import multiprocessing, signal, sys
import polars as pl
import driftsieve as ds
from driftsieve import parallel

def work():
    signal.alarm(60)
    try:
        print(ds.read_table(sys.argv[1]).height, flush=True)
    except ds.InputError as error:
        print(error, flush=True)

for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    pl.read_csv(sys.argv[1]).sort("a")
    parallel._PATIENCE_SECONDS = 0.1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_fork_reads_tables_until_its_parent_has_used_polars_and_is_then_refused(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n2,x\n1,y\n")
    before, after = subprocess.check_output([sys.executable, "-c", FORKING, path]).splitlines()
    assert before == b"2" and b"spawn" in after


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_fork_fits_arrays_and_refuses_tables(xy, monkeypatch):
    """The parent has by then started the threads of polars and of our own pool."""
    monkeypatch.setattr(parallel, "_PATIENCE_SECONDS", 0.1)
    table = ds.make_drifting(300)
    detector = ds.fit(table, method="all", model="naive-bayes")
    forest = ds.ForestClassifier(n_trees=3).fit(table.drop("seen", "label"), table["label"])
    expected = genetic().fit(*xy).support_
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(genetic().fit, xy).get(60).support_.tolist() == expected.tolist()
        for refused in (ds.fit, detector.score, forest.predict):
            with pytest.raises(ds.InputError, match="spawn"):
                pool.apply_async(refused, (table.drop("seen", "label"),)).get(60)
        with pytest.raises(ds.InputError, match="spawn"):
            pool.apply_async(genetic().fit, (xy[0], np.array(["benign", "worm"])[xy[1]])).get(60)
