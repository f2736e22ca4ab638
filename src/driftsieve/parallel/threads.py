"""Threads. Kernels release the GIL, so one plain pool uses every core and survives a fork."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from driftsieve.errors import InputError
from driftsieve.parallel.libraries import openmp_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # v2, v1
_POOL_SIZES = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Share(threading.local):
    threads = sys.maxsize  # the most that the work in this thread may use


_share = _Share()
_working: set[int] = set()  # the threads that are in a `thread_map`, whoever called it


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None or -1 is every core this process may use, -2 all but one.

    Work that is itself one of several tasks gets no more than its share.
    """
    if not isinstance(n_jobs, Integral | None):
        raise InputError(f"the number of jobs must be a whole number, not {n_jobs!r}")
    if n_jobs is None or n_jobs <= 0:
        n_jobs = max(1, _allotted_cores() + 1 + (n_jobs or -1))
    return min(n_jobs, _share.threads)


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """`work` applied to each item, in the items' order whatever the thread count.

    The caller works too, joined by pool threads while cores are free, so calls may nest or come
    from several threads. After an error or Ctrl-C no further item is started.
    """
    items = list(items)
    n_threads = thread_count(n_jobs)
    team = min(n_threads, len(items))
    if team <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    waiting, n_cores, caller = list(enumerate(items))[::-1], _cores(), threading.get_ident()

    def take_turns() -> None:
        is_caller = threading.get_ident() == caller
        with _counted(), thread_share(n_threads // team):
            while is_caller or len(_working) <= n_cores:
                try:
                    place, item = waiting.pop()
                except IndexError:
                    return
                try:
                    results[place] = work(item)
                except BaseException as error:
                    waiting.clear()
                    errors[place if isinstance(error, Exception) else -1] = error

    helpers: list[Future[None]] = []
    try:
        helpers.extend(_pool().submit(take_turns) for _ in range(min(team, n_cores) - 1))
        take_turns()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors.pop(min(errors))
    return results


@contextmanager
def thread_share(n_threads: int) -> Iterator[None]:
    """Hold this thread's work to `n_threads`, the OpenMP loops of a user's classifier included."""
    before, _share.threads = _share.threads, n_threads
    try:
        with openmp_limit(n_threads):
            yield
    finally:
        _share.threads = before


@contextmanager
def library_threads(n_jobs: int | None) -> Iterator[None]:
    """Size the pools of polars, BLAS and OpenMP. They read these variables when first imported."""
    before = {name: os.environ.get(name) for name in _POOL_SIZES if n_jobs is not None}
    os.environ.update(dict.fromkeys(before, str(min(thread_count(n_jobs), _cores()))))
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value


def row_blocks(n_rows: int, width: int, n_jobs: int | None, n_cells: int = 1 << 18) -> list[slice]:
    """At least one run of rows: enough to occupy the threads, and by default to fit the cache."""
    most = max(128, min(1 << 16, n_cells // max(1, width)))
    n_blocks = max(1, -(-n_rows // most))
    if (n_worthwhile := min(n_rows, max(n_rows // 1024, n_rows * width >> 17))) > 1:
        n_blocks += -n_blocks % min(thread_count(n_jobs), n_worthwhile)
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


@cache
def _cores() -> int:
    """Within the affinity mask and the container's quota. Asking joblib costs 0.1 s to import."""
    n_cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                return min(n_cores, math.ceil(quota / period))
    return n_cores


def _allotted_cores() -> int:
    """joblib and Dask tell their worker processes their share through OMP_NUM_THREADS."""
    processes = sys.modules.get("multiprocessing.process")
    if processes and processes.parent_process():
        with suppress(KeyError, ValueError):
            return min(_cores(), int(os.environ["OMP_NUM_THREADS"]))
    return _cores()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _cores() - 1), "driftsieve")


@contextmanager
def _counted() -> Iterator[None]:
    newcomers = {threading.get_ident()} - _working
    try:
        _working.update(newcomers)
        yield
    finally:
        _working.difference_update(newcomers)


def _after_fork() -> None:
    """The child has none of the parent's threads."""
    _pool.cache_clear()
    _cores.cache_clear()
    _working.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
