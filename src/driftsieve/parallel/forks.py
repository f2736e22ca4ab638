"""A forked child inherits polars' pool without its threads, and would wait for them for ever."""

import os
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from driftsieve.errors import InputError

_IMPORTED_IN = os.getpid()
_LOOKS, _PAUSE = 100, 0.01  # a new thread takes a moment to name itself


def polars_is_stalled() -> bool:
    """Whether this process was forked from one that had used polars."""
    return _is_forked() and not _has_polars_threads(os.getpid())


def require_polars() -> None:
    if polars_is_stalled():
        raise InputError(
            "tables cannot be read in this process: it was forked from one that had used polars, "
            "which would hang. Start processes with multiprocessing.get_context('spawn')"
        )


def _is_forked() -> bool:
    """A worker may have been the first to import this module."""
    processes = sys.modules.get("multiprocessing")
    start = processes and processes.parent_process() and processes.get_start_method(allow_none=True)
    return start == "fork" or os.getpid() != _IMPORTED_IN


@cache
def _has_polars_threads(pid: int) -> bool:
    """Only Linux can show them."""
    import polars as pl

    pl.thread_pool_size()  # starts the pool, unless the parent had
    first = os.environ.get("POLARS_THREAD_NAME", "polars") + "-0"
    for _ in range(_LOOKS):
        for name in Path(f"/proc/{pid}/task").glob("*/comm"):
            with suppress(OSError):  # that thread has ended
                if name.read_bytes().strip() == os.fsencode(first)[:15]:
                    return True
        time.sleep(_PAUSE)
    return False
