"""The rows on which compared methods are trained and tested."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.intervals import Resampling
from driftsieve.data.batches import parsed_batches
from driftsieve.data.dataset import Dataset
from driftsieve.data.labels import UNLABELLED, class_key
from driftsieve.data.matrix import Matrix
from driftsieve.data.roles import group_numbers
from driftsieve.data.splits import Fold, make_folds
from driftsieve.detector.stream import TimeParser
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import find_column
from driftsieve.io.reading import Request
from driftsieve.io.times import TIME
from driftsieve.workflows.options import TableOptions
from driftsieve.workflows.prepare import Prepared

_FEWEST_ATTACKS = 10  # in a fold


@dataclass(frozen=True)
class OuterFolds:
    data: Dataset
    repeats: list[list[Fold]]
    is_reshuffled: bool  # whether each repeat has folds of its own
    description: str
    times: pl.Series | None = None  # of all rows; a row of a test table may have none

    @property
    def resampling(self) -> Resampling:
        folds = self.repeats[0]
        tested = np.concatenate([fold.test for fold in folds])
        overlap = len(tested) / sum(len(fold.train) for fold in folds)
        reuse = len(tested) / len(np.unique(tested))
        return Resampling(
            self.is_reshuffled, overlap * (len(folds) > 1), reuse, self.times is not None
        )

    @property
    def seen_share(self) -> float:
        """The share of test rows whose features equal those of a training row."""
        copies = self.data.copies
        seen = [np.isin(copies[test], copies[train]) for train, test in self.repeats[0]]
        return float(np.concatenate(seen).mean())


def cross_validation(data: Dataset, folds: Any, seeds: list[int]) -> OuterFolds:
    """`folds` is a count, a scikit-learn splitter, or (train, test) pairs."""
    first, is_count = make_folds(data, folds, seeds[0]), isinstance(folds, int | np.integer)
    if is_count and data.time is None:
        repeats = [first, *(make_folds(data, folds, seed) for seed in seeds[1:])]
        apart = "" if data.groups is None else " that keep groups apart"
        return OuterFolds(data, repeats, True, f"{folds} stratified folds{apart}")
    kind = f"{'past-to-future' if is_count else 'given'} fold{'s' * (len(first) > 1)}"
    times = None if data.time is None else pl.Series(data.time).cast(TIME)
    return OuterFolds(data, [first] * len(seeds), False, f"{len(first)} {kind}", times)


def at_true_shares(outer: OuterFolds, plain_rows: np.ndarray) -> OuterFolds:
    """Of a sample with rare classes whole, test only the part that favours no class, unless that
    leaves too few attacks to measure."""
    is_plain = np.isin(np.arange(outer.data.n_rows), plain_rows)
    if is_plain.all():
        return outer
    repeats = [
        [Fold(train, test[is_plain[test]]) for train, test in each] for each in outer.repeats
    ]
    if min(outer.data.is_attack[fold.test].sum() for fold in repeats[0]) < _FEWEST_ATTACKS:
        return replace(outer, description=f"{outer.description}, of a sample rich in attacks")
    return replace(outer, repeats=repeats)


def against_test(
    prepared: Prepared, test: Any, options: TableOptions, n_repeats: int
) -> OuterFolds:
    """One fold: the prepared rows, and `test` encoded as they were."""
    data, all_times = prepared.data, None
    rule = prepared.labels.with_classes(list(data.classes), data.benign)
    try:
        matrix, table = _read_test(prepared, test, options)
        labels = rule.read(table["label"])
        if doubt := rule.doubt([*data.classes, *labels.classes]):
            raise InputError(f"the label column {doubt}")
        if not labels.classes:
            raise InputError("no row is labelled and can be scored")
        is_labelled = labels.codes != UNLABELLED
        table = table.filter(is_labelled)
        if data.time is not None and "time" in table.columns:
            clock = TimeParser(options.date_order, prepared.encoder.date_order)
            times = clock.read(table["time"]).dt.epoch("us")
            clock.finish()
            all_times = pl.concat([pl.Series(data.time), times]).cast(TIME)
            if n_early := int((times <= data.time.max()).sum()):
                notes.warning("%s test rows do not follow all training rows", f"{n_early:,}")
    except InputError as error:
        raise InputError(f"in the test data: {error}") from error

    classes = {class_key(name): name for name in data.classes}
    names = list(labels.classes)
    if labels.benign is not None:
        names[labels.benign] = data.classes[data.benign]
    for name in names:
        classes.setdefault(class_key(name), name)
    if new := list(classes.values())[data.n_classes :]:
        notes.warning("classes that only the test rows have count as attacks: %s", listing(new))
    places = np.array([list(classes).index(class_key(name)) for name in names], np.int32)
    groups = group_numbers(table.get_column("group", default=pl.arange(table.height, eager=True)))
    both = replace(
        data,
        matrix=_stack([data.matrix, matrix.take_rows(np.flatnonzero(is_labelled))]),
        y=np.r_[data.y, places[labels.codes[is_labelled]]],
        classes=np.array(list(classes.values()), dtype=object),
        time=None if data.time is None else np.pad(data.time, (0, table.height)),  # never read
        groups=None if data.groups is None else np.r_[data.groups, groups],
    )
    fold = Fold(np.arange(data.n_rows), np.arange(data.n_rows, both.n_rows))
    return OuterFolds(both, [[fold]] * n_repeats, False, f"{table.height:,} test rows", all_times)


def _read_test(prepared: Prepared, test: Any, options: TableOptions) -> tuple[Matrix, pl.DataFrame]:
    """The features, as sparse as the training rows, and the columns of roles, named by role."""
    parts, tables = [prepared.data.matrix.take_rows(slice(0))], []
    roles = {role: name for role, name in asdict(prepared.roles).items() if name}
    names = list(roles.values())
    request = Request([roles["label"]], names, verbatim=names, **options.reading)
    encoder = prepared.encoder.with_gaps_of(prepared.data.matrix)
    for batch in parsed_batches(encoder, test, request):
        part = batch.matrix.take_rows(np.flatnonzero(batch.is_sound))
        parts.append(_stack([parts[0], part]))
        found = {role: find_column(name, batch.rows.columns) for role, name in roles.items()}
        table = pl.DataFrame({role: batch.rows[name] for role, name in found.items() if name})
        tables.append(table.filter(batch.is_sound))
    return _stack(parts), pl.concat(tables, how="diagonal_relaxed")


def _stack(parts: list[Matrix]) -> Matrix:
    """Their rows in turn, sparse if the first is."""
    if parts[0].is_sparse:
        from scipy import sparse

        return Matrix.of_numbers(sparse.vstack([sparse.csc_array(part.values) for part in parts]))
    values = np.asfortranarray(np.vstack([part.values for part in parts]))
    return Matrix(values, parts[0].n_categories)
