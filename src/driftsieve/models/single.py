"""A model's probabilities for one row, without the set-up that pays only for many."""

import math
from collections.abc import Callable
from functools import singledispatch

import numpy as np

from driftsieve.data.matrix import Matrix
from driftsieve.kernels.distances import nearest_centre
from driftsieve.kernels.linear import make_terms, weighted_sums
from driftsieve.kernels.single import sum_row_leaves
from driftsieve.models.base import Model
from driftsieve.models.composite import BlendModel, OnColumns, TwoStageModel
from driftsieve.models.design import Design
from driftsieve.models.linear import LinearModel
from driftsieve.models.novelty import NoveltyModel
from driftsieve.models.trees import TreeModel

RowModel = Callable[[np.ndarray], list[float]]  # from float32 [features, 1]


def row_assessor(
    model: Model, n_categories: np.ndarray, benign: int, threshold: float
) -> Callable[[np.ndarray], tuple[float, int]]:
    """As `model.assess`: a row's score, and its likeliest attack or else `benign`."""
    if isinstance(model, TwoStageModel):
        detect, name = row_model(model.detect, n_categories), row_model(model.name, n_categories)

        def in_stages(row: np.ndarray) -> tuple[float, int]:
            score = detect(row)[1]
            return score, _likeliest(name(row), benign) if score > threshold else benign

        return in_stages
    predict = row_model(model, n_categories)

    def assess(row: np.ndarray) -> tuple[float, int]:
        attacks = predict(row)
        del attacks[benign]
        score = min(sum(attacks), 1.0)
        return score, _likeliest(attacks, benign) if score > threshold else benign

    def assess_as_matrix(row: np.ndarray) -> tuple[float, int]:
        scores, attacks = model.assess(Matrix(row.T, n_categories), benign, threshold)
        return scores.item(), attacks.item() if len(attacks) else benign

    return assess if type(model).assess is Model.assess else assess_as_matrix


def _likeliest(attacks: list[float], benign: int) -> int:
    place = attacks.index(max(attacks))
    return place + (place >= benign)


@singledispatch
def row_model(model: Model, n_categories: np.ndarray) -> RowModel:
    """`model.probabilities`, but for rounding. The default model's parts have short cuts."""
    return lambda row: model.probabilities(Matrix(row.T, n_categories))[0].tolist()


@row_model.register
def _trees(model: TreeModel, n_categories: np.ndarray) -> RowModel:
    bins, n_trees, n_outputs = model.binning, len(model.roots), model.leaves.shape[1]
    tables = bins.is_category, bins.starts, bins.tables, bins.missing_codes
    arrays = (*tables, model.roots, model.nodes, model.leaves)
    n_scratch = len(n_categories) + 2 * n_trees + 1

    spare: list[tuple[np.ndarray, np.ndarray]] = []  # scratch space that no thread is using

    def predict(row: np.ndarray) -> list[float]:
        try:
            space = spare.pop()
        except IndexError:
            space = np.empty(n_scratch, np.int64), np.empty(n_outputs, np.float32)
        sum_row_leaves(row, *arrays, *space)
        totals = space[1].tolist()
        spare.append(space)
        return _softmax(totals) if model.is_boosted else [total / n_trees for total in totals]

    return predict


@row_model.register
def _linear(model: LinearModel, n_categories: np.ndarray) -> RowModel:
    terms, weights, intercepts = _terms(model.design), model.weights, model.intercepts
    return lambda row: _softmax(weighted_sums(terms(row), weights, intercepts).ravel().tolist())


@row_model.register
def _novelty(model: NoveltyModel, n_categories: np.ndarray) -> RowModel:
    terms, clusters = _terms(model.design), (model.centres, model.precisions, model.offsets)

    def predict(row: np.ndarray) -> list[float]:
        excess = nearest_centre(terms(row), *clusters).item() / model.radius
        return _logistic(model.slope * math.log(excess)) if excess > 1 else [0.5, 0.5]

    return predict


@row_model.register
def _blend(model: BlendModel, n_categories: np.ndarray) -> RowModel:
    members = [row_model(member, n_categories) for member in model.models]
    parts = list(zip(members, model.weights.tolist(), model.floors.tolist(), strict=True))
    n_classes = len(members[0](np.zeros((len(n_categories), 1), np.float32)))

    def predict(row: np.ndarray) -> list[float]:
        margins = [0.0] * n_classes
        for member, weight, floor in parts:
            for label, chance in enumerate(member(row)):
                margins[label] += weight * math.log(chance + floor)
        return _softmax(margins)

    def predict_two(row: np.ndarray) -> list[float]:
        margin = 0.0
        for member, weight, floor in parts:
            first, second = member(row)
            margin += weight * math.log((second + floor) / (first + floor))
        return _logistic(margin)

    return predict_two if n_classes == 2 else predict


@row_model.register
def _on_columns(model: OnColumns, n_categories: np.ndarray) -> RowModel:
    inner = row_model(model.model, n_categories[model.columns])
    return lambda row: inner(row.take(model.columns, axis=0))


def _terms(design: Design) -> Callable[[np.ndarray], np.ndarray]:
    numbers = design.lows, design.highs, design.centres, design.scales, design.fills
    arrays, shape = (design.features, design.meanings, numbers), (len(design.features), 1)

    def make(row: np.ndarray) -> np.ndarray:
        make_terms(row, *arrays, design.is_log, terms := np.empty(shape, np.float32))
        return terms

    return make


def _logistic(margin: float) -> list[float]:
    odds = math.exp(-abs(margin))
    less, more = odds / (1 + odds), 1 / (1 + odds)
    return [less, more] if margin > 0 else [more, less]


def _softmax(margins: list[float]) -> list[float]:
    if len(margins) == 1:
        return _logistic(margins[0])
    top = max(margins)
    powers = [math.exp(margin - top) for margin in margins]
    total = sum(powers)
    return [power / total for power in powers]
