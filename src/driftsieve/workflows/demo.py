"""The demo: two detectors learn from synthetic rows, and meet the rows that follow."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from driftsieve.analysis.drift import Drift, drift
from driftsieve.analysis.evaluation import evaluate
from driftsieve.analysis.figures import Evaluation
from driftsieve.detector.detector import Detector
from driftsieve.io.write import write_table
from driftsieve.synthetic import make_drifting
from driftsieve.workflows.fit import fit

FALSE_ALARM_RATE = 0.01
_HALF_WAY, _END = date(2022, 7, 1), date(2024, 1, 1)


@dataclass(frozen=True)
class DemoResult:
    """A detector, and what became of it on the later rows."""

    detector: Detector
    later: Evaluation
    drift: Drift


def run_demo(folder: Path) -> dict[str, DemoResult]:
    """By method. The rows, the detectors and `auto`'s verdicts are left in `folder`."""
    table = make_drifting(attack_share=0.1).filter(pl.col("seen") < _END)
    is_past = pl.col("seen") < _HALF_WAY
    past, later = table.filter(is_past), table.filter(~is_past)
    write_table(past, folder / "past.csv")
    write_table(later, folder / "later.csv")

    def live(method: str, max_features: int | None) -> DemoResult:
        detector = fit(
            past,
            time="seen",
            false_alarm_rate=FALSE_ALARM_RATE,
            method=method,
            max_features=max_features,
        )
        detector.save(folder / f"{method}.sieve")
        return DemoResult(detector, evaluate(detector, later), drift(detector, later))

    auto = live("auto", None)
    write_table(auto.detector.score(later, keep=["seen", "label"]), folder / "verdicts.csv")
    return {"auto": auto, "info-gain": live("info-gain", len(auto.detector.features))}
