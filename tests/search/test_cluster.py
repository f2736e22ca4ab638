import gc
import os
import pickle
import socket

import numpy as np
import psutil
import pytest
from sklearn.base import clone

import driftsieve as ds
from driftsieve.search import cluster as module

distributed = pytest.importorskip("distributed")

SMALL = {"population_size": 6, "generations": 2, "n_trees": 3}


def local_cluster(**settings):
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return distributed.LocalCluster(host="127.0.0.1", **quiet, **settings)


@pytest.fixture(scope="module")
def client():
    with (
        local_cluster(n_workers=2, threads_per_worker=2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    return ds.make_drifting(600, n_noise=4, n_fading=0, attacks=("a", "b"))


@pytest.fixture(scope="module")
def xy(table):
    return table.drop("seen", "label"), table["label"]


@pytest.fixture
def masks(xy):
    return np.random.default_rng(0).random((40, xy[0].width)) < 0.2


def test_an_adaptive_cluster_is_asked_for_its_first_worker(xy, masks):
    with local_cluster(n_workers=0, processes=False, protocol="tcp") as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        with distributed.Client(cluster, set_as_default=False) as client:
            remote = ds.SubsetScorer(*xy, n_trees=3, client=client).score(masks[:2])
    np.testing.assert_array_equal(remote, ds.SubsetScorer(*xy, n_trees=3).score(masks[:2]))


def test_scores_equal_local_ones_and_the_data_goes_once(client, xy, masks, monkeypatch):
    sent, run = [], client.run

    def spy(function, *arguments, **keywords):
        sent.extend(keywords["workers"] if function is module._keep else [])
        return run(function, *arguments, **keywords)

    monkeypatch.setattr(client, "run", spy)
    settings = {"n_trees": 3, "metric": ["auc", lambda y, predicted: (y == predicted).mean()]}
    scorer = ds.SubsetScorer(*xy, **settings, client=client)
    remote = np.concatenate([scorer.fold_scores(some) for some in np.split(masks, [1, 9, 30])])
    np.testing.assert_array_equal(remote, ds.SubsetScorer(*xy, **settings).fold_scores(masks))
    assert sorted(sent) == sorted(client.nthreads())


def test_scoring_happens_on_the_workers_and_failures_come_back(client, xy, masks):
    scorer = ds.SubsetScorer(*xy, n_trees=1, metric=lambda y, p: os.getpid(), client=client)
    pids = scorer.fold_scores(masks[masks.any(axis=1)])
    assert set(pids.flat) <= set(client.run(os.getpid).values())

    def metric(y, predicted):
        raise OSError("no such table")

    with pytest.raises(ds.InputError, match="no such table"):
        ds.GeneticSelector(metric=metric, client=client, **SMALL).fit(*xy)


def test_a_selector_with_a_client_can_be_cloned_and_sent(client, xy):
    selector = ds.GeneticSelector(client=client, **SMALL)
    assert clone(selector).client is client
    sent = pickle.loads(pickle.dumps(selector))
    assert sent.client == client.scheduler.address
    local = ds.GeneticSelector(**SMALL).fit(*xy).support_.tolist()
    assert clone(selector).fit(*xy).support_.tolist() == sent.fit(*xy).support_.tolist() == local


@pytest.mark.parametrize(
    "keywords", [{}, {"method": "do-ids", "settings": SMALL | {"thin_from": 300}}], ids=str
)
def test_fit_gives_the_local_detector(client, table, keywords, tmp_path):
    local = ds.fit(table, max_features=5, **keywords)
    keywords = keywords | {"max_features": 5, "checkpoint": tmp_path / "c"}
    remote = ds.fit(table, scheduler=client, **keywords)
    assert remote.features == local.features and remote.score(table).equals(local.score(table))
    assert remote.fit_result.evaluations == local.fit_result.evaluations
    assert ds.fit(table, **keywords).fit_result.evaluations == 0


def test_the_command_compares_on_the_cluster(cli, client, table, tmp_path):
    table.write_csv(tmp_path / "rows.csv")
    common = ["compare", tmp_path / "rows.csv", "--methods", "genetic,cfs", "--folds", 2, "--json"]
    common += ["--model", "naive-bayes", "--max-evaluations", 20]
    remote = [*common, "--scheduler", client.scheduler.address, "--checkpoint", tmp_path / "c"]
    local, first, again = (cli(*each).json["runs"] for each in (common, remote, remote))
    assert first == again
    assert [run | {"seconds": 0} for run in first] == [run | {"seconds": 0} for run in local]


def test_a_client_opened_from_an_address_is_closed_again(client, xy):
    scorer = ds.SubsetScorer(*xy, client=client.scheduler.address)
    own = scorer._cluster.client
    del scorer
    assert (own.status, client.status) == ("closed", "running")


def test_another_version_is_refused(client, xy):
    def pretend(version):
        import driftsieve

        driftsieve.__version__ = version

    worker = min(client.nthreads())
    client.run(pretend, "0.0.0", workers=[worker])
    try:
        with pytest.raises(ds.InputError, match=f"{worker} has driftsieve 0.0.0"):
            ds.SubsetScorer(*xy, client=client)
    finally:
        client.run(pretend, ds.__version__)


def test_a_killed_worker_costs_only_time(client, xy, masks, tmp_path):
    flag, pids = str(tmp_path / "die"), client.run(os.getpid)

    def metric(y, predicted):
        try:
            os.remove(flag)  # noqa: PTH107
        except FileNotFoundError:
            return (y == predicted).mean()
        return psutil.Process().kill()

    expected = ds.SubsetScorer(*xy, n_trees=3, metric=metric).score(masks)
    scorer = ds.SubsetScorer(*xy, n_trees=3, metric=metric, client=client)
    (tmp_path / "die").touch()
    np.testing.assert_array_equal(scorer.score(masks[:20]), expected[:20])
    client.wait_for_workers(2, timeout=60)  # its successor has to be sent the data
    np.testing.assert_array_equal(scorer.score(masks), expected)
    assert client.run(os.getpid) != pids


def test_an_unreachable_scheduler_is_named(cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.2)
    table.write_csv(tmp_path / "rows.csv")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        ran = cli("select", tmp_path / "rows.csv", "--scheduler", address)
    assert ran.status == 2 and f"cannot reach the Dask scheduler at {address}" in ran.err
    assert "Traceback" not in ran.err


@pytest.mark.parametrize("address", ["", 3, "tcp://127.0.0.1:port", "pigeon://127.0.0.1"])
def test_what_is_no_address_is_refused(xy, address):
    with pytest.raises(ds.InputError, match="address"):
        ds.SubsetScorer(*xy, client=address)


def test_a_cluster_without_workers_is_refused(xy, monkeypatch):
    monkeypatch.setattr(module, "FIRST_WORKER_SECONDS", 0.1)
    with local_cluster(n_workers=0) as empty, pytest.raises(ds.InputError, match="no workers"):
        ds.SubsetScorer(*xy, client=empty.scheduler_address)


@pytest.fixture(autouse=True)
def close_dropped_clients():
    """Left to chance, closing one could stall the thread that the next test's client starts."""
    yield
    gc.collect()
