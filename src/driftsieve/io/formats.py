"""Which reader a file needs, told from its first bytes."""

import io
import re
from collections.abc import Iterator

import polars as pl

from driftsieve.io import arff, jsonl, npz, parquet, svmlight, xlsx, zeek
from driftsieve.io.blocks import Blocks
from driftsieve.io.delimited import read_delimited
from driftsieve.io.reading import Reading

# Text that is none of these is read as CSV or one of its relatives.
_LINE_FORMATS = {
    zeek.is_zeek: zeek.read_zeek,
    arff.is_arff: arff.read_arff,
    jsonl.is_json_lines: jsonl.read_json_lines,
    svmlight.is_svmlight: svmlight.read_svmlight,
}
_REFUSALS = {
    rb"\x28\xb5\x2f\xfd": "is compressed with zstd; pipe it in: zstdcat FILE | driftsieve ... -",
    rb"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file; save it as .xlsx or .csv",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n": "is a packet capture; run Zeek on it first",
    rb"(?s).{257}ustar": "is a tar archive; unpack it and name the folder",
    rb"(?i)\s*<(!doctype|html|\?xml)": "is a web page or XML, not a table",
    rb"Date (first seen|flow start)  ": "is nfdump's text for people; use nfdump -o csv",
    rb" +StartTime  ": "is Argus's text for people; use ra -n -u -c ,",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data; run git lfs pull",
    rb"(?!\xff\xfe|\xfe\xff)[^\0]{0,200}\0": (
        "is not UTF-8 text, nor any other known format; if text, save it as UTF-8"
    ),
}


def read_frames(stream: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    """The stream's rows in batches, whatever its format."""
    magic = stream.peek(512)
    if parquet.is_parquet(magic):
        return parquet.read_parquet(stream, reading)
    if npz.is_npz(magic):
        return npz.read_npz(stream, reading)
    if xlsx.is_xlsx(magic):
        return xlsx.read_xlsx(stream, reading)
    for pattern, reason in _REFUSALS.items():
        if re.match(pattern, magic):
            raise reading.error(reason)
    blocks = Blocks(stream, reading)
    if jsonl.is_json_array(blocks.head):
        return jsonl.read_json_array(blocks, reading)
    for block in blocks:
        if not block.data.isspace():
            blocks.hand_back(block)
            readers = (read for recognises, read in _LINE_FORMATS.items() if recognises(block.data))
            return next(readers, read_delimited)(blocks, reading)
    return iter(())
