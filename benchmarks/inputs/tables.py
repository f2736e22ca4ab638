"""A synthetic or public table as arrays, a frame or a file. Its last quarter is for testing."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from benchmarks.inputs.public import arrays
from benchmarks.inputs.shapes import SHAPES, TEXT_COLUMNS
from benchmarks.timing.row import kept, made, remembered

PUBLIC = ["nsl-kdd", "unsw-nb15", "mlran"]


@dataclass
class Rows:
    X: np.ndarray  # categories as integer codes, which peers get for nothing
    y: np.ndarray  # 0 is benign
    n_text: int  # the first columns

    def __getitem__(self, rows):
        return replace(self, X=self.X[rows], y=self.y[rows])

    def table(self):
        table = pl.from_numpy(self.X, [f"x{i}" for i in range(self.X.shape[1])], orient="row")
        text = table.columns[: self.n_text]
        return table.with_columns(
            pl.format("v{}", pl.col(name).cast(int)).alias(name) for name in text
        )

    def labelled(self):
        names = pl.Series(["benign", *(f"attack{k}" for k in range(1, self.y.max() + 1))])
        return self.table().with_columns(label=names.gather(self.y))

    def features(self):
        """As driftsieve gets them: with categories as text."""
        return self.table() if self.n_text else self.X

    def macro_f1(self, predicted):
        """By counting, since scikit-learn's checks would add milliseconds to a peer's time."""
        size = max(self.y.max(), predicted.max()) + 1
        hits, actual, called = (
            np.bincount(each, minlength=size)
            for each in (self.y[self.y == predicted], self.y, predicted)
        )
        is_seen = actual + called > 0
        return np.mean(2 * hits[is_seen] / (actual + called)[is_seen])


def load(name):
    return Rows(*remembered(_arrays, name), TEXT_COLUMNS.get(name, 0))


def _arrays(name):
    X, y = SHAPES[name]() if name in SHAPES else arrays(name)
    return np.ascontiguousarray(X, np.float32), y


def split(name):
    rows = load(name)
    cut = len(rows.y) * 3 // 4
    return rows[:cut], rows[cut:]


def as_file(name, part="train", ending="parquet"):
    """`part` is "train", "test" or "ten"."""

    def write(path):
        train, test = split(name)
        table = {"train": train, "test": test, "ten": test[:10]}[part].labelled()
        getattr(table, f"write_{ending}")(path)

    return made(kept() / f"{name}-{part}.{ending}", write)


def as_arff(name):
    def write(path):
        table, lines = split(name)[0].labelled(), ["@relation rows"]
        for column in table:
            is_number = column.dtype.is_numeric() and column.n_unique() > 2
            values = ",".join(column.unique().cast(pl.String))
            kind = "numeric" if is_number else f"{{{values}}}"  # flags spare WEKA a sort
            lines.append(f"@attribute {column.name} {kind}")
        path.write_text("\n".join([*lines, "@data", table.write_csv(include_header=False)]))

    return made(kept() / f"{name}.arff", write)


def random_masks(n_masks, n_features, size):
    order = np.random.default_rng(0).random((n_masks, n_features)).argsort(axis=1)
    return order < size
