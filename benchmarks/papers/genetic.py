"""Imbalance-aware genetic selection, on KDD Cup 1999."""

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.papers.common import (
    claim,
    compare,
    grid,
    prose,
    split,
    two_classes,
)
from driftsieve.search.metrics import Alerts


def as_the_genetic_paper(figures, labels):
    """F1, ETS, CSI, PAG and accuracy with normal as the positive class."""
    n_normal, n_attacks = (labels == "normal").sum(), (labels != "normal").sum()
    n_alarms = round(figures["false_alarm_rate"] * n_normal)
    n_caught = round(figures["detection_rate"] * n_attacks)
    counts = Alerts(n_normal - n_alarms, n_alarms, n_attacks - n_caught, n_caught)
    return [counts.f1, counts.ets, counts.csi, counts.precision, counts.accuracy]


def genetic():
    table = two_classes(read("network/kdd99/kddcup.data_10_percent.gz"))
    attacks = table.filter(label="attack").sample(9918, seed=0)
    table = pl.concat([table.filter(label="normal"), attacks])
    paper = {
        4: [0.99564, 0.9160, 0.9920, 0.9940, 0.9927],
        6: [0.996455, 0.9279, 0.9929, 0.9950, 0.9935],
        8: [0.996679, 0.9318, 0.9933, 0.9951, 0.9942],
    }
    methods = {
        **{f"`genetic`, {k}": ds.GeneticSelector(max_features=k) for k in paper},
        **{
            f"wrapper-DR, {k}": ds.GeneticSelector(max_features=k, metric="accuracy") for k in paper
        },
        "by `fitness`, 8": ds.GeneticSelector(max_features=8, metric="fitness"),
        "`pca`, 8": "pca",
    }
    trials, seen_shares = [], []
    for seed in range(5):
        train, test = split(table, "label", seed)
        found = compare(train, methods, test=test, seed=seed, model="naive-bayes")
        seen_shares.append(found.seen_share)
        trials.append(
            {
                run.method: as_the_genetic_paper(run.figures, test["label"])
                + [run.figures[name] for name in ("detection_rate", "false_alarm_rate", "auc")]
                for run in found.runs
            }
        )
    ours = {name: np.array([trial[name] for trial in trials]) for name in trials[0]}
    means = {name: figures.mean(axis=0) for name, figures in ours.items()}
    shown = {f"paper, {k}": figures for k, figures in paper.items()} | means
    header = ["F1", "ETS", "CSI", "PAG", "accuracy", "detection", "false alarms", "AUC"]
    rows = [
        [name, *(f"{each:.4f}" for each in figures), *[""] * (len(header) - len(figures))]
        for name, figures in shown.items()
    ]
    binary = []
    for name, path, label, f1 in (
        ("NSL-KDD", "nsl-kdd/KDDTrain+.txt.xz", "label", 0.9523),
        ("CIC-IDS2017, a 12,001-row sample", "cic-ids2017/all-days_sample.csv.xz", "Label", 0.9511),
    ):
        train, test = split(two_classes(read(f"network/{path}"), label), label, 0)
        rivals = {"genetic": "genetic", "wrapper-DR": ds.GeneticSelector(metric="accuracy")}
        found = compare(train, rivals, test=test, model="naive-bayes")
        f1s = [as_the_genetic_paper(found[each].mean, test[label])[0] for each in [*rivals, "all"]]
        binary.append([name, f1, f"{found['genetic'].n_features:.0f}", *(f"{x:.4f}" for x in f1s)])
    n_reached = sum((means[f"`genetic`, {k}"][:5] >= paper[k]).sum() for k in paper)
    leads = np.vstack([ours[f"`genetic`, {k}"] - ours[f"wrapper-DR, {k}"] for k in paper])
    n_ahead = dict(zip(header, (leads > 0).sum(axis=0).tolist(), strict=True))
    return [
        prose("""From "An Advanced Fitness Function Optimization Algorithm for Anomaly Intrusion
        Detection Using Feature Selection", doi:10.3390/app13084958. Naive Bayes on KDD Cup 1999
        (Stolfo, Lee and colleagues): 97,278 normal rows and 9,918 sampled attacks, mean of five
        random held-out quarters. Wrapper-DR is the same search, scored by accuracy. As in the
        paper, *normal* is the positive class of F1, CSI (hits over hits and errors), ETS (CSI less
        the hits of chance) and PAG (precision). `trivial` calls every row normal."""),
        grid(["method, features", *header], rows),
        claim(
            "4, 6 and 8 features reach the paper's figures",
            {15: True, 0: False}.get(n_reached),
            f"they reach {n_reached} of the 15",
        ),
        claim(
            "the search always beats wrapper-DR",
            {len(leads): True, 0: False}.get(n_ahead["ETS"]),
            f"""of {len(leads)} runs it is ahead in {n_ahead["F1"]} by F1, in {n_ahead["ETS"]} by
            ETS and in {n_ahead["AUC"]} by AUC""",
        ),
        "F1 with a bit per feature, on one held-out quarter:",
        grid(["data", "paper", "ours: features", "`genetic`", "wrapper-DR", "all"], binary),
        prose(f"""**What differs.** Our copy of the paper lacks its formulas and tables, so its
        figures are those of its text, and the three scores have their usual definitions. We search
        by ETS, and chose it after trials on other splits of this same data. `fitness` is our
        stand-in for the paper's formula. The paper states no split of KDD Cup 1999. In ours,
        {np.mean(seen_shares):.0%} of test rows are copies of training rows, and copies also stand
        on both sides of the folds inside the search."""),
    ]
