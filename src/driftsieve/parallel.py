"""Threads. Kernels release the GIL, so one plain pool uses every core and survives a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager, suppress
from functools import cache
from numbers import Integral
from typing import Any, Generic, TypeVar

from driftsieve.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL_SIZES = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_BRING_POOLS = ("scipy.linalg", "sklearn", "xgboost")  # of their own, beside numpy's
_IMPORTED_IN = os.getpid()
_PATIENCE_SECONDS = 10


class _Share(threading.local):
    threads = sys.maxsize  # the most that the work in this thread may use


_share = _Share()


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

    The caller works too, joined by those of the pool's threads that are free, so calls may nest or
    come from several threads. After an error or Ctrl-C no further item is started.
    """
    items = list(items)
    n_threads = thread_count(n_jobs) if len(items) > 1 else 1
    team = min(n_threads, len(items))
    if team <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    waiting = list(enumerate(items))[::-1]

    def take_turns() -> None:
        with thread_share(n_threads // team):
            while True:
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
        helpers.extend(_pool().submit(take_turns) for _ in range(min(team, _cores()) - 1))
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
        with _libraries("openmp").limit(limits=n_threads):
            yield
    finally:
        _share.threads = before


@contextmanager
def library_threads(n_jobs: int | None) -> Iterator[None]:
    """Size the pools of polars, BLAS and OpenMP. They read these variables when first imported."""
    before = {name: os.environ.get(name) for name in _POOL_SIZES if n_jobs is not None}
    for name in before:
        os.environ[name] = str(min(thread_count(n_jobs), os.cpu_count() or 1))
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value


def row_blocks(n_rows: int, width: int, n_jobs: int | None, n_cells: int = 1 << 18) -> list[slice]:
    """Split rows into at least one slice: enough for the threads, and small enough for the
    cache.
    """
    most = max(128, min(1 << 16, n_cells // max(1, width)))
    n_blocks = max(1, -(-n_rows // most))
    if (n_worthwhile := min(n_rows, max(n_rows // 1024, n_rows * width >> 17))) > 1:
        n_blocks += -n_blocks % min(thread_count(n_jobs), n_worthwhile)
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


class lazy_property(Generic[Result]):
    """Computed on first use. Before Python 3.12, `functools.cached_property` does that under one
    lock for all instances, which stalls the other threads and can be inherited locked by a fork."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread for as long as any thread is inside.

    Its own threads would compete with ours, and would make sums depend on the core count.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limits = _libraries("blas").limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limits.restore_original_limits()


serial_blas = _SerialBlas()


def require_polars() -> None:
    """Refuse to use polars in a forked child, which has its pool but not its threads and would
    hang.
    """
    is_child = os.getpid() != _IMPORTED_IN or _is_worker()
    if is_child and not _polars_answers(os.getpid()):
        raise InputError(
            "tables cannot be read in this process: it was forked from one that had used polars, "
            "which would hang. Start processes with multiprocessing.get_context('spawn')"
        )


@cache
def _polars_answers(pid: int) -> bool:
    import polars as pl

    query = threading.Thread(target=lambda: pl.Series([2, 1]).sort(), daemon=True)
    query.start()
    query.join(_PATIENCE_SECONDS)
    return not query.is_alive()


def _is_worker() -> bool:
    processes = sys.modules.get("multiprocessing.process")
    return bool(processes and processes.parent_process())


@cache
def _cores() -> int:
    """Within the affinity mask and the container's quota."""
    from joblib import cpu_count

    return cpu_count()


def _allotted_cores() -> int:
    """joblib and Dask tell their worker processes their share through OMP_NUM_THREADS."""
    if _is_worker():
        with suppress(KeyError, ValueError):
            return min(_cores(), int(os.environ["OMP_NUM_THREADS"]))
    return _cores()


def _libraries(kind: str) -> Any:
    """The loaded libraries with thread pools. The search is slow, so it is cached until more
    load.
    """
    return _find_libraries(kind, *(name in sys.modules for name in _BRING_POOLS))


@cache
def _find_libraries(kind: str, *are_loaded: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=kind)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _cores() - 1), "driftsieve")


def _after_fork() -> None:
    """The child has none of the parent's threads."""
    _pool.cache_clear()
    _cores.cache_clear()
    serial_blas.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
