"""What Dask costs on one machine, with a one-thread worker per core. It can gain only on more."""

import atexit
import gzip
from functools import partial

import driftsieve as ds
from benchmarks.inputs import office
from benchmarks.timing.row import Row, Work, kept, made, scratch, threads

N_FILES = 8


def start_cluster():
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = LocalCluster(host="127.0.0.1", n_workers=threads(), threads_per_worker=1, **quiet)
    atexit.register(cluster.close)
    return Client(cluster)


def packed_logs():
    """Synthetic: 400,000 Zeek flows in gzip files that follow one another."""

    def write(folder):
        folder.mkdir()
        lines = office.long_log(kept(), 400_000).read_bytes().splitlines(keepends=True)
        header, size = lines[:7], len(lines[7:]) // N_FILES
        for number in range(N_FILES):
            text = b"".join(header + lines[7 + number * size :][:size])
            (folder / f"conn.{number}.log.gz").write_bytes(gzip.compress(text, 1))

    return made(kept() / "office-packed", write)


def search():
    settings = {"population_size": 32, "generations": 3, "n_trees": 10}
    return partial(ds.select, ds.make_drifting(10_000), method="genetic", settings=settings)


JOBS = {
    "genetic": search,
    "score": lambda: partial(ds.load(office.model(scratch(), "flows")).score, packed_logs()),
    "extract-flows": lambda: partial(ds.extract_flows, packed_logs()),
}


def side(job, on_cluster):
    return Work(partial(job(), scheduler=start_cluster() if on_cluster else None))


ROWS = [
    Row(
        f"dask-{name}", partial(side, job, True), {"local threads": partial(side, job, False)}, None
    )
    for name, job in JOBS.items()
]
