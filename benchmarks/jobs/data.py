"""A shape as arrays, a table or a file, made once per run. Its last quarter is for testing."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from shapes import TEXT_COLUMNS, make_shape
from sklearn.metrics import f1_score


@dataclass
class Rows:
    X: np.ndarray  # categories as integer codes, which peers get for nothing
    y: np.ndarray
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
        names = pl.Series(["benign", *(f"attack {k}" for k in range(1, self.y.max() + 1))])
        return self.table().with_columns(label=names.gather(self.y))

    def features(self):
        """As driftsieve gets them: with categories as text."""
        return self.table() if self.n_text else self.X

    def quality(self, predicted):
        return f1_score(self.y, predicted, average="macro")


def made(path, write):
    """`path`, which `write` makes if it is not there."""
    if not path.exists():
        draft = path.with_name(f"draft-{path.name}")
        write(draft)
        draft.rename(path)
    return path


def load(shape, options):
    path = made(options.folder / f"{shape}.npz", lambda path: np.savez(path, *make_shape(shape)))
    return Rows(*np.load(path).values(), TEXT_COLUMNS.get(shape, 0))


def split(shape, options):
    rows = load(shape, options)
    cut = len(rows.y) * 3 // 4
    return rows[:cut], rows[cut:]


def as_file(shape, options, part, ending="parquet"):
    """`part` is "train", "test" or "ten"."""

    def write(path):
        train, test = split(shape, options)
        table = {"train": train, "test": test, "ten": test[:10]}[part].labelled()
        getattr(table, f"write_{ending}")(path)

    return made(options.folder / f"{shape}-{part}.{ending}", write)


def as_arff(shape, options):
    def write(path):
        table = (
            split(shape, options)[0].labelled().with_columns(pl.col("label").str.replace(" ", ""))
        )
        lines = ["@relation synthetic"]
        for column in table:
            kind = "numeric" if column.dtype.is_numeric() else f"{{{','.join(column.unique())}}}"
            lines.append(f"@attribute {column.name} {kind}")
        path.write_text("\n".join([*lines, "@data", table.write_csv(include_header=False)]))

    return made(options.folder / f"{shape}.arff", write)
