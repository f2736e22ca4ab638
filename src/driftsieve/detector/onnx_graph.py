"""Models as ONNX nodes. Each takes float32 [rows, features], as a `Matrix` holds them."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from driftsieve.data.matrix import LARGEST
from driftsieve.errors import InputError
from driftsieve.kernels.traversal import decode
from driftsieve.models.adapted import FITTED_FLOORS, TREE_FLOORS, AdaptedModel
from driftsieve.models.base import Model
from driftsieve.models.binning import Binning
from driftsieve.models.composite import BlendModel, OnColumns, TwoStageModel
from driftsieve.models.design import IS_MISSING, NUMBER, Design
from driftsieve.models.linear import LinearModel
from driftsieve.models.novelty import NoveltyModel
from driftsieve.models.prototypes import RESOLUTION, Embedding, PrototypeModel
from driftsieve.models.trees import TreeModel

ML = "ai.onnx.ml"
_ZERO, _COLUMNS = np.float32(0), np.array([1])
_PROTOTYPES_AT_ONCE = 256  # bounds the memory that a runtime needs for a row


class Graph:
    """Collects nodes. An operand is the name of a tensor, or else a constant."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        output = f"{self._prefix}{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def double(self, tensor: Any) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def columns(self, tensor: str, places: Any) -> str:
        return self.add("Gather", tensor, np.asarray(places, np.int64), axis=1)

    def least(self, tensor: str, k: int) -> str:
        """The `k` lowest values of each row."""
        values = self.add("TopK", tensor, np.array([k]), largest=0)
        self.nodes[-1].output.append(f"{values}places")
        return values

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def attack_score(graph: Graph, model: Model, rows: str, benign: int, n_classes: int) -> str:
    """Float64 [rows]."""
    if isinstance(model, TwoStageModel):  # which attack it is does not matter here
        return attack_score(graph, model.detect, rows, 0, 2)
    if isinstance(model, AdaptedModel):
        return _adapted_score(graph, model, rows, n_classes)
    attacks = graph.columns(_probabilities(graph, model, rows), np.delete(range(n_classes), benign))
    return graph.add("Min", graph.add("ReduceSum", attacks, _COLUMNS, keepdims=0), 1.0)


def _adapted_score(graph: Graph, model: AdaptedModel, rows: str, n_classes: int) -> str:
    add, parts = graph.add, []

    def log_odds(scores: str, floors: tuple[float, float]) -> str:
        return add(
            "Log", add("Div", add("Add", scores, floors[0]), add("Sub", 1 + floors[1], scores))
        )

    def distances(stored: PrototypeModel) -> str:
        return add("Squeeze", prototype_distances(graph, stored, rows), _COLUMNS)

    if model.trust:
        known = np.where(model.fitted_categories, model.fitted_categories, np.nan)
        is_new = add("GreaterOrEqual", rows, known.astype(np.float32))
        as_fitted = add("Where", is_new, np.float32(np.nan), rows)
        scores = attack_score(graph, model.fitted, as_fitted, model.benign, n_classes)
        parts.append(add("Mul", log_odds(scores, FITTED_FLOORS), float(model.trust)))
    if model.trees:
        parts.append(log_odds(attack_score(graph, model.trees, rows, 0, 2), TREE_FLOORS))
    if normal := model.normal:
        excess = add("Log", add("Max", add("Div", distances(normal), float(normal.radius)), 1.0))
        steps = add("Log", add("Add", add("Mul", excess, float(normal.slope)), 1.0))
        parts.append(add("Mul", steps, model.unusual_weight / np.log(2)))
    scores = add("Div", 1.0, add("Add", add("Exp", add("Neg", add("Sum", *parts))), 1.0))
    for verdicts, score in ((model.dismissed, 0.0), (model.confirmed, 1.0)):
        if verdicts:
            is_near = add("LessOrEqual", distances(verdicts.neighbours), float(verdicts.radius))
            scores = add("Where", is_near, score, scores)
    return scores


def _probabilities(graph: Graph, model: Model, rows: str) -> str:
    """Float64 [rows, classes]."""
    match model:
        case TreeModel():
            sums = graph.double(_sum_leaves(graph, model, rows))
            if model.is_boosted:
                return _softmax(graph, sums, model.leaves.shape[1])
            return graph.add("Div", sums, float(len(model.roots)))
        case LinearModel():
            terms = graph.double(_terms(graph, model.design, rows))
            sums = graph.add("Add", graph.add("MatMul", terms, model.weights.T), model.intercepts)
            return _softmax(graph, sums, len(model.weights))
        case NoveltyModel():
            return _softmax(graph, _novelty(graph, model, rows), 1)
        case PrototypeModel():
            ratios = graph.add("Div", prototype_distances(graph, model, rows), float(model.radius))
            return _softmax(
                graph, graph.add("Mul", graph.add("Log", ratios), float(model.slope)), 1
            )
        case OnColumns():
            return _probabilities(graph, model.model, graph.columns(rows, model.columns))
        case TwoStageModel():
            sides, kinds = (
                _probabilities(graph, each, rows) for each in (model.detect, model.name)
            )
            attacks = graph.add("Mul", kinds, graph.columns(sides, [1]))
            before, after = (
                graph.add("Slice", attacks, [start], [stop], _COLUMNS)
                for start, stop in ((0, model.benign), (model.benign, 2**31))
            )
            return graph.add("Concat", before, graph.columns(sides, [0]), after, axis=1)
        case BlendModel():
            parts = []
            for member, weight, floor in zip(
                model.models, model.weights, model.floors, strict=True
            ):
                floored = graph.add("Add", _probabilities(graph, member, rows), floor)
                parts.append(graph.add("Mul", graph.add("Log", floored), weight))
            return graph.add("Softmax", graph.add("Sum", *parts), axis=1)
    raise InputError(
        f"a model of kind {model.kind or 'scikit-learn'!r} cannot be exported to ONNX; fit with "
        "--model forest, linear or boosted, and a method that only selects columns"
    )


def _softmax(graph: Graph, margins: str, n_outputs: int) -> str:
    if n_outputs == 1:
        margins = graph.add("Mul", margins, [0.0, 1.0])
    return graph.add("Softmax", margins, axis=1)


def _novelty(graph: Graph, model: NoveltyModel, rows: str) -> str:
    """Log-odds [rows, 1]. The squares are expanded, so that products take the place of loops."""
    add, terms = graph.add, graph.double(_terms(graph, model.design, rows))
    centres, precisions = model.centres.astype(float), model.precisions.astype(float)
    squares = add("MatMul", add("Mul", terms, terms), precisions.T)
    distances = add("Add", squares, add("MatMul", terms, -2 * (precisions * centres).T))
    distances = add("Add", distances, (precisions * centres**2).sum(axis=1) + model.offsets)
    excess = add("Max", add("Div", add("ReduceMin", distances, axes=[1]), float(model.radius)), 1.0)
    return add("Mul", add("Log", excess), float(model.slope))


def prototype_distances(graph: Graph, model: PrototypeModel, rows: str) -> str:
    """Float64 [rows, 1]."""
    add, points = graph.add, graph.double(_points(graph, model.embedding, rows))
    nearest = []
    for first in range(0, model.prototypes.shape[1], _PROTOTYPES_AT_ONCE):
        own = slice(first, first + _PROTOTYPES_AT_ONCE)
        prototypes = model.prototypes[:, own]
        lengths = (prototypes.astype(float) ** 2).sum(axis=0)
        squares = add("Gemm", points, graph.double(prototypes), lengths, alpha=-2.0)
        nearest.append(graph.least(squares, min(model.k, len(lengths))))
    squares = graph.least(add("Concat", *nearest, axis=1), model.k)
    squares = add("Add", squares, add("ReduceSumSquare", points, axes=[1]))
    distances = add("Sqrt", add("Add", add("Max", squares, 0.0), RESOLUTION**2))
    return add("ReduceMean", distances, axes=[1])


def _points(graph: Graph, embedding: Embedding, rows: str) -> str:
    """The interpolation of ranks is a sum of ramps, one from each knot to the next."""
    add, terms = graph.add, _terms(graph, embedding.design, rows)
    if not len(embedding.ranked):
        return terms
    values = graph.columns(rows, embedding.design.features[embedding.ranked, None])
    values = graph.double(add("Where", add("IsNaN", values), -LARGEST, values))
    knots = embedding.knots.astype(float)
    widths = np.diff(knots)
    slopes = np.diff(embedding.ranks.astype(float)) / np.where(widths > 0, widths, 1)
    climbed = add("Min", add("Max", add("Sub", values, knots[:, :-1]), 0.0), widths)
    ranks = add("ReduceSum", add("Mul", climbed, slopes), np.array([2]), keepdims=0)
    places = np.full(embedding.n_terms, len(embedding.ranked))  # of the column of zeros
    places[embedding.ranked] = range(len(embedding.ranked))
    ranks = add("Pad", add("Cast", ranks, to=TensorProto.FLOAT), np.array([0, 0, 0, 1]))
    return add("Add", terms, graph.columns(ranks, places))


def _terms(graph: Graph, design: Design, rows: str) -> str:
    add, values = graph.add, graph.columns(rows, design.features)
    is_missing = add("IsNaN", values)
    numbers = add("Min", add("Max", values, design.lows), design.highs)
    if design.is_log:  # ONNX has no log1p, so small values need the precision
        size = add("Log", add("Add", graph.double(add("Abs", numbers)), 1.0))
        numbers = add("Mul", add("Sign", numbers), add("Cast", size, to=TensorProto.FLOAT))
    numbers = add("Div", add("Sub", numbers, design.centres), design.scales)
    numbers = add("Where", is_missing, design.fills, numbers)
    meanings = add("Where", is_missing, np.float32(IS_MISSING), add("Max", values, _ZERO))
    is_meant = add("Equal", meanings, design.meanings.astype(np.float32))
    indicators = add("Cast", is_meant, to=TensorProto.FLOAT)
    return add("Where", design.meanings == NUMBER, numbers, indicators)


def _sum_leaves(graph: Graph, model: TreeModel, rows: str) -> str:
    limits, nodes = _limits(model.binning), model.nodes
    trees = np.repeat(np.arange(len(model.roots)), np.diff(model.roots, append=len(nodes)))
    places = np.arange(len(nodes)) - model.roots[trees]
    node = decode(nodes)
    ends = np.flatnonzero(~node.is_split)
    leaves = model.leaves[node.leaf_row[ends]]
    is_stored = leaves != 0
    is_stored[:, 0] |= ~is_stored.any(axis=1)  # a leaf needs a weight, if only of zero
    leaf, output = np.nonzero(is_stored)
    return graph.add(
        "TreeEnsembleRegressor",
        _comparable(graph, model.binning, limits, rows),
        domain=ML,
        n_targets=leaves.shape[1],
        nodes_treeids=trees.tolist(),
        nodes_nodeids=places.tolist(),
        nodes_modes=[b"BRANCH_LEQ" if each else b"LEAF" for each in node.is_split],
        nodes_featureids=node.feature.tolist(),
        nodes_values=limits[node.feature, node.cut].tolist(),
        nodes_truenodeids=np.where(node.is_split, node.left, 0).tolist(),
        nodes_falsenodeids=np.where(node.is_split, node.left + 1, 0).tolist(),
        target_treeids=trees[ends[leaf]].tolist(),
        target_nodeids=places[ends[leaf]].tolist(),
        target_ids=output.tolist(),
        target_weights=leaves[leaf, output].tolist(),
    )


def _limits(binning: Binning) -> np.ndarray:
    """Float32 [features, codes]: the largest value of each code; for a category, the code."""
    limits = np.full((len(binning.is_category), 256), 2 * LARGEST)
    limits[:, 0] = -2 * LARGEST
    for feature, edges in enumerate(np.split(binning.tables, binning.starts[1:-1])):
        if binning.is_category[feature]:
            limits[feature] = np.arange(256)
        else:
            limits[feature, 1 : 1 + len(edges)] = edges
    return limits


def _comparable(graph: Graph, binning: Binning, limits: np.ndarray, rows: str) -> str:
    """The rows as values that trees can compare: a value is at most a code's limit exactly when its
    own code is at most that code.
    """
    add, is_category = graph.add, binning.is_category
    is_missing = add("IsNaN", rows)
    values = add("Clip", add("Where", is_missing, _ZERO, rows), -LARGEST, LARGEST)
    if is_category.any():
        categories = add("Cast", add("Where", is_category, values, _ZERO), to=TensorProto.INT64)
        places = add("Add", categories, binning.starts[:-1] * is_category)
        values = add("Where", is_category, add("Gather", binning.tables, places), values)
    return add("Where", is_missing, limits[np.arange(len(limits)), binning.missing_codes], values)
