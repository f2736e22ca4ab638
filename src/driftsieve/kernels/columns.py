"""An array of rows as float32 columns, in one pass."""

import numpy as np

from driftsieve.kernels.jit import index, kernel
from driftsieve.parallel import thread_map

_TILE = 64
_CELLS_PER_TASK = 1 << 20


def to_columns(values: np.ndarray, largest: np.float32, n_jobs: int | None) -> np.ndarray:
    """Float32 [columns, rows] within +-`largest`, without -0.0, from float32 or float64."""
    n_rows, n_columns = values.shape
    columns = np.empty((n_columns, n_rows), np.float32)
    steps = (1, n_rows) if values.flags.f_contiguous else (n_columns, 1)
    cells = values.ravel("F" if values.flags.f_contiguous else "C").view()
    cells.flags.writeable = False  # so that numba compiles for one kind of array, not two
    size = _TILE * max(1, _CELLS_PER_TASK // (_TILE * max(1, n_columns)))
    thread_map(
        lambda start: _to_columns(
            cells, *steps, start, min(start + size, n_rows), largest, columns
        ),
        range(0, n_rows, size),
        n_jobs,
    )
    return columns


@kernel
def _to_columns(
    cells: np.ndarray,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    largest: np.float32,
    columns: np.ndarray,
) -> None:
    tile = stop - start if row_step == 1 else _TILE
    for first in range(start, stop, tile):
        for column in range(len(columns)):
            found = columns[column, first : min(first + tile, stop)]
            for i in range(len(found)):
                cell = np.float32(cells[index((first + i) * row_step + column * column_step)])
                cell = largest if cell > largest else -largest if cell < -largest else cell
                found[i] = cell + np.float32(0)
