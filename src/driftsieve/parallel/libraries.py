"""The thread pools of BLAS and OpenMP."""

import os
import sys
import threading
from contextlib import AbstractContextManager, ContextDecorator, nullcontext
from functools import cache
from typing import Any


def openmp_limit(n_threads: int) -> AbstractContextManager[Any]:
    """For the loops that this thread starts."""
    return _libraries("openmp").limit(limits=n_threads) if _loaded() else nullcontext()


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


def _loaded() -> tuple[str, ...]:
    """The imported packages that bring a thread pool of their own, beside numpy's."""
    return tuple(name for name in ("scipy.linalg", "sklearn", "xgboost") if name in sys.modules)


def _libraries(kind: str) -> Any:
    return _find_libraries(kind, _loaded())


@cache
def _find_libraries(kind: str, loaded: tuple[str, ...]) -> Any:
    """This takes milliseconds, so it is repeated only when more packages have been loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=kind)


def _before_fork() -> None:
    """GNU OpenMP would wait for ever, in the child, for the threads it has kept. So end them."""
    for library in _libraries("openmp").lib_controllers if _loaded() else ():
        if library.prefix == "libgomp" and hasattr(library.dynlib, "omp_pause_resource_all"):
            library.dynlib.omp_pause_resource_all(1)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=serial_blas.forget)
