"""svmlight and LIBSVM files: `label index:value ...`. Index 7 is the column `f7`."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftsieve.io.blocks import PACKED_STARTS, Block, Blocks, count
from driftsieve.io.cells import TypeInferrer
from driftsieve.io.combine import stack
from driftsieve.io.names import normalise_name
from driftsieve.io.reading import Reading, Request
from driftsieve.io.source import Source, open_bytes, source_name

LABEL = "label"
_BATCH_CELLS = 32_000_000


class _Entries(NamedTuple):
    labels: pl.Series
    lines: list[int]
    cells: pl.DataFrame  # row, index, value; in the order of the rows


def is_svmlight(head: bytes) -> bool:
    without_pairs = rb"(?:\s++|#[^\n]*+|[+-]?[\d.]++[ \r]*+\n)*+"
    row = rb"[^\s:,;]+(?::[\d.]+)?(?:[ \t]++(?:qid|cost|\d+):[-+.\denaif]+)++[ \t]*+(?:#|\r?\n|\Z)"
    return bool(re.match(without_pairs + row, head, re.IGNORECASE))


def read_svmlight(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """Dense batches, with a column for each index up to the largest, or for those asked for."""
    reading.omits_columns = True
    asked = [re.fullmatch(r"f(\d{1,9})", normalise_name(name)) for name in reading.request.asked]
    wanted = sorted({int(found[1]) for found in asked if found})
    largest = 0
    for entries in _parse(blocks, reading):
        used = _index_range(entries.cells)
        largest = max(largest, used.stop - 1)
        indices = wanted or used
        reading.check_size(len(indices), 0 if wanted else len(entries.lines))
        names = _names_of(indices)
        reading.zero_columns.update(names)
        step = max(1, _BATCH_CELLS // max(len(indices), 1))
        for start in range(0, max(len(entries.lines), 1), step):
            labels = entries.labels.slice(start, step)
            table = _dense(entries.cells, indices, range(start, start + len(labels)))
            frame = pl.DataFrame([labels, *map(pl.Series, names, table)])
            is_last = start + step >= len(entries.lines)
            yield reading.with_marks(frame, entries.lines[start : start + step], is_last)
    for index in wanted:
        if index > largest:
            reading.note(f"no index is as large as {index}, so 'f{index}' is read as zero")


def _names_of(indices: range | list[int]) -> list[str]:
    return [f"f{index}" for index in indices]


def _index_range(cells: pl.DataFrame) -> range:
    used = cells["index"].to_numpy()
    return range(min(int(used.min()), 1), int(used.max()) + 1) if len(used) else range(0)


def _parse(blocks: Blocks, reading: Reading) -> Iterator[_Entries]:
    typer = TypeInferrer(reading)
    typer.declare_text(reading.request.texts([LABEL]))
    for block in blocks:
        rows = _split(block)
        cells = _cells(rows, reading)
        lines = rows["line"].to_list()
        yield _Entries(typer.settle(rows[LABEL], lines), lines, cells)


def _split(block: Block) -> pl.DataFrame:
    """Each row's line number, its label, and its pairs with one space between them."""
    data = b" " + block.data if block.data.startswith(PACKED_STARTS) else block.data
    text = pl.col("text")
    if any(mark in data for mark in b"#\tqc") or count(data, b"  "):
        text = text.str.replace(r"#.*", "").str.replace_all(r"[ \t]+", " ")
        text = text.str.strip_chars().str.replace_all(r" (qid|cost):[^ ]*", "")
    words = text.str.strip_chars().str.splitn(" ", 2).struct.rename_fields([LABEL, "pairs"])
    lines = pl.read_lines(data, name="text").with_row_index("line", block.line)
    return lines.select("line", words).unnest("text").filter(pl.col(LABEL) != "")


def _cells(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """polars reads all the pairs as one CSV text, in which a space ends a line."""
    text = io.BytesIO()
    text.write(b"0:0: ")  # the first line says how many fields there may be
    pairs = rows[["pairs"]].drop_nulls()
    pairs.write_csv(text, include_header=False, line_terminator=" ", quote_style="never")
    cells = pl.read_csv(
        text.getvalue(),
        schema={"index": pl.UInt32, "value": pl.Float64, "surplus": pl.String},
        has_header=False,
        separator=":",
        eol_char=" ",
        quote_char=None,
        ignore_errors=True,
        truncate_ragged_lines=True,
    ).slice(1)
    n_pairs = (rows["pairs"].str.count_matches(" ", literal=True) + 1).fill_null(0)
    owners = np.repeat(np.arange(len(rows), dtype=np.uint32), n_pairs.to_numpy())
    is_bad = cells["index"].is_null() | cells["value"].is_null() | cells["surplus"].is_not_null()
    cells = cells.select(pl.Series("row", owners), "index", "value")
    if is_bad.any():
        words = text.getvalue().decode().split(" ")[1:]
        for place in is_bad.arg_true():
            line = rows["line"][cells["row"][place]]
            reading.malformed(line, f"expected index:value, not {words[place][:40]!r}")
        cells = cells.filter(~is_bad)
    for line in rows.filter(pl.col(LABEL).str.contains(":"))["line"]:
        reading.malformed(line, "the row does not start with a label, or gives it a weight")
    keys = cells["row"].to_numpy().astype(np.uint64) << 32 | cells["index"].to_numpy()
    if not (keys[:-1] < keys[1:]).all():
        for row, index, _ in cells.filter(~pl.Series(keys).is_first_distinct()).iter_rows():
            reading.malformed(rows["line"][row], f"index {index} occurs twice")
    return cells


def _dense(cells: pl.DataFrame, indices: range | list[int], rows: range) -> np.ndarray:
    """[indices, rows]. Flags and counts get the smallest type that holds them."""
    first, last = (cells["row"].search_sorted(row, "left") for row in (rows.start, rows.stop))
    owners, used, values = (column.to_numpy() for column in cells[first:last])
    if isinstance(indices, range):
        places = used - indices.start
    else:
        is_wanted = np.isin(used, indices)
        owners, values = owners[is_wanted], values[is_wanted]
        places = np.searchsorted(indices, used[is_wanted])
    largest = np.abs(values).max(initial=0) if (values == values.round()).all() else np.inf
    whole_types = (t for t in (np.int8, np.int16, np.int32) if largest <= np.iinfo(t).max)
    table = np.zeros((len(indices), len(rows)), next(whole_types, np.float64))
    table[places, owners - rows.start] = values
    return table


def read_sparse(path: Source) -> tuple[Any, pl.Series, list[str]]:
    """The file as a float32 CSR matrix, its labels and its column names, never made dense.

    Only the indices that occur get a column, so hashed features cost nothing.
    """
    from scipy.sparse import csr_matrix

    reading = Reading(source_name(path), Request())
    labels, cells, n_rows = [], [], 0
    with open_bytes(path) as stream:
        for entries in _parse(Blocks(stream, reading), reading):
            labels.append(entries.labels.to_frame())
            cells.append(entries.cells.with_columns(pl.col("row") + n_rows))
            n_rows += len(entries.lines)
    if not n_rows:
        raise reading.error("is empty: it has no rows of data")
    reading.finish()
    rows, indices, values = (column.to_numpy() for column in pl.concat(cells))
    used, places = np.unique(indices, return_inverse=True)
    matrix = csr_matrix((values, (rows, places)), shape=(n_rows, len(used)), dtype=np.float32)
    return matrix, stack(labels)[LABEL], _names_of(used.tolist())
