"""A model's verdict on one row, by calls of kernels that are set up once."""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial, singledispatchmethod

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels import single
from driftsieve.kernels.jit import bind
from driftsieve.models.base import Model
from driftsieve.models.binning import Binning
from driftsieve.models.composite import BlendModel, OnColumns, TwoStageModel
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.models.novelty import NoveltyModel
from driftsieve.models.trees import TreeModel


def row_assessor(
    model: Model, row: Matrix, n_classes: int, benign: int, threshold: float
) -> Callable[[], tuple[float, int]]:
    """As `model.assess` on what `row` holds at the time: its score, and its likeliest attack or
    else `benign`. For one thread at a time."""
    if isinstance(model, TwoStageModel):
        detect, name = RowModel(model.detect, row, 2), RowModel(model.name, row, n_classes - 1)

        def in_stages() -> tuple[float, int]:
            score = detect.probabilities()[1]
            return score, _likeliest(name.probabilities(), benign) if score > threshold else benign

        return in_stages
    whole = RowModel(model, row, n_classes)

    def assess() -> tuple[float, int]:
        attacks = whole.probabilities()
        del attacks[benign]
        score = min(sum(attacks), 1.0)
        return score, _likeliest(attacks, benign) if score > threshold else benign

    def assess_as_matrix() -> tuple[float, int]:
        scores, attacks = model.assess(Matrix(row.values, row.n_categories), benign, threshold)
        return scores.item(), attacks.item() if len(attacks) else benign

    return assess if type(model).assess is Model.assess else assess_as_matrix


def _likeliest(attacks: list[float], benign: int) -> int:
    place = attacks.index(max(attacks))
    return place + (place >= benign)


class RowModel:
    """A list of calls, each of which fills an array that a later one reads."""

    def __init__(self, model: Model, row: Matrix, n_classes: int) -> None:
        self._calls: list[Callable[[], object]] = []
        self._codes: dict[tuple[object, ...], np.ndarray] = {}
        self._chances = np.empty(n_classes)
        self._add(model, row, self._chances)

    def probabilities(self) -> list[float]:
        """The model's, but for rounding."""
        for call in self._calls:
            call()
        return self._chances.tolist()

    def _call(self, kernel: object, *arguments: object) -> None:
        self._calls.append(bind(kernel, *arguments))

    @singledispatchmethod
    def _add(self, model: Model, row: Matrix, chances: np.ndarray) -> None:
        """Add the calls that fill `chances`. The default model's parts have their own, below."""

        def predict() -> None:
            chances[:] = model.probabilities(Matrix(row.values, row.n_categories))[0]

        self._calls.append(predict)

    @_add.register
    def _trees(self, model: TreeModel, row: Matrix, chances: np.ndarray) -> None:
        codes, scratch = self._encode(model.binning, row), np.empty((3, len(model.roots)), np.int64)
        trees = model.roots, *model.looped_nodes, model.leaves, model.is_boosted
        self._call(single.predict_trees, codes, *trees, scratch, chances)

    @_add.register
    def _linear(self, model: LinearModel, row: Matrix, chances: np.ndarray) -> None:
        terms = self._terms(model.design, row)
        self._call(single.predict_linear, terms, model.weights, model.intercepts, chances)

    @_add.register
    def _novelty(self, model: NoveltyModel, row: Matrix, chances: np.ndarray) -> None:
        terms, scratch = self._terms(model.design, row), np.empty_like(model.offsets)
        clusters = model.centres.T.copy(), model.precisions.T.copy(), model.offsets
        scale = float(model.radius), float(model.slope)
        self._call(single.predict_novelty, terms, *clusters, *scale, scratch, chances)

    @_add.register
    def _blend(self, model: BlendModel, row: Matrix, chances: np.ndarray) -> None:
        members = np.empty((len(model.models), len(chances)))
        for member, own in zip(model.models, members, strict=True):
            self._add(member, row, own)
        self._call(single.predict_blend, members, model.weights, model.floors, chances)

    @_add.register
    def _on_columns(self, model: OnColumns, row: Matrix, chances: np.ndarray) -> None:
        part = Matrix(row.values.take(model.columns, axis=1), row.n_categories[model.columns])
        self._calls.append(partial(row.values.take, model.columns, 1, part.values))
        self._add(model.model, part, chances)

    def _encode(self, binning: Binning, row: Matrix) -> np.ndarray:
        """Members that have learned from the same rows share their codes."""
        tables = astuple(binning)
        if (
            key := (row.values.ctypes.data, *(each.tobytes() for each in tables))
        ) not in self._codes:
            self._codes[key] = np.empty(row.n_features, np.uint8)
            self._call(single.encode_row, row.values[0], *tables, self._codes[key])
        return self._codes[key]

    def _terms(self, design: Design, row: Matrix) -> np.ndarray:
        numbers = np.array([design.lows, design.highs, design.centres, design.scales, design.fills])
        arrays, terms = (design.features, design.meanings, numbers), np.empty_like(design.lows)
        self._call(single.make_row_terms, row.values[0], *arrays, design.is_log, terms)
        return terms
