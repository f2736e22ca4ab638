"""A forest search on local threads, with a checkpoint, and on Dask; and estimates from that.

    python benchmarks/cluster.py [--rows N]

The rows are synthetic. Two one-thread worker processes on this machine stand against two local
threads. Start-up and compilation are left out; sending the data is counted.
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from measure import timed

import driftsieve as ds
from driftsieve.search.cluster import Cluster, Shared

GIGABIT = 125e6  # bytes per second


def nothing(shared, item):
    return None


def scheduling_costs(client, payload):
    """Seconds for a round of tasks, for each task in it, and to send `payload` to one worker."""
    cluster, shared = Cluster(client), Shared(payload)

    def round_of(n_tasks):
        return timed(lambda: list(cluster.each(nothing, shared, range(n_tasks))))[0]

    first = round_of(2)
    small, large = (np.median([round_of(n_tasks) for _ in range(7)]) for n_tasks in (2, 64))
    return small, (large - small) / 62, (first - small) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    table = ds.make_drifting(parser.parse_args().rows)
    X, y = table.drop("seen", "label"), table["label"]
    n_bytes = 4 * X.height * X.width

    def search(model="forest", population_size=40, generations=4, **where):
        sizes = {"population_size": population_size, "generations": generations}
        selector = ds.GeneticSelector(model=model, n_trees=10, cv=3, n_jobs=2, **sizes, **where)
        return timed(lambda: selector.fit(X, y))

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as two,
        Client(two) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        for model, sizes in (("naive-bayes", (100, 30)), ("forest", (40, 4))):
            places = {"local": {}, "checkpoint": {"checkpoint": Path(folder, model)}}
            places["Dask"] = {"client": client}
            search(model, 4, 0), search(model, 4, 0, client=client)
            runs = {name: search(model, *sizes, **where) for name, where in places.items()}
            local, found = runs["local"]
            print(f"{model}, {found.evaluations_} subsets")
            for name, (seconds, selector) in runs.items():
                assert (selector.support_ == found.support_).all()
                print(f"  {name}: {seconds:.2f} s, {seconds / local:.2f} of local")
        per_round, per_task, sending = scheduling_costs(client, np.ones(100_000_000, np.uint8))
    per_fit = 2 * local / (3 * found.evaluations_)
    print(f"round {1e3 * per_round:.1f} ms, task {1e3 * per_task:.2f} ms, 100 MB {sending:.2f} s")
    print(f"one subset on one fold: {1e3 * per_fit:.1f} ms")

    print("estimates for 20 generations of 100 subsets on 3 folds, over 1 Gbit/s:")
    for scale in (1, 10, 100):
        work = 20 * 300 * per_fit * scale
        line = f"  {X.height * scale:,} rows: 2 local threads {work / 2:.0f} s"
        for n_workers in (8, 64):
            busy = 20 * math.ceil(300 / n_workers) * per_fit * scale
            n_rounds = 20 * min(math.ceil(100 / n_workers), math.ceil(busy / 20))
            seconds = busy + n_rounds * (per_round + n_workers * per_task)
            line += f"; {n_workers} workers {seconds + n_workers * n_bytes * scale / GIGABIT:.0f} s"
        print(line)


if __name__ == "__main__":
    main()
