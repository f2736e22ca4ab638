"""A detector as one ONNX file: its encoding and its model, with the threshold as metadata."""

import json
import os
from importlib.util import find_spec
from math import nan

import numpy as np
import polars as pl

from driftsieve import __version__
from driftsieve.data.encoding import SYNONYMS, Encoder, category_keys
from driftsieve.data.metadata import PAST_STEPS
from driftsieve.detector.detector import Detector
from driftsieve.errors import InputError, notes
from driftsieve.io.atomic import atomic_write
from driftsieve.io.cells import MISSING

_OUTPUT = "score"
_OPSET, _ML_OPSET, _IR_VERSION = 17, 3, 8  # old enough for any runtime still in use


def export_onnx(detector: Detector, path: str | os.PathLike[str]) -> None:
    """Write the detector as an ONNX graph, to score rows without Python.

    The graph has an input [n, 1] for each feature, and the output `score`, float64 [n]. An input is
    string or float32, or float64 for a number that float32 would not hold. A missing number is NaN,
    and missing text is the empty string or a word for it, like `NA`. This needs the `onnx` package.

    >>> import onnx
    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500).select("stable_1", "stable_3", "label")
    >>> ds.export_onnx(ds.fit(table, method="all", model="linear"), "detector.onnx")
    >>> [each.name for each in onnx.load("detector.onnx").graph.input]
    ['stable_1', 'stable_3']
    """
    if find_spec("onnx") is None:
        raise InputError("export needs the onnx package: pip install 'driftsieve[onnx]'")
    from onnx import TensorProto, helper

    from driftsieve.detector.onnx_graph import ML, Graph, attack_score

    if detector.newcomers:
        notes.warning(
            "the graph lacks the model for a short past: use it only where %r is %s or more",
            *(PAST_STEPS, detector.newcomer_steps),
        )
    prefix = "_"
    while any(name.startswith(prefix) for name in detector.features):
        prefix += "_"
    graph, inputs, columns = Graph(prefix), [], []
    for name in detector.features:
        vocabulary, offset = (
            detector.encoder.vocabularies.get(name),
            detector.encoder.offsets.get(name),
        )
        if name == _OUTPUT:
            name = f"{prefix}{name}"
            notes.warning(
                "the input for column %r is %r, since the output has its name", _OUTPUT, name
            )
        kind = TensorProto.FLOAT if vocabulary is None else TensorProto.STRING
        kind = kind if offset is None else TensorProto.DOUBLE
        inputs.append(helper.make_tensor_value_info(name, kind, ["n", 1]))
        if offset is not None:
            shifted = graph.add("Sub", name, np.array(offset, np.float64))
            name = graph.add("Cast", shifted, to=TensorProto.FLOAT)
        if vocabulary is not None:
            numbers = _spellings(vocabulary)
            name = graph.add(
                "LabelEncoder",
                name,
                domain=ML,
                keys_strings=list(numbers),
                values_floats=list(numbers.values()),
                default_float=nan,
            )
        columns.append(name)
    rows = graph.add("Concat", *columns, axis=1)
    score = attack_score(graph, detector.model, rows, detector.benign, len(detector.classes))

    nodes = [*graph.nodes, helper.make_node("Identity", [score], [_OUTPUT])]
    outputs = [helper.make_tensor_value_info(_OUTPUT, TensorProto.DOUBLE, ["n"])]
    model = helper.make_model(
        helper.make_graph(nodes, "driftsieve", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid(ML, _ML_OPSET)],
        ir_version=_IR_VERSION,
        producer_name="driftsieve",
        producer_version=__version__,
        doc_string="A row alerts if its score is above the threshold in the metadata.",
    )
    facts = {"threshold": detector.threshold, "false_alarm_rate": detector.false_alarm_rate}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())


def _spellings(vocabulary: list[str]) -> dict[str, float]:
    """Each category's number. ONNX cannot tidy text, so the usual spellings are listed."""
    words = pl.Series([*vocabulary, *MISSING, *SYNONYMS, *SYNONYMS.values()])
    cases = (
        words.str.to_lowercase(),
        words.str.to_uppercase(),
        pl.Series(map(str.capitalize, words)),
    )
    words = pl.concat([words, *cases, category_keys(words, True)]).unique().sort()
    numbers = Encoder([""], {"": vocabulary}).encode(words.to_frame("")).values[:, 0]
    return dict(zip(words, numbers.tolist(), strict=True))
