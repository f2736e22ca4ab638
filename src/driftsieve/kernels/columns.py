"""An array of rows as float32 columns, in one pass."""

import numpy as np

from driftsieve.kernels.jit import index, kernel
from driftsieve.parallel import thread_map

_TILE, _WIDE_TILE = 64, 8  # rows at a time; the processor follows only so many long rows
_CELLS_PER_TASK = 1 << 20


def to_columns(
    values: np.ndarray, rows: range, columns: np.ndarray, largest: np.float32, n_jobs: int | None
) -> np.ndarray:
    """Float32 [columns, rows] within +-`largest` and without -0.0, from contiguous `values`."""
    found = np.empty((len(columns), len(rows)), np.float32)
    row_step, column_step = (1, len(values)) if values.flags.f_contiguous else (values.shape[1], 1)
    cells = values.ravel("K").view()
    cells.flags.writeable = False  # so that numba compiles for one kind of array, not two
    offsets = rows.start * row_step + columns * column_step
    size = _TILE * max(1, _CELLS_PER_TASK // (_TILE * max(1, len(columns))))
    thread_map(
        lambda start: _to_columns(
            cells, offsets, row_step, start, min(start + size, len(rows)), largest, found
        ),
        range(0, len(rows), size),
        n_jobs,
    )
    return found


@kernel
def _to_columns(
    cells: np.ndarray,
    offsets: np.ndarray,
    row_step: int,
    start: int,
    stop: int,
    largest: np.float32,
    columns: np.ndarray,
) -> None:
    tile = stop - start if row_step == 1 else _TILE if row_step < 2048 else _WIDE_TILE
    for first in range(start, stop, tile):
        for column in range(len(columns)):
            found = columns[column, first : min(first + tile, stop)]
            at = offsets[column] + first * row_step
            for i in range(len(found)):
                cell = np.float32(cells[index(at + i * row_step)])
                cell = largest if cell > largest else -largest if cell < -largest else cell
                found[i] = cell + np.float32(0)
