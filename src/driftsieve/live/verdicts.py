"""The incidents in a state folder, and analysts' verdicts on them as labelled rows."""

from typing import Any

import polars as pl

from driftsieve.data.control import ControlTable
from driftsieve.data.labels import LabelRule
from driftsieve.detector.policy.incidents import MOST_CLOSED, Incident
from driftsieve.detector.policy.triage import incident_table
from driftsieve.errors import listing
from driftsieve.extract.common import first_column
from driftsieve.io.names import normalise_name
from driftsieve.io.source import Source
from driftsieve.live.state import Labels, open_store

_RIGHT = "true tp truepositive yes 1 attack malicious confirmed"
_WORDS = LabelRule().for_verdicts()
_MOST_SOURCES_IN_CELL = 500  # a spreadsheet cell holds 32,767 characters


def read_incidents(state: Source, *, held_back: bool = False) -> pl.DataFrame:
    """List the incidents that `watch` has kept in its state folder, even while it runs.

    With `held_back`, only those that `max_incidents` kept from being written.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> detector = ds.fit(table, method="all", model="linear", time="seen")
    >>> table.filter(label="ransomware").head(1).write_csv("live.csv")
    >>> events = list(ds.watch(detector, "live.csv", state="state", once=True))
    >>> ds.read_incidents("state").select("predicted", "count").rows()
    [('ransomware', 1)]
    """
    with open_store(state) as store:
        table = incident_table(store.incidents())
    return table.filter("held_back") if held_back else table


def label_incidents(state: Source, verdicts: Any) -> pl.DataFrame:
    """Turn analysts' verdicts on incidents into labelled rows, as `adapt` takes them.

    `verdicts` is a file or table with the columns `id` and `verdict`. A verdict is `true`, `false`
    or a class of the model. One that is blank or `unknown` is skipped.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500)
    >>> detector = ds.fit(table, method="all", model="linear", time="seen")
    >>> table.filter(label="ransomware").head(1).write_csv("live.csv")
    >>> events = list(ds.watch(detector, "live.csv", state="state", once=True))
    >>> verdicts = ds.read_incidents("state").select("id", verdict=False)
    >>> ds.label_incidents("state", verdicts)["label"].to_list()
    ['benign']
    """
    table = ControlTable(verdicts, "the verdicts")
    with open_store(state) as store:
        labels, incidents = store.saved().labels, {each.id: each for each in store.incidents()}
        given = _given_labels(table, incidents, labels)
        # A verdict on a flood holds for the incidents that it took in.
        parts = [each for each in incidents.values() if each.merged_into in given]
        given = {each.id: given[str(each.merged_into)] for each in parts} | given
        rows = [
            row | {labels.column: label}
            for incident, label in given.items()
            for row in store.samples(incident)
        ]
    if not rows:
        raise table.error("no incident has a verdict")
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def _given_labels(
    table: ControlTable, incidents: dict[str, Incident], labels: Labels
) -> dict[str, Any]:
    columns = table.cells.columns
    ids = first_column(["id", "incident", "incident_id", "incidentid"], columns)
    verdicts = first_column(["verdict", "label"], columns)
    if ids is None or verdicts is None:
        raise table.error(f"needs the columns 'id' and 'verdict', but has {listing(columns)}")
    given: dict[str, Any] = {}
    for row, (name, verdict) in enumerate(table.cells[[ids, verdicts]].iter_rows()):
        if verdict is None or _WORDS.is_unlabelled(verdict):
            continue
        if (incident := incidents.get(str(name).lower())) is None:
            kept = f"the state keeps the latest {MOST_CLOSED:,}"
            raise table.error(f"there is no incident {name or ''!r}; {kept}", row)
        with table.at(row):
            label = _label(verdict, incident, labels)
            if given.setdefault(incident.id, label) != label:
                raise ValueError(f"{name} has another verdict further up")
    return given


def _label(verdict: str, incident: Incident, labels: Labels) -> Any:
    for name in labels.classes:
        if normalise_name(str(name)) == normalise_name(verdict):
            return name
    if normalise_name(verdict).replace("_", "").replace("-", "") in _RIGHT.split():
        return incident.kind
    if _WORDS.is_benign(verdict):
        return labels.classes[labels.benign]
    raise ValueError(
        f"a verdict is true, false or one of {listing(labels.classes)}, not {verdict!r}"
    )


def as_cells(incidents: pl.DataFrame) -> pl.DataFrame:
    """For a spreadsheet: lists as text, and an empty column for verdicts."""
    reason = pl.element().struct
    spelled = pl.format("{} = {}", reason["feature"], reason["value"].fill_null("unset"))
    return incidents.with_columns(
        pl.col("reasons").list.eval(spelled).list.join(", "),
        pl.col("sources").list.head(_MOST_SOURCES_IN_CELL).list.join(" "),
    ).insert_column(1, pl.lit(None, pl.String).alias("verdict"))
