"""HIBFS, on NSL-KDD."""

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.papers.common import (
    claim,
    compare,
    grid,
    interval,
    is_behind,
    percents,
    prose,
    split,
    two_classes,
)


def hibfs():
    table = two_classes(read("network/nsl-kdd/KDDTrain+.txt.xz"))
    train, held_out = split(table, "label", 0)
    paper = {
        "`hibfs`": "99.1 / 0.1 / 99.7",
        "`hibfs`, `positive_only`": "",
        "`mifs`": "95.3 / 0.25 / 97.4",
        "`svm-rfe`": "98.3 / 0.3 / 98.2",
        "all": "92.2 / 0.45 / 95.7",
    }
    selectors = ["hibfs", ds.HIBFSSelector(positive_only=True), "mifs", "svm-rfe", "all"]
    methods = dict(zip(paper, selectors, strict=True))
    within, across = (
        compare(train, methods, test=test, model="svm", metric="accuracy", baseline="`hibfs`")
        for test in (held_out, two_classes(read("network/nsl-kdd/KDDTest+.txt.xz")))
    )
    figures = ("detection_rate", "false_alarm_rate", "accuracy")
    rows = [
        [
            name,
            theirs,
            f"{within[name].n_features:.0f}",
            *(percents(found[name].mean, *figures) for found in (within, across)),
        ]
        for name, theirs in paper.items()
    ]
    rival = max(list(paper)[2:], key=lambda name: within[name].mean["accuracy"])
    gain = within[rival].difference
    return [
        prose("""Venkatarathinam, Cyril Raj and Victo Sudha George, "A Novel Hybrid Iterative
        Backward Feature Selection Framework for Intrusion Detection System". An SVM on two-class
        NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani, 2009), trained on three quarters of KDDTrain+.
        Detection / false alarms / accuracy, in percent."""),
        grid(["method", "paper", "ours: features", "held-out quarter", "KDDTest+"], rows),
        claim(
            "HIBFS is more accurate than MIFS, SVM-RFE and all features",
            is_behind(gain),
            f"""its accuracy on the held-out quarter is {within["`hibfs`"].mean["accuracy"]:.4f},
            and that of the best of the others ({rival}) differs by {interval(gain)}""",
        ),
        prose("""**What differs.** The paper's Algorithm 1 drops every feature of no positive worth,
        as `positive_only` does; our default [passes a set number](methods.md#hibfs). The paper
        cross-validates within one file, apparently on the folds that ranked the features. It gives
        no kernel, subset size or redundancy formula: the radial kernel, the size by inner accuracy
        and I(f;s) / I(C;f) are ours. Its times, which are WEKA's, are not compared. KDDTest+ holds
        17 attacks that training lacks, and shows what a figure from within one file is worth."""),
    ]
