"""What the features that `extract flows` joins from Zeek's other logs detect.

Each CTU capture is left out in turn. botnet-4's benign labels are doubtful, and not used.
"""

from collections import Counter

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs.public import data_folder
from benchmarks.peers import RATE, detection
from benchmarks.studies import with_range
from driftsieve.extract.flows import JOINED
from driftsieve.extract.flows.rarity import RARITY

LEFT_OUT = {"conn alone": JOINED, "with the logs": [RARITY], "and rarity": []}
SEEDS = 3


def main(given):
    captures = {}
    for log in sorted((data_folder() / "network/ctu-zeek").glob("*/conn.log*")):
        label = pl.col("label").str.to_lowercase()
        flows = ds.extract_flows(log.parent).drop("detailedlabel").with_columns(label)
        kept = ["malicious"] if log.parent.name == "botnet-4" else ["benign", "malicious"]
        captures[log.parent.name] = flows.filter(label.is_in(kept))

    print("| capture | features | detected | false alarms | detected at 1% | joined ones chosen |")
    for name, test in captures.items():
        train = pl.concat(rows for other, rows in captures.items() if other != name)
        truth = (test["label"] != "benign").to_numpy()
        for title, ignored in LEFT_OUT.items():
            figures, chosen = [], Counter()
            for seed in range(given.seeds):
                options = {"false_alarm_rate": RATE, "use": [] if ignored else [RARITY]}
                detector = ds.fit(train.drop(ignored), label="label", seed=seed, **options)
                verdicts = detector.score(test)
                alerts, scores = verdicts["alert"].to_numpy(), verdicts["score"].to_numpy()
                rates = [alerts[side].mean() if side.any() else np.nan for side in (truth, ~truth)]
                is_mixed = min(truth.sum(), (~truth).sum()) >= 100
                rates.append(detection(truth, scores) if is_mixed else np.nan)
                figures.append(rates)
                chosen.update(feature for feature in detector.features if feature in JOINED)
            cells = map(with_range, np.array(figures).T, (".3f", ".1%", ".3f"))
            print(f"| {name} | {title} |", " | ".join(cells), f"| {dict(chosen)} |", flush=True)
