"""svmlight and LIBSVM files: `label index:value ...`. Index 7 is the column `f7`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from driftsieve.io.names import fold
from driftsieve.io.reading import Reading
from driftsieve.io.text.blocks import Block, Blocks
from driftsieve.io.text.cells import Typer

LABEL = "label"
_BATCH_CELLS = 32_000_000


class _Entries(NamedTuple):
    labels: pl.Series
    lines: list[int]
    cells: pl.DataFrame  # row, index, value; in the order of the rows


def is_svmlight(head: bytes) -> bool:
    without_pairs = rb"(?:\s++|#[^\n]*+|[+-]?[\d.]++[ \r]*+\n)*+"
    row = rb"[^\s:,;]+(?:[ \t]++(?:qid|\d+):[-+.\deE]+)++[ \t]*+(?:#|\r?\n|\Z)"
    return bool(re.match(without_pairs + row, head))


def read_svmlight(blocks: Blocks, reading: Reading) -> Iterator[pl.DataFrame]:
    """Dense batches, with a column for each index up to the largest, or for those asked for."""
    reading.omits_columns = True
    asked = [re.fullmatch(r"f(\d{1,9})", fold(name)) for name in reading.request.asked]
    wanted = sorted({int(found[1]) for found in asked if found})
    largest = 0
    for entries in parse(blocks, reading):
        used = _index_range(entries.cells)
        largest = max(largest, used.stop - 1)
        indices = wanted or used
        reading.check_size(len(indices), 0 if wanted else len(entries.lines))
        reading.zero_columns.update(names_of(indices))
        step = max(1, _BATCH_CELLS // max(len(indices), 1))
        for start in range(0, max(len(entries.lines), 1), step):
            labels = entries.labels.slice(start, step)
            frame = pl.DataFrame([labels, *_dense(entries.cells, indices, start, len(labels))])
            is_last = start + step >= len(entries.lines)
            yield reading.with_marks(frame, entries.lines[start : start + step], is_last)
    for index in wanted:
        if index > largest:
            reading.note(f"no index is as large as {index}, so 'f{index}' is read as zero")


def names_of(indices: range | list[int]) -> list[str]:
    return [f"f{index}" for index in indices]


def _index_range(cells: pl.DataFrame) -> range:
    low, high = cells.select(low=pl.min("index"), high=pl.max("index")).row(0)
    return range(0) if high is None else range(min(low, 1), high + 1)


def parse(blocks: Blocks, reading: Reading) -> Iterator[_Entries]:
    typer = Typer(reading)
    typer.declare_text(reading.request.texts([LABEL]))
    for block in blocks:
        rows = _split(block)
        cells = _cells(rows, reading)
        lines = rows["line"].to_list()
        yield _Entries(typer.settle(rows[LABEL], lines), lines, cells)


def _split(block: Block) -> pl.DataFrame:
    """Each row's line number, label and list of pairs."""
    text = pl.col("text").str.replace(r"#.*", "").str.replace_all("\t", " ", literal=True)
    words = text.str.strip_chars().str.split(" ")
    return (
        pl.DataFrame({"text": block.data.decode().split("\n")})
        .with_row_index("line", block.line)
        .select("line", words.list.first().alias(LABEL), pairs=words.list.slice(1))
        .filter(pl.col(LABEL) != "")
    )


def _cells(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    pair = pl.col("pairs")
    parts = pair.str.splitn(":", 2).struct
    cells = (
        rows.select("pairs")
        .with_row_index("row")
        .explode("pairs")
        .filter(pair != "", ~pair.str.starts_with("qid:"))
        .with_columns(
            index=parts[0].cast(pl.UInt32, strict=False),
            value=parts[1].cast(pl.Float64, strict=False),
        )
    )
    is_bad = pl.col("index").is_null() | pl.col("value").is_null()
    for row, text in cells.filter(is_bad).select("row", "pairs").iter_rows():
        reading.malformed(rows["line"][row], f"expected index:value, not {text[:40]!r}")
    for line in rows.filter(pl.col(LABEL).str.contains(":"))["line"]:
        reading.malformed(line, "the row does not start with a label")
    cells = cells.filter(~is_bad).drop("pairs")
    keys = cells["row"].cast(pl.UInt64) * 2**32 + cells["index"]
    if keys.n_unique() < len(keys):
        for row, index, _ in cells.filter(~keys.is_first_distinct()).iter_rows():
            reading.malformed(rows["line"][row], f"index {index} occurs twice")
    return cells


def _dense(
    cells: pl.DataFrame, indices: range | list[int], start: int, n_rows: int
) -> list[pl.Series]:
    import numpy as np

    cells = cells.filter(
        pl.col("row").is_between(start, start + n_rows - 1), pl.col("index").is_in(list(indices))
    )
    rows, used, values = (column.to_numpy() for column in cells)
    are_flags = np.isin(values, (0, 1)).all()
    table = np.zeros((len(indices), n_rows), np.int8 if are_flags else np.float64)
    table[np.searchsorted(indices, used), rows - start] = values
    return [pl.Series(name, column) for name, column in zip(names_of(indices), table, strict=True)]
