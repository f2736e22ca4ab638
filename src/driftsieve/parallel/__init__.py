"""Using every core, beside other libraries' threads and in forked processes."""

from driftsieve.parallel.forks import polars_is_stalled, require_polars
from driftsieve.parallel.lazy import lazy_property
from driftsieve.parallel.libraries import serial_blas
from driftsieve.parallel.threads import (
    library_threads,
    row_blocks,
    thread_count,
    thread_map,
    thread_share,
)

__all__ = [
    "lazy_property",
    "library_threads",
    "polars_is_stalled",
    "require_polars",
    "row_blocks",
    "serial_blas",
    "thread_count",
    "thread_map",
    "thread_share",
]
