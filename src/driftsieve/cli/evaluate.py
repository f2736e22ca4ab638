"""`driftsieve evaluate`."""

from driftsieve.cli.console import say_json
from driftsieve.cli.figures import say_figures
from driftsieve.cli.options import AsJson, Data, ModelFile


def evaluate(model: ModelFile, data: Data, as_json: AsJson = False) -> None:
    """Measure a detector on labelled rows."""
    from driftsieve.analysis.evaluation import evaluate
    from driftsieve.detector.detector import load

    evaluation = evaluate(load(model), data)
    if as_json:
        say_json(evaluation.figures() | {"per_class": evaluation.per_class()})
    else:
        say_figures({"": evaluation.figures()})
