"""Preparing rows once for several learners, such as the members of a blend."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.rows import DistinctRows, merge_rows
from driftsieve.models.binning import Binning
from driftsieve.models.design import Design

Prepare = TypeVar("Prepare", bound=Callable[..., Any])


@dataclass(frozen=True)
class SharedRows(Dataset):
    """Keeps what one learner has prepared for the next. Any change of the rows starts afresh."""

    prepared: dict[Any, Any] = field(init=False, default_factory=dict)
    locks: dict[Any, threading.Lock] = field(init=False, default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> "SharedRows":
        if isinstance(data, cls):
            return data
        return cls(**{each.name: getattr(data, each.name) for each in fields(Dataset)})


def shared(prepare: Prepare) -> Prepare:
    """Run `prepare(data, ...)` once for `SharedRows`. Only `data` may decide its result."""

    @wraps(prepare)
    def prepare_once(data: Dataset, *others: Any) -> Any:
        if not isinstance(data, SharedRows):
            return prepare(data, *others)
        with data.locks.setdefault(prepare, threading.Lock()):
            if prepare not in data.prepared:
                data.prepared[prepare] = prepare(data, *others)
        return data.prepared[prepare]

    return cast(Prepare, prepare_once)


@shared
def binned(data: Dataset, n_jobs: int | None) -> tuple[Binning, np.ndarray, DistinctRows]:
    """The binning, the codes [features, rows], and the rows that differ in codes or class."""
    binning, codes = Binning.fit(data.matrix, data.y, data.n_classes, n_jobs)
    return binning, codes, merge_rows(codes, np.arange(len(codes)), 0, data.n_rows, data.y)


@shared
def design_of(data: Dataset) -> Design:
    return Design.fit(data.matrix)
