"""The demo's two parts, on synthetic data: from raw logs to incidents, and features that fade."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from driftsieve.analysis.drift import Drift, drift
from driftsieve.analysis.evaluation import evaluate
from driftsieve.analysis.figures import Evaluation
from driftsieve.detector.detector import Detector
from driftsieve.detector.policy.triage import find_incidents
from driftsieve.errors import muted_notes
from driftsieve.extract.labels import extract_labels
from driftsieve.io.write import write_table
from driftsieve.synthetic import flows, make_drifting
from driftsieve.workflows.adapt.adaptation import adapt
from driftsieve.workflows.fit import fit

FALSE_ALARM_RATE = 0.01
N_AGENTS = 10
_HALF_WAY, _END = date(2022, 7, 1), date(2024, 1, 1)


@dataclass(frozen=True)
class LogsResult:
    n_flows: int  # that the detector learned from
    detector: Detector
    incidents: pl.DataFrame  # of the next day, highest score first
    drift: Drift  # once some hosts run a backup agent
    before: Evaluation  # of the week after that, without `adapt`
    after: Evaluation  # and with it


@dataclass(frozen=True)
class MethodResult:
    """A method's detector, and how it did on the later rows."""

    detector: Detector
    later: Evaluation
    drift: Drift


def run_on_logs(folder: Path) -> LogsResult:
    """Fit on an office's Zeek log, find incidents, and adapt to new benign traffic.

    The logs and the detectors are left in `folder`.
    """
    flows.write(folder / "week1", 7)
    flows.write(folder / "today", 1, first_day=7)
    flows.write(folder / "week3", 7, first_day=14, is_quiet=True, n_agents=N_AGENTS)
    flows.write(folder / "week4", 7, first_day=21, n_agents=N_AGENTS)

    def labelled(week: str) -> pl.DataFrame:
        table = extract_labels(folder / week / "conn.log", folder / week / "rules.csv")
        write_table(table, folder / f"{week}.parquet")
        return table

    with muted_notes():
        first, last, changed = labelled("week1"), labelled("week4"), folder / "week3" / "conn.log"
        detector = fit(first, extract="windows", time="window", false_alarm_rate=FALSE_ALARM_RATE)
        detector.save(folder / "office.sieve")
        incidents = find_incidents(detector, folder / "today" / "conn.log")
        incidents = incidents.sort("score", descending=True)
        adapted = adapt(detector, changed)
        adapted.save(folder / "office-2.sieve")
        before, after = evaluate(detector, last), evaluate(adapted, last)
        return LogsResult(
            first.height, detector, incidents, drift(detector, changed), before, after
        )


def run_on_table(folder: Path) -> dict[str, MethodResult]:
    """Fit two methods on a table whose best features fade, and test them on later rows.

    The rows, the detectors and `auto`'s verdicts are left in `folder`.
    """
    table = make_drifting(attack_share=0.1).filter(pl.col("seen") < _END)
    is_past = pl.col("seen") < _HALF_WAY
    past, later = table.filter(is_past), table.filter(~is_past)
    write_table(past, folder / "past.csv")
    write_table(later, folder / "later.csv")

    def run(method: str, max_features: int | None) -> MethodResult:
        detector = fit(
            past,
            time="seen",
            false_alarm_rate=FALSE_ALARM_RATE,
            method=method,
            max_features=max_features,
        )
        detector.save(folder / f"{method}.sieve")
        return MethodResult(detector, evaluate(detector, later), drift(detector, later))

    auto = run("auto", None)
    write_table(auto.detector.score(later, keep=["seen", "label"]), folder / "verdicts.csv")
    return {"auto": auto, "info-gain": run("info-gain", len(auto.detector.features))}
