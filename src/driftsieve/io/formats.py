"""Which reader a file needs, told from its first bytes."""

import io
from collections.abc import Callable, Iterator

import polars as pl

from driftsieve.io import arff, parquet, zeek
from driftsieve.io.blocks import Blocks
from driftsieve.io.delimited import read_delimited
from driftsieve.io.reading import Reading

Frames = Iterator[pl.DataFrame]
Recogniser = Callable[[bytes], bool]

_BINARY_FORMATS: list[tuple[Recogniser, Callable[[io.BufferedReader, Reading], Frames]]] = [
    (parquet.is_parquet, parquet.read_parquet),
]
_TEXT_FORMATS: list[tuple[Recogniser, Callable[[Blocks, Reading], Frames]]] = [
    (zeek.is_zeek, zeek.read_zeek),
    (arff.is_arff, arff.read_arff),
]


def read_frames(stream: io.BufferedReader, reading: Reading) -> Frames:
    """The stream's rows in batches, whatever its format."""
    magic = stream.peek(512)
    for recognises, read_binary in _BINARY_FORMATS:
        if recognises(magic):
            return read_binary(stream, reading)
    blocks = Blocks(stream, reading)
    for block in blocks:
        if not block.data.isspace():
            blocks.hand_back(block)
            readers = (read for recognises, read in _TEXT_FORMATS if recognises(block.data))
            return next(readers, read_delimited)(blocks, reading)
    return iter(())
