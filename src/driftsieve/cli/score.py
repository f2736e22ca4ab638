"""`driftsieve score`."""

from typing import Annotated, Any

from typer import Option

from driftsieve.cli.options import READING, Data, FalseAlarmRate, Jobs, ModelFile, shared_options


@shared_options(READING)
def score(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .jsonl or .parquet file."),
    ] = None,
    false_alarm_rate: FalseAlarmRate = None,
    jobs: Jobs = None,
    **reading: Any,
) -> None:
    """Give a verdict on each row."""
    from driftsieve.detector.detector import load
    from driftsieve.io.table import read_batches
    from driftsieve.io.write import write_table

    detector = load(model)
    text_columns = list(detector.encoder.vocabularies)
    batches = read_batches(data, columns=detector.features, text_columns=text_columns, **reading)
    write_table(
        (detector.score(batch, false_alarm_rate=false_alarm_rate, jobs=jobs) for batch in batches),
        output,
    )
