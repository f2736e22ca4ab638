"""Scoring a table with boosted trees, beside the very same trees compiled to C by tl2cgen."""

import numpy as np

from benchmarks.inputs.tables import load, split
from benchmarks.speed.detectors import fitted
from benchmarks.timing.row import Work, kept, made, rows, threads
from driftsieve.data.arrays import to_matrix
from driftsieve.kernels.traversal import decode


def detector_and_table(name):
    """Two classes and no text, and all of the rows."""
    train, table = split(name)[0].labelled(), load(name).table()
    options = {"label": "label", "method": "all", "model": "boosted", "use": table.columns}
    return fitted(f"compiled-{name}", train, **options), table


def as_treelite(model, sign):
    """With float32 thresholds and leaves. A number's code is 1 + the count of edges below it."""
    from treelite import model_builder as parts

    bins, n_trees = model.binning, len(model.roots)
    builder = parts.ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=parts.Metadata(len(bins.is_category), "kBinaryClf", False, 1, [1], (1, 1)),
        tree_annotation=parts.TreeAnnotation(n_trees, [0] * n_trees, [0] * n_trees),
        postprocessor=parts.PostProcessorFunc("sigmoid"),
        base_scores=[0.0],
    )
    for tree in np.split(model.nodes, model.roots[1:]):
        builder.start_tree()
        for place, node in enumerate(map(decode, tree.tolist())):
            builder.start_node(place)
            if node.is_split:
                builder.numerical_test(
                    node.feature,
                    float(bins.tables[bins.starts[node.feature] + node.cut - 1]),
                    default_left=bool(bins.missing_codes[node.feature] <= node.cut),
                    opname="<=",
                    left_child_key=node.left,
                    right_child_key=node.left + 1,
                )
            else:
                builder.leaf(sign * float(model.leaves[node.leaf_row, 0]))
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def trees_and_array(name):
    """With only the columns that the trees use."""
    detector, table = detector_and_table(name)
    model, used = detector.model.on_used_features
    return model, np.ascontiguousarray(detector.encoder.encode(table).values[:, used])


def ours(name):
    """From a ready array to scores, as for the peer."""
    model, X = trees_and_array(name)
    return Work(lambda: model.probabilities(to_matrix(X, None), threads()))


def from_frame(name):
    """More work than the peer's: from a data frame, with checks of its cells, to verdicts."""
    detector, table = detector_and_table(name)
    return Work(lambda: detector.score(table))


def by_tl2cgen(name):
    """From a ready array to scores. It is told how often these very rows take each branch, and
    compiling is not timed. Its `quantize` option is slower."""
    import joblib
    import tl2cgen

    detector, table = detector_and_table(name)
    model, X = trees_and_array(name)

    def compile_to(path):
        trees, branches = as_treelite(model, 1 - 2 * detector.benign), path.with_suffix(".json")
        tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(X), branches)
        settings = {"annotate_in": str(branches)}
        tl2cgen.export_lib(trees, "gcc", path, settings, options=["-march=native"])

    library = made(kept() / f"trees-{joblib.hash([model.nodes, model.leaves])}.so", compile_to)
    predictor = tl2cgen.Predictor(library, nthread=threads())

    def predict():
        return predictor.predict(tl2cgen.DMatrix(X)).ravel()

    np.testing.assert_allclose(predict(), detector.score(table)["score"], atol=1e-5)
    return Work(predict)


INPUTS, PEERS = ["floats", "nsl-kdd", "mlran"], {"tl2cgen": by_tl2cgen}
ROWS = [
    *rows("compiled", INPUTS, ours, PEERS, goal=3),
    *rows("compiled-from-frame", INPUTS, from_frame, PEERS, goal=None),
]
