import gc
import gzip
import os
import pickle
import re
import runpy
import socket
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from sklearn.base import clone

import driftsieve as ds
from driftsieve import cluster as module
from driftsieve.errors import muted_notes, notes
from driftsieve.io.reading import Request
from driftsieve.io.spread import map_files
from driftsieve.io.table import read_file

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


# Files on the cluster. Its workers keep the working directory that they were started in.


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    """A model, and days of rows with what can differ from file to file."""
    folder = tmp_path_factory.mktemp("spread")
    rows = table.with_columns(user="u" + (pl.int_range(pl.len()) % 7).cast(pl.String))
    detector = ds.fit(rows, time="seen", ignore="user", method="info-gain", model="boosted")
    detector.save(folder / "model.sieve")
    number = next(name for name in detector.features if rows[name].dtype.is_float())
    (folder / "days").mkdir()
    for day, part in enumerate(rows.iter_slices(60)):
        cells = part.with_columns(pl.col("seen").dt.strftime("%d/%m/%Y")).cast(pl.String)
        if day in (2, 5):
            cells[3, number] = "many"
            cells.write_parquet(folder / f"days/{day}.parquet")  # it has no lines, only rows
            continue
        cells = cells.rename(str.upper) if day == 3 else cells
        cells = cells.drop(number) if day == 4 else cells
        cells = cells.drop("user") if day == 8 else cells
        text = cells.head(0 if day == 6 else 60).write_csv() + "1,2\n" * (day == 7)
        (folder / f"days/{day}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return folder


@pytest.fixture
def both(cli, client, folder, monkeypatch):
    """Runs a command here and on the cluster, and returns what both must have given."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr("driftsieve.io.spread._PIECE_BYTES", 3000)

    def run(*arguments):
        found = []
        for where in ([], ["--scheduler", client.scheduler.address]):
            Path("out.csv").unlink(missing_ok=True)
            with distributed.get_task_stream(client) as tasks:
                ran = cli(*arguments, "-o", "out.csv", *where)
            ran.err = re.sub("compiling kernels.*\n", "", ran.err)
            assert ran.status or bool(tasks.data) == bool(where)
            found.append((ran, Path("out.csv").exists() and Path("out.csv").read_text()))
        assert found[0] == found[1]
        return found[0]

    return run


def generated(script, folder, **settings):
    write = runpy.run_path(str(Path(__file__).parents[1] / f"examples/{script}.py"))["write"]
    write(Path(folder), **settings)
    return folder


def test_verdicts_notes_and_row_numbers_are_the_local_ones(both):
    ran, verdicts = both("score", "model.sieve", "days", "--keep", "USER", "--explain-all")
    assert ran.status == 0 and verdicts.count("\n") == 542
    assert "row 124: 'many'" in ran.err and "row 304: 'many'" in verdicts
    assert "no rows of data in 'days/6.csv.gz'" in ran.err and "days/7.csv.gz, line 62" in ran.err


def test_a_ranking_is_the_local_one(both):
    ran, ranking = both("score", "model.sieve", "days", "--group", "user", "--explain", "--json")
    assert ran.json["rows"] == 541 and ranking.count("\n") == 9


def test_scoring_from_python_happens_on_the_workers(client, folder, table, monkeypatch):
    detector = ds.fit(table, time="seen", method="info-gain", model="linear")
    detector.score_one(table.row(0, named=True))
    local = detector.score(folder / "days", keep="*")
    assert detector.score(table, scheduler=client).equals(detector.score(table))
    monkeypatch.delattr(type(detector.model), "probabilities")
    assert detector.score(folder / "days", keep="*", scheduler=client).equals(local)


@pytest.mark.parametrize("first", [b"a,b\n1,2\n", b"", gzip.compress(b"a,b\n" * 9000)[:-30]])
def test_bad_input_gets_the_local_message_and_no_output(both, folder, first):
    (folder / "bad.csv").write_bytes(first)
    ran, output = both("score", "model.sieve", "bad.csv", *["days"] * bool(first))
    assert (ran.status, output, ran.err.count("error: ")) == (2, False, 1)


def test_an_input_is_never_replaced(cli, client, folder, table, tmp_path):
    table.write_csv(own := tmp_path / "a.csv")
    where = ["--scheduler", client.scheduler.address]
    assert (
        "would replace an input" in cli("score", folder / "model.sieve", own, "-o", own, *where).err
    )


def test_flows_windows_labels_and_history_are_the_local_ones(both, folder, monkeypatch):
    for day in range(3):
        generated("make_flows", f"zeek/{day}", n_days=1, first_day=day)
    logs = "zeek"
    ran, flows = both("extract", "flows", logs, "--json")
    monkeypatch.setattr("driftsieve.io.spool._HELD_BYTES", 1)
    assert both("extract", "flows", logs, "--json") == (ran, flows)
    assert not list(folder.glob(".*"))
    assert both("extract", "windows", logs, "--json")[0].json["flows"] == ran.json["rows"]
    labelling = ["zeek/0/conn.log", "zeek/1/conn.log", "--rules", "zeek/0/rules.csv", "--json"]
    assert both("extract", "labels", *labelling)[0].json["classes"]["scan"]
    roles = ["--group", "user", "--time", "seen"]
    assert both("extract", "history", "days/0.csv.gz", "days/1.csv.gz", *roles)[0].status == 0


def test_insider_days_and_their_verdicts_are_the_local_ones(both, folder):
    logs = generated("make_insider_logs", "company", n_users=10, n_days=40)
    answers = both("extract", "insider", logs, "--json")[0].json["answers"]
    assert answers["found_in_logs"] == answers["total"]
    steps = ["insider", "history"]
    detector = ds.fit(logs, extract=steps, label="scenario", method="info-gain", model="linear")
    detector.save("insider.sieve")
    assert both("score", "insider.sieve", logs, "--rank")[0].status == 0


def test_reports_and_their_verdicts_are_the_local_ones(both, folder):
    reports = generated("make_reports", "reports", per_year=6)
    (folder / reports / "cut.json").write_text("{")
    ran, _ = both("extract", "sandbox", reports, "--tokens", "--json")
    assert [each["report"] for each in ran.json["failed"]] == [f"{reports}/cut.json"]
    ds.fit(reports, extract="sandbox", method="info-gain", model="linear").save("runs.sieve")
    assert both("score", "runs.sieve", reports, "--json")[0].json["unscored"] == 1


def test_real_zeek_logs_give_the_local_flows(client, real_data):
    logs = [real_data / "network/ctu-zeek" / name for name in ("008-zeek-mixed", "010-zeek-mixed")]
    assert ds.extract_flows(logs, scheduler=client).equals(ds.extract_flows(logs))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (Path.unlink, "No such file"),
        (lambda path: path.write_text("a,c\n"), "it has other content"),
    ],
)
def test_a_worker_that_sees_another_file_is_named(client, tmp_path, change, cause):
    (path := tmp_path / "day.csv").write_text("a,b\n")

    cluster = module.Cluster(client)
    send = cluster._send  # comes between the client's look at the file and the worker's
    cluster._send = lambda *arguments: (change(path), send(*arguments))
    files = map_files(partial(read_file, Request()), [path], cluster)
    with pytest.raises(ds.InputError, match=f"day.csv: the Dask worker at tcp.*: {cause}"):
        [list(each) for each in files]


def test_a_worker_that_dies_with_results_loses_none(client, tmp_path, monkeypatch):
    monkeypatch.setattr("driftsieve.io.spread._PIECE_BYTES", 2)
    paths = [tmp_path / str(number) for number in range(30)]
    for path in paths:
        path.write_text(f"{path.name:>8}")
    files = map_files(lambda file: iter(Path(file).read_text()), paths, module.Cluster(client))
    text = next(first := next(files))
    for pid in client.run(os.getpid).values():
        psutil.Process(pid).kill()
    text += "".join(first) + "".join(chain.from_iterable(files))
    assert text == "".join(path.read_text() for path in paths)
    client.wait_for_workers(2, timeout=60)


def test_notes_of_a_worker_reach_the_user(client, caplog):
    def work(value, item):
        notes.warning("at %s", item)
        with muted_notes():
            notes.warning("never")
        return value + item

    assert list(module.Cluster(client).each(work, module.Shared(1), [2])) == [(0, 3)]
    assert caplog.messages == ["at 2"]
