"""Reading an estimator's input in a fresh interpreter, where a fork has stalled polars."""

import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from driftsieve.data.arrays import to_dataset, to_matrix
from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder
from driftsieve.data.matrix import Matrix
from driftsieve.parallel import polars_is_stalled

Result = TypeVar("Result")

_HELPER = """
import sys
from multiprocessing.connection import Connection
parent = Connection(int(sys.argv[1]))
sys.path[:] = parent.recv()
function, arguments = parent.recv()
try:
    parent.send((function(*arguments), None))
except Exception as error:
    parent.send((None, error))
"""


def fork_safe_dataset(
    X: Any, y: Any, time: Any, groups: Any, benign: Any, n_jobs: int | None
) -> tuple[Dataset, Encoder | None]:
    """`to_dataset`. Arrays of numbers never reach polars' threads, and so need no detour."""
    if time is None and groups is None and _is_numbers(X) and _is_numbers(y):
        return to_dataset(X, y, benign=benign, n_jobs=n_jobs)
    return _outside_fork(to_dataset, X, y, time, groups, benign, n_jobs)


def fork_safe_matrix(
    X: Any, encoder: Encoder | None, n_jobs: int | None, columns: np.ndarray
) -> Matrix:
    """`to_matrix`, likewise."""
    if encoder is None and not hasattr(X, "columns"):
        return to_matrix(X, None, n_jobs, columns)
    return _outside_fork(to_matrix, X, encoder, n_jobs, columns)


def _outside_fork(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, in a fresh interpreter if this one's polars is stalled."""
    if not polars_is_stalled():
        return function(*arguments)
    from multiprocessing import Pipe  # its Process would not do: a pool's worker may start none

    ours, theirs = Pipe()
    command = [sys.executable, "-c", _HELPER, str(theirs.fileno())]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        ours.send(sys.path)
        ours.send((function, arguments))
        result, error = ours.recv()
    if error is not None:
        raise error
    return result


def _is_numbers(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
