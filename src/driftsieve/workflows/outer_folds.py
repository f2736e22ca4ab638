"""The rows on which compared methods are trained and tested."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftsieve.data.arrays import group_numbers, time_numbers
from driftsieve.data.dataset import Dataset
from driftsieve.data.frames import to_table
from driftsieve.data.labels import UNLABELLED, class_key, read_labels
from driftsieve.data.matrix import Matrix
from driftsieve.data.splits import Fold, make_folds
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import find_column, require_column
from driftsieve.workflows.options import TableOptions
from driftsieve.workflows.prepare import Prepared


@dataclass(frozen=True)
class OuterFolds:
    data: Dataset
    repeats: list[list[Fold]]
    redealt: bool  # whether each repeat has folds of its own
    description: str

    @property
    def seen_share(self) -> float:
        """Of test rows, those with the very features of a training row."""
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
    return OuterFolds(data, [first] * len(seeds), False, f"{len(first)} {kind}")


def against_test(
    prepared: Prepared, test: Any, options: TableOptions, n_repeats: int
) -> OuterFolds:
    """One fold: the prepared rows, and `test` encoded as they were."""
    data, encoder, roles = prepared.data, prepared.encoder, prepared.roles
    table = to_table(
        test,
        text_columns=list(encoder.vocabularies),
        date_order=options.date_order,
        decimal=options.decimal,
    )
    try:
        labels = read_labels(table[require_column(roles.label, table.columns)])
        if not labels.classes:
            raise InputError("no row is labelled")
        is_labelled = labels.codes != UNLABELLED
        values = np.vstack([data.matrix.values, encoder.encode(table).values[is_labelled]])
        table = table.filter(is_labelled)
        if data.time is not None and (column := find_column(str(roles.time), table.columns)):
            times = time_numbers(table[column], options.date_order)
            if n_early := int((times <= data.time.max()).sum()):
                notes.warning(
                    "%s test rows are no later than the last training row", f"{n_early:,}"
                )
    except InputError as error:
        raise InputError(f"in the test data: {error}") from error

    classes = {class_key(name): name for name in data.classes}
    for name in labels.classes:
        classes.setdefault(class_key(name), name)
    if new := list(classes.values())[data.n_classes :]:
        notes.warning("classes that only the test rows have count as attacks: %s", listing(new))
    places = np.array([list(classes).index(class_key(name)) for name in labels.classes], np.int32)
    groups = np.arange(table.height, dtype=np.int32)
    if roles.group and (column := find_column(roles.group, table.columns)):
        groups = group_numbers(table[column])
    both = replace(
        data,
        matrix=Matrix(np.asfortranarray(values), data.matrix.n_categories),
        y=np.r_[data.y, places[labels.codes[is_labelled]]],
        classes=np.array(list(classes.values()), dtype=object),
        time=None if data.time is None else np.pad(data.time, (0, table.height)),  # never read
        groups=None if data.groups is None else np.r_[data.groups, groups],
    )
    fold = Fold(np.arange(data.n_rows), np.arange(data.n_rows, both.n_rows))
    return OuterFolds(both, [[fold]] * n_repeats, False, f"{table.height:,} test rows")
