"""numpy's .npz files: a matrix of features, and arrays with a value for each of its rows."""

import io
import re
import zipfile
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.errors import InputError, listing
from driftsieve.io.cells import TypeInferrer
from driftsieve.io.names import distinct_names
from driftsieve.io.nested import simple
from driftsieve.io.reading import Reading
from driftsieve.io.source import DAMAGE, check_expansion, read_document
from driftsieve.memory import require_memory

_BATCH_CELLS = 16_000_000
_NAMES = ("feature_names", "columns", "features", "names")
_LABEL = re.compile(r"y(_?(train|test|val|valid))?", re.IGNORECASE)
_SPARSE = {"format", "shape", "data"}  # among the arrays of scipy's `save_npz`
_UNSOUND = (*DAMAGE, ValueError, TypeError, LookupError, RuntimeError, MemoryError, TokenError)


def is_npz(head: bytes) -> bool:
    """By the name of the zip's first member."""
    name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    return head.startswith(b"PK\x03\x04") and name.endswith(b".npy")


def read_npz(file: io.BufferedReader, reading: Reading) -> Iterator[pl.DataFrame]:
    try:
        arrays = _load(io.BytesIO(read_document(file, reading.name)), reading)
    except InputError:
        raise
    except _UNSOUND as error:
        if "allow_pickle" in str(error):
            raise reading.error(
                "holds Python objects, which only pickle can load, and that may run code; save "
                "numbers, and text with astype(str)"
            ) from error
        raise reading.error(f"damaged .npz file: {error}") from error
    matrix, header, others = _parts(arrays, reading)
    n_rows, width = matrix.shape
    names = distinct_names([*header, *others])
    columns = dict(zip(names[width:], others.values(), strict=True))
    wanted = set(reading.request.wanted(names))
    places = [place for place, name in enumerate(names[:width]) if name in wanted]
    step = max(1, _BATCH_CELLS // len(names))
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        block = matrix[rows][:, places]
        cells = np.ascontiguousarray(
            (block if isinstance(block, np.ndarray) else block.toarray()).T
        )
        parts = [*zip((names[place] for place in places), cells, strict=True)]
        parts += [(name, values[rows]) for name, values in columns.items() if name in wanted]
        frame = pl.DataFrame([simple(pl.Series(name, values)) for name, values in parts])
        if texts := reading.request.texts(frame.columns):
            frame = frame.with_columns(frame[name].cast(pl.String) for name in texts)
        yield frame.with_columns(TypeInferrer(reading).cleaned(frame.select(cs.string())))


def _load(file: io.BytesIO, reading: Reading) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
        check_expansion(reading.name, n_bytes, len(file.getvalue()))
        require_memory(n_bytes, f"reading {reading.name}")
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(
                archive.open(name), allow_pickle=False
            )
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    if arrays.keys() >= _SPARSE:
        from scipy.sparse import csr_array, load_npz

        file.seek(0)
        reading.check_size(max(1, int(arrays["shape"][1])), int(arrays["shape"][0]))
        matrix = load_npz(file)
        if hasattr(matrix, "check_format"):  # scipy's loops would trust the indices
            matrix.check_format(full_check=True)
        matrix = csr_array(matrix)
        matrix.data = _plain(matrix.data, "data", reading)
        return {"X": matrix}
    plain: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        fields = {field: array[field] for field in array.dtype.names or ()} or {name: array}
        plain |= {key: _plain(values, key, reading) for key, values in fields.items()}
    return plain


def _plain(array: np.ndarray, name: str, reading: Reading) -> np.ndarray:
    """In a type that polars takes. Whole numbers get the smallest one that holds them."""
    kind = array.dtype.kind
    if kind not in "biufSUM" or not array.itemsize:
        raise reading.error(f"the array {name!r} is of type {array.dtype}, not numbers or text")
    if kind in "iu" and array.size:
        ends = int(array.min()), int(array.max())
        for smaller in (np.int8, np.int16, np.int32):
            if np.iinfo(smaller).min <= ends[0] and ends[1] <= np.iinfo(smaller).max:
                return array.astype(smaller)
    if kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    if kind == "S":
        return np.strings.decode(array, errors="replace")
    return array.astype("M8[us]" if kind == "M" else array.dtype.newbyteorder("="), copy=False)


def _parts(
    arrays: dict[str, Any], reading: Reading
) -> tuple[Any, list[str], dict[str, np.ndarray]]:
    """The matrix, the names of its columns, and the other columns."""
    matrices = [name for name, each in arrays.items() if each.ndim == 2 and each.shape[1] > 1]
    matrices = matrices or [name for name in arrays if name in "Xx" and arrays[name].ndim == 2]
    if len(matrices) > 1:
        raise reading.error(
            f"holds the matrices {listing(matrices)}; save each table in a file of its own"
        )
    if deep := [name for name, each in arrays.items() if each.ndim > 2 and not matrices]:
        raise reading.error(f"the array {deep[0]!r} has more dimensions than rows and columns")
    if matrices:
        matrix = arrays.pop(matrices[0])
    elif len(lengths := {len(each) for each in arrays.values() if each.ndim}) == 1:
        matrix = np.empty((lengths.pop(), 0))
    else:
        raise reading.error("holds neither a matrix nor arrays of one length")
    n_rows, width = matrix.shape
    reading.check_size(width + len(arrays))
    header = [f"x{place}" for place in range(width)]
    for name in _NAMES:
        if name in arrays and arrays[name].shape == (width,) and arrays[name].dtype.kind == "U":
            header = arrays.pop(name).tolist()
            break
    others: dict[str, np.ndarray] = {}
    for name, values in arrays.items():
        is_label = bool(_LABEL.fullmatch(name)) and "label" not in (*arrays, *others, *header)
        if values.shape in ((n_rows,), (n_rows, 1)):
            others["label" if is_label else name] = values.reshape(n_rows)
        elif is_label:
            raise reading.error(f"{name!r} has {values.size:,} values for {n_rows:,} rows")
        else:
            reading.note(f"left out the array {name!r}, which has not one value per row")
    if not (width or others):
        raise reading.error("holds no column")
    return matrix, header, others
