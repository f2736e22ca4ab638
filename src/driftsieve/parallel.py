"""Threads. Kernels release the GIL, so a plain pool uses every core and survives a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None or -1 is every core this process may use, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from joblib import cpu_count  # honours affinity and container limits

    return max(1, cpu_count() + 1 + (n_jobs or -1))


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """`work` applied to each item, in the items' order whatever the thread count."""
    items = list(items)
    n_threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def row_blocks(n_rows: int, width: int, n_jobs: int | None) -> list[slice]:
    """At least one run of rows: enough to occupy the threads, each of bounded memory."""
    most = max(256, min(1 << 16, (1 << 22) // max(1, width)))
    n_blocks = max(1, -(-n_rows // most))
    if n_rows > 2048:
        n_blocks += -n_blocks % min(thread_count(n_jobs), n_rows // 1024)
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread for as long as any thread is inside.

    Its own threads would compete with ours, and would make sums depend on the core count.
    """

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limits = _blas_libraries("scipy.linalg" in sys.modules).limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limits.restore_original_limits()


@cache
def _blas_libraries(with_scipy: bool) -> Any:
    """Finding them takes milliseconds, so it is repeated only once scipy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()
