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
from driftsieve.detector.pipeline import ScoringPipeline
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

    pipelines: list[ScoringPipeline] = [*filter(None, (detector, detector.newcomers))]
    kinds = dict.fromkeys((name for each in pipelines for name in each.features), TensorProto.FLOAT)
    for each in pipelines:
        kinds |= dict.fromkeys(each.encoder.offsets, TensorProto.DOUBLE)
        kinds |= dict.fromkeys(each.encoder.vocabularies, TensorProto.STRING)
    kinds |= {PAST_STEPS: TensorProto.FLOAT} if detector.newcomers else {}
    prefix = "_"
    while any(name.startswith(prefix) for name in kinds):
        prefix += "_"
    graph, names = Graph(prefix), {name: name for name in kinds}
    if _OUTPUT in names:
        names[_OUTPUT] = prefix + _OUTPUT
        notes.warning(
            "the input for column %r is %r, since the output has its name", _OUTPUT, names[_OUTPUT]
        )
    inputs = [helper.make_tensor_value_info(names[n], kind, ["n", 1]) for n, kind in kinds.items()]

    def encoded(encoder: Encoder, feature: str) -> str:
        if feature in encoder.vocabularies:
            numbers = _spellings(encoder.vocabularies[feature])
            keys = {"keys_strings": list(numbers), "values_floats": list(numbers.values())}
            return graph.add("LabelEncoder", names[feature], domain=ML, default_float=nan, **keys)
        if kinds[feature] == TensorProto.FLOAT:
            return names[feature]
        offset = np.array(encoder.offsets.get(feature, 0), np.float64)
        return graph.add("Cast", graph.add("Sub", names[feature], offset), to=TensorProto.FLOAT)

    def scores(of: ScoringPipeline) -> str:
        rows = graph.add("Concat", *(encoded(of.encoder, name) for name in of.features), axis=1)
        return attack_score(graph, of.model, rows, of.benign, len(of.classes))

    score = scores(detector)
    if detector.newcomers:
        add, own = graph.add, scores(detector.newcomers)
        attack = add("Mul", own, detector.newcomer_odds(detector.false_alarm_rate))
        scaled = add("Div", attack, add("Add", attack, add("Sub", 1.0, own)))
        is_short = add("Less", PAST_STEPS, np.float32(detector.newcomer_steps))
        score = add("Where", add("Squeeze", is_short, np.array([1])), scaled, score)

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
