"""The one routine that times every side of every row.

Each side has a process of its own, on the same cores. It runs once to warm up, which loads or
compiles what it needs. The sides then take turns, for the same number of runs, and each one's time
is its median. A peer that has clearly lost is stopped in its first run, which gives a bound.
"""

import gc
import logging
import multiprocessing
import os
import random
import signal
import statistics
import sys
import time
import warnings
from contextlib import ExitStack, suppress

import psutil
from threadpoolctl import threadpool_limits

from benchmarks.speed import all_rows
from benchmarks.timing.results import OURS, Figures, Result
from benchmarks.timing.row import cpu_seconds

POOLS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
# Imported once, by the process that every side is forked from. A missing one is passed over.
PRELOADED = ["benchmarks.timing.measure", "benchmarks.inputs.shapes", "driftsieve.estimators"]
PRELOADED += ["driftsieve.workflows.fit", "lightgbm", "pandas", "sklearnex.ensemble", "xgboost"]
MOST_REPEATS, SECONDS_TO_FILL = 15, 1.0  # quick rows are repeated more often
COLD_SECONDS = 1.0  # a first run may import more, which a bound must not count
SETTLING_SECONDS = 0.02  # thread pools spin for a while after their work


def measure(row, n_threads, by_cpu, repeats, patience):
    """`repeats` is the fewest timed runs, and `patience` the seconds that any peer may take."""
    n_threads = min(n_threads, row.threads or n_threads)
    cores = random.sample(sorted(os.sched_getaffinity(0)), n_threads)
    result, running, limit = Result(row.name, row.goal, n_threads, by_cpu, {}), {}, None
    with ExitStack() as stack:
        for name in (OURS, *row.peers):
            side = stack.enter_context(_Side(row.name, name, cores, by_cpu))
            figures = result.sides[name] = side.warm_up(limit)
            if figures.error or figures.is_bound:
                side.end()
                if name == OURS:
                    return result
                continue
            running[name] = side
            if name == OURS:
                limit = max(patience, 1.5 * max(row.goal or 1, 1) * figures.seconds)
                limit = limit if (row.goal or 0) > 1 else None  # these peers are meant to be quick
            elif limit and result.is_as_good(figures):
                limit = min(limit, 2 * figures.seconds + 0.3)
        runs, started = [], time.perf_counter()
        while len(runs) < repeats or (
            len(runs) < MOST_REPEATS and time.perf_counter() - started < SECONDS_TO_FILL
        ):
            runs.append([side.run() for side in running.values()])
    for name, seconds in zip(running, zip(*runs, strict=True), strict=True):
        figures = result.sides[name]
        figures.seconds, figures.runs = statistics.median(seconds), list(seconds)
    return result


class _Side:
    def __init__(self, row, name, cores, by_cpu):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.pipe, far_end = context.Pipe()
        environment = dict(os.environ) | dict.fromkeys(POOLS, str(len(cores)))
        arguments = (row, name, cores, by_cpu, environment, far_end)
        self.process, self.by_cpu = context.Process(target=_serve, args=arguments), by_cpu
        self.process.start()
        far_end.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def end(self):
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # with the commands that it started
            self.process.kill()
        self.process.join()

    def warm_up(self, limit):
        """The figures of a first run, or a bound if that takes over `limit` seconds."""
        try:
            self._receive()  # it has set up
            start = self._clock()
            self.pipe.send("run")
            while not self.pipe.poll(0.1):
                if limit and self._clock() - start > limit + COLD_SECONDS:
                    return Figures(limit, is_bound=True)
            self._receive()  # it has run
            return self._receive()
        except (RuntimeError, EOFError) as error:
            return Figures(error=str(error) or "crashed")

    def run(self):
        time.sleep(SETTLING_SECONDS)
        self.pipe.send("run")
        return self._receive()

    def _receive(self):
        if isinstance(message := self.pipe.recv(), RuntimeError):
            raise message
        return message

    def _clock(self):
        return cpu_seconds(psutil.Process(self.process.pid)) if self.by_cpu else time.perf_counter()


def _serve(row_name, name, cores, by_cpu, environment, pipe):
    os.setpgid(0, 0)
    os.sched_setaffinity(0, cores)
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    warnings.simplefilter("ignore")
    logging.disable()
    try:
        threadpool_limits(len(cores))
        row = all_rows()[row_name]
        work = (row.ours if name == OURS else row.peers[name])()
        gc.freeze()  # or a side that makes many objects would pay for scanning all the imports
        pipe.send(None)
        pipe.recv()
        seconds, megabytes, outcome = work.once(by_cpu)
        pipe.send(None)
        pipe.send(Figures(seconds, megabytes, work.judge(outcome), work.units(outcome)))
        del outcome
        while pipe.recv():
            pipe.send(work.once(by_cpu)[0])
    except Exception as error:
        pipe.send(RuntimeError(" ".join(repr(error).split())[:200]))
