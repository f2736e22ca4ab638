"""Which files of a folder are for this model, and which of them is the oldest."""

import math
from contextlib import suppress

from driftsieve.detector.detector import Detector
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.policy.triage import time_column
from driftsieve.detector.stream import ScoringStream, TimeParser
from driftsieve.errors import InputError
from driftsieve.io.folders import kind_of_log, own_log
from driftsieve.io.layouts import layouts
from driftsieve.io.names import find_column
from driftsieve.io.reading import Request
from driftsieve.live.chunks import Chunk

_ZEEKS_OWN_OUTPUT = ("stdout.", "stderr.")


def is_wanted(first: Chunk, detector: Detector, stream: ScoringStream) -> bool:
    """Whether the model should read this file. A sensor writes many kinds of log to one folder."""
    if first.path.name.startswith(_ZEEKS_OWN_OUTPUT) and not first.is_named:
        return False
    if detector.steps and (logs := stream.request(first.path).logs):
        return own_log(first.path, first.start) in (None, *logs)
    if first.is_named:
        return True
    if detector.steps:
        with suppress(InputError):
            return bool(stream.files([first.path]))
        return False
    kind = kind_of_log(first.path, first.start)
    if kind in (None, "eve"):
        return True
    conn = layouts()["zeek"].header
    own = [name for name in detector.features if name not in conn]
    return (
        2 * sum(name.encode() in first.start for name in own) > len(own) if own else kind == "conn"
    )


def first_time(first: Chunk, detector: Detector, options: ScoringOptions) -> float:
    """When a log begins: the latest time among its first rows, since long flows have early times.

    A file without times comes last, since it may need the header of an earlier one.
    """
    with suppress(InputError):  # reading it will say why
        for table in first.tables(Request()) if first.text else ():
            fitted = find_column(options.time or detector.roles.time or "", table.columns)
            if column := fitted or time_column(table.columns):
                times = TimeParser(options.date_order, detector.encoder.date_order).read(
                    table[column]
                )
                return float(times.to_physical().max() or math.inf)  # type: ignore[arg-type]
    return math.inf
