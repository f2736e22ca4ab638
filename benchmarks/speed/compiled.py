"""Scoring a table with boosted trees, beside the very same trees compiled to C by tl2cgen."""

import numpy as np

import driftsieve as ds
from benchmarks.inputs.tables import split
from benchmarks.timing.row import Work, kept, made, rows, threads
from driftsieve.kernels.traversal import decode

N_ROWS = 100_000


def fitted(name):
    """Attack against benign, on numbers. The test rows are topped up with training rows."""
    train, test = split(name)
    X = np.vstack([test.X, train.X])[:N_ROWS]
    return ds.BoostedClassifier().fit(train.X, train.y > 0), X


def as_treelite(model):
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
                builder.leaf(float(model.leaves[node.leaf_row, 0]))
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def ours(name):
    classifier, X = fitted(name)
    return Work(lambda: classifier.predict_proba(X))


def by_tl2cgen(name, quantize):
    """It is told how often these very rows take each branch. Compiling is not timed."""
    import joblib
    import tl2cgen

    classifier, X = fitted(name)
    model = classifier.model_

    def compile_to(path):
        trees, branches = as_treelite(model), path.with_suffix(".json")
        tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(X), branches)
        settings = {"annotate_in": str(branches), "quantize": quantize}
        tl2cgen.export_lib(trees, "gcc", path, settings, options=["-march=native"])

    library = made(kept() / f"trees-{joblib.hash(model.nodes)}-{quantize}.so", compile_to)
    predictor = tl2cgen.Predictor(library, nthread=threads())

    def predict():
        return predictor.predict(tl2cgen.DMatrix(X)).ravel()

    np.testing.assert_allclose(predict(), classifier.predict_proba(X)[:, 1], atol=1e-5)
    return Work(predict)


PEERS = {
    "tl2cgen": lambda name: by_tl2cgen(name, quantize=0),
    "tl2cgen, quantized": lambda name: by_tl2cgen(name, quantize=1),
}
ROWS = [
    *rows(
        "compiled", ["floats", "imbalanced", "nsl-kdd", "unsw-nb15", "mlran"], ours, PEERS, goal=3
    )
]
