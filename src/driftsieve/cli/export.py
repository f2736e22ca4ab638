"""`driftsieve export`."""

from typing import Annotated

from typer import Option

from driftsieve.cli.console import say, say_json
from driftsieve.cli.options import AsJson, ModelFile, shared_options


@shared_options({})
def export(
    model_file: ModelFile,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The .onnx file.")],
    as_json: AsJson = False,
) -> None:
    """Write a detector as an ONNX graph."""
    from driftsieve.detector.detector import load
    from driftsieve.detector.onnx_export import export_onnx

    detector = load(model_file)
    export_onnx(detector, output)
    if as_json:
        say_json({"output": output, "features": detector.features, "threshold": detector.threshold})
    else:
        say(f"Saved {output}. A row alerts if its score is above {detector.threshold!r}.")
