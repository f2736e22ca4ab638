"""A wide svmlight file as a sparse matrix."""

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from driftsieve.io.combine import stack
from driftsieve.io.formats.svmlight import LABEL, names_of, parse
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source, open_bytes, source_name
from driftsieve.io.text.blocks import Blocks


def read_sparse(path: Source) -> tuple[csr_matrix, pl.Series, list[str]]:
    """The file as a float32 CSR matrix, its labels and its column names, never made dense.

    Only the indices that occur get a column, so hashed features cost nothing.
    """
    reading = Reading(source_name(path), Request())
    labels, cells, n_rows = [], [], 0
    with open_bytes(path) as stream:
        for entries in parse(Blocks(stream, reading), reading):
            labels.append(entries.labels.to_frame())
            cells.append(entries.cells.with_columns(pl.col("row") + n_rows))
            n_rows += len(entries.lines)
    if not n_rows:
        raise reading.error("is empty: it has no rows of data")
    reading.finish()
    rows, indices, values = (column.to_numpy() for column in pl.concat(cells))
    used, places = np.unique(indices, return_inverse=True)
    matrix = csr_matrix((values, (rows, places)), shape=(n_rows, len(used)), dtype=np.float32)
    return matrix, stack(labels)[LABEL], names_of(used.tolist())
