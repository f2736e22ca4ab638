"""Write docs/reproduction.md: each paper's figures beside ours, on the nearest public data.

    DRIFTSIEVE_DATA=DIR python benchmarks/reproduce.py [SECTION...]

Sections that are not named stay as they are. Every figure of ours, and every verdict, is computed.
`do-ids-models` needs imbalanced-learn. If DRIFTSIEVE_KEEP names a folder, each finished seed of
`do-ids` is kept there, so that a stopped run goes on.
"""

import argparse
import json
import logging
import os
import re
import textwrap
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import driftsieve as ds
from driftsieve.io.atomic import atomic_write

PAGE = Path(__file__).parents[1] / "docs" / "reproduction.md"
INTRODUCTION = """# The papers, reproduced

Each paper's figures stand beside ours on the nearest public data. In ours, features are selected
and models tuned on training rows only. Intervals are the paired 95% intervals of
[compare](compare.md). The figures and verdicts on this page are written by

    DRIFTSIEVE_DATA=DIR python benchmarks/reproduce.py [SECTION...]
"""


def read(path):
    return ds.read_table(Path(os.environ["DRIFTSIEVE_DATA"]) / path)


def kept(name, measure):
    """`measure()`, or what an earlier run left in the folder DRIFTSIEVE_KEEP."""
    if not os.environ.get("DRIFTSIEVE_KEEP"):
        return measure()
    path = Path(os.environ["DRIFTSIEVE_KEEP"]) / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def split(table, label, seed):
    """Training rows and a stratified, random quarter."""
    rows = np.arange(table.height)
    sides = train_test_split(rows, test_size=0.25, stratify=table[label], random_state=seed)
    return [table[side] for side in sides]


def two_classes(table, label="label"):
    is_normal = pl.col(label).str.to_lowercase().is_in(["normal", "benign"])
    named = pl.when(is_normal).then(pl.lit("normal")).otherwise(pl.lit("attack"))
    return table.with_columns(named.alias(label))


def compare(*arguments, **keywords):
    comparison = ds.compare(*arguments, **keywords)
    if failed := [run for run in comparison.runs if run.error]:
        raise SystemExit(f"{failed[0].method}: {failed[0].error}")
    return comparison


def prose(text):
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def grid(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def claim(text, holds, evidence):
    """`holds` is None where the figures do not decide."""
    verdict = {True: "holds", False: "does not hold", None: "is not shown"}[holds]
    return prose(f"The claim that {text} **{verdict}** here: {evidence}.")


def is_behind(gain):
    """Whether a rival is behind; None if its interval spans zero."""
    return True if gain.high < 0 else False if gain.low > 0 else None


def interval(gain):
    return f"{gain.mean:+.4f} [{gain.low:+.4f}, {gain.high:+.4f}]"


def percents(figures, *names):
    return " / ".join(f"{100 * figures[name]:.1f}" for name in names)


def fesa():
    table = read("malware/mlran/mlran_dated.csv.xz")
    year = table["first_seen"].cast(pl.String).str.head(4).cast(int).to_numpy()
    windows = [(2016, 2017), (2018, 2018), (2019, 2019)]
    folds = [((year >= 2013) & (year < a), (year >= a) & (year <= b)) for a, b in windows]
    # The paper has no audit, so the flags that name a machine stay. Repeats do not.
    distinct = {flag.to_numpy().tobytes(): flag.name for flag in table[:, :3:-1]}
    by_forest = {"model": "forest", "n_trees": 10}
    paper = {
        "fesa": ("32", "93.2 / 7.4, 100 / 3.4, 93.5 / 3.4"),
        "evolutionary": ("110", "86.7 / 1.4, 100 / 5.5, 90.3 / 1.4"),
        "genetic-search": ("106", ""),
        "best-first": ("20", ""),
        "greedy": ("20", ""),
        "harmony": ("33", ""),
        "all": ("320", ""),
    }
    methods = {
        "fesa": ds.FeSASelector(n_trees=20),
        "evolutionary": ds.WrapperSelector(search="evolutionary", mutation=0.1, **by_forest),
        "genetic-search": ds.WrapperSelector(search="genetic-search", **by_forest),
        **{name: ds.WrapperSelector(search=name) for name in ("best-first", "greedy", "harmony")},
    }
    found = compare(
        table,
        methods,
        folds=folds,
        time="first_seen",
        ignore=["sample_id", "family"],
        use=list(distinct.values()),
        model="forest",
        metric="detection_rate",
        baseline="fesa",
    )
    rates = ("detection_rate", "false_alarm_rate")
    rows = [
        [
            f"`{name}`",
            *theirs,
            f"{found[name].n_features:.0f}",
            ", ".join(percents(run.figures, *rates) for run in found.runs if run.method == name),
            f"{found[name].mean['macro_f1']:.3f}",
        ]
        for name, theirs in paper.items()
    ]
    rival = max(list(methods)[1:], key=lambda name: found[name].mean["detection_rate"])
    gain = found[rival].difference
    return [
        prose("""Fernando and Komninos, "FeSA: Feature Selection Architecture for Ransomware
        Detection Under Concept Drift", doi:10.1016/j.cose.2022.102659. Detection / false alarms,
        in percent, on 2016-17, 2018 and 2019, of a forest trained from 2013 to the year before.
        """),
        grid(["method", "paper: features", "paper", "ours: features", "ours", "macro-F1"], rows),
        claim(
            "FeSA detects more future ransomware than every baseline",
            is_behind(gain),
            f"the detection rate of `{rival}`, the best of them, less FeSA's is {interval(gain)}",
        ),
        prose("""**What differs.** The data is MLRan (Onwuegbuche, Adelodun, Jurcut and Pasquale,
        arXiv:2505.18613), whose 483 flags are not all API calls and were preselected with later
        years' labels, which understates drift. Selection is redone in each window, on
        past-to-future folds. To save time, forests that judge subsets have 20 trees in FeSA and 10
        in the two genetic baselines. Judging the other three by CFS merit is our choice, as is
        picking FeSA's final child by the mean of detection rate and accuracy."""),
    ]


def normal_f1(truth, predicted):
    return f1_score(truth == "normal", predicted == "normal")


def genetic():
    table = two_classes(read("network/kdd99/kddcup.data_10_percent.gz"))
    attacks = table.filter(label="attack").sample(9918, seed=0)
    table = pl.concat([table.filter(label="normal"), attacks])
    paper = {4: 0.99564, 6: 0.996455, 8: 0.996679}
    methods = {
        **{f"`genetic`, {k}": ds.GeneticSelector(max_features=k) for k in paper},
        "by `fitness`, 8": ds.GeneticSelector(max_features=8, metric="fitness"),
        "by accuracy (wrapper-DR), 8": ds.GeneticSelector(max_features=8, metric="accuracy"),
        "`pca`, 8": "pca",
    }
    common = {"model": "naive-bayes", "metric": normal_f1}
    trials = []
    for seed in range(5):
        train, test = split(table, "label", seed)
        trials.append(compare(train, methods, test=test, seed=seed, **common))

    def mean(name, figure):
        return np.mean([trial[name].mean[figure] for trial in trials])

    figures = ("normal_f1", "f1", "detection_rate", "false_alarm_rate", "auc")
    theirs = {f"`genetic`, {k}": f"{f1:.4f}" for k, f1 in paper.items()}
    rows = [
        [name, theirs.get(name, ""), *(f"{mean(name, figure):.4f}" for figure in figures)]
        for name in [*methods, "all", "trivial"]
    ]
    binary = []
    for name, path, label, f1 in (
        ("NSL-KDD", "nsl-kdd/KDDTrain+.txt.xz", "label", 0.9523),
        ("CIC-IDS2017, a 12,001-row sample", "cic-ids2017/all-days_sample.csv.xz", "Label", 0.9511),
    ):
        train, test = split(two_classes(read(f"network/{path}"), label), label, 0)
        found = compare(train, "genetic", test=test, **common)
        ours = [f"{found[each].mean['normal_f1']:.4f}" for each in ("genetic", "all")]
        binary.append([name, f1, f"{found['genetic'].n_features:.0f}", *ours])
    ours, wrapper = "`genetic`, 8", "by accuracy (wrapper-DR), 8"
    n_ahead = sum(trial[ours].mean["auc"] > trial[wrapper].mean["auc"] for trial in trials)
    return [
        prose("""From "An Advanced Fitness Function Optimization Algorithm for Anomaly Intrusion
        Detection Using Feature Selection", doi:10.3390/app13084958. Naive Bayes on KDD Cup 1999
        (Stolfo, Lee and colleagues): 97,278 normal rows and 9,918 sampled attacks, mean of five
        random held-out quarters. The paper's F1 takes *normal* as the positive class."""),
        grid(
            [
                "method, features",
                "paper: F1",
                "F1",
                "F1 of attacks",
                "detection",
                "false alarms",
                "AUC",
            ],
            rows,
        ),
        claim(
            f"8 features give an F1 of {paper[8]:.4f}",
            bool(mean(ours, "normal_f1") >= paper[8]),
            f"""they give {mean(ours, "normal_f1"):.4f}, where calling every row normal
            gives {mean("trivial", "normal_f1"):.4f}""",
        ),
        claim(
            "the search has a higher AUC than wrapper-DR (0.9899 against 0.9894)",
            {len(trials): True, 0: False}.get(n_ahead),
            f"it is ahead on {n_ahead} of {len(trials)} splits",
        ),
        "With a bit per feature, on one held-out quarter:",
        grid(["data", "paper: F1", "features", "F1", "F1 on all features"], binary),
        prose(f"""**What differs.** The paper's fitness formula was not legible in our copy. We
        search by the equitable threat score, which the paper reports, and chose it after trials on
        other splits of this same data. `fitness`, our own stand-in for the formula, gives up F1 for
        detection. The paper states no split. In ours,
        {np.mean([trial.seen_share for trial in trials]):.0%} of test rows are copies of training
        rows, and copies also stand on both sides of the folds inside the search."""),
    ]


def scenario_stack():
    days = read("insider/user_days.csv.xz")
    users = days["user"].unique().sort().sample(fraction=0.2, seed=0)
    is_test = pl.col("user").is_in(users.implode())
    days = ds.extract_history(days, group="user", time="date", label="scenario")
    detector = ds.fit(
        days.filter(~is_test),
        label="scenario",
        group="user",
        ignore="date",
        method="scenario-stack",
        settings={"preset": "paper"},
    )
    found = ds.evaluate(detector, days.filter(is_test))
    parts = {name: each.figures() for name, each in (found.parts | {"stack": found}).items()}
    figures = ("accuracy", "detection_rate", "false_alarm_rate", "auc", "average_precision")
    *bases, single, stack = parts.values()
    best = {key: max(each[key] for each in bases) for key in ("auc", "average_precision")}
    return [
        prose("""Akanbi, Adebayo, Idowu and Okediran, "A Stacked Ensemble Framework for Detecting
        Malicious Insiders" (2020). It is a proposal and has no figures. Ours are on user-days of
        CERT r4.2, which is synthetic (Glasser and Lindauer, doi:10.1109/SPW.2013.37; Copyright 2011
        ExactData, LLC, All Rights Reserved), with one random fifth of the users held out."""),
        grid(
            [
                "scenario (learner)",
                "accuracy",
                "detection",
                "false alarms",
                "AUC",
                "average precision",
            ],
            [[name, *(f"{each[key]:.4f}" for key in figures)] for name, each in parts.items()],
        ),
        claim(
            "the stack beats each base learner",
            {2: True, 0: False}.get(sum(stack[key] > best[key] for key in best)),
            f"""on this one split its AUC is {stack["auc"]:.4f} against at most {best["auc"]:.4f},
            and its average precision {stack["average_precision"]:.4f} against
            {best["average_precision"]:.4f}. One model trained on all scenarios has
            {single["auc"]:.4f} and {single["average_precision"]:.4f}""",
        ),
        prose("""**What differs.** The paper names no features, settings or CERT release, so all
        are ours: daily counts and their `extract history` columns, and `preset=paper`. The table
        has no web log, the only trace of about half the days of scenario 2, so its figures do not
        compare with published ones. The split is by user, not by row."""),
    ]


def hibfs():
    table = two_classes(read("network/nsl-kdd/KDDTrain+.txt.xz"))
    train, held_out = split(table, "label", 0)
    paper = {
        "hibfs": "99.1 / 0.1 / 99.7",
        "mifs": "95.3 / 0.25 / 97.4",
        "svm-rfe": "98.3 / 0.3 / 98.2",
        "all": "92.2 / 0.45 / 95.7",
    }
    within, across = (
        compare(train, list(paper), test=test, model="svm", metric="accuracy", baseline="hibfs")
        for test in (held_out, two_classes(read("network/nsl-kdd/KDDTest+.txt.xz")))
    )
    figures = ("detection_rate", "false_alarm_rate", "accuracy")
    rows = [
        [
            f"`{name}`",
            theirs,
            f"{within[name].n_features:.0f}",
            *(percents(found[name].mean, *figures) for found in (within, across)),
        ]
        for name, theirs in paper.items()
    ]
    rival = max(list(paper)[1:], key=lambda name: within[name].mean["accuracy"])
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
            f"""its accuracy on the held-out quarter is {within["hibfs"].mean["accuracy"]:.4f}, and
            that of `{rival}`, the best of the others, differs by {interval(gain)}""",
        ),
        prose("""**What differs.** The paper appears to cross-validate within one file, on the folds
        that ranked the features. It gives no kernel, subset size or redundancy formula: the radial
        kernel, the size by inner accuracy and I(f;s) / I(C;f) are ours. KDDTest+ holds 17 attacks
        that training lacks, and shows what a figure from within one file is worth."""),
    ]


def unsw():
    return read("network/unsw-nb15/UNSW_NB15_testing-set.csv.xz").drop("id", "label")


def do_ids_trial(seed):
    """F1 per class of a forest, the plain vote and the weighed vote; and the CPU time of a fit."""
    train, test = split(unsw(), "attack_cat", seed)
    X, y, unseen = train.drop("attack_cat"), train["attack_cat"], test.drop("attack_cat")
    forest = ds.ForestClassifier(n_trees=200, random_state=seed).fit(X, y)
    started = time.process_time()
    ours = ds.DOIDSClassifier(random_state=seed).fit(X, y)
    seconds, votes = time.process_time() - started, ours.predict_proba(unseen)
    variants = (forest.predict_proba(unseen), votes / ours.vote_weights_, votes)
    guesses = [ours.classes_[each.argmax(axis=1)] for each in variants]
    return [f1_score(test["attack_cat"], each, average=None).tolist() for each in guesses], seconds


def do_ids():
    paper = {
        "Analysis": (0.002, 0.053),
        "Backdoor": (0.049, 0.219),
        "DoS": (0.367, 0.399),
        "Exploits": (0.692, 0.708),
        "Fuzzers": (0.038, 0.542),
        "Generic": (0.982, 0.983),
        "Normal": (0.867, 0.930),
        "Reconnaissance": (0.849, 0.853),
        "Shellcode": (0.373, 0.486),
        "Worms": (0.296, 0.787),
    }
    trials = [kept(f"do-ids-{seed}", partial(do_ids_trial, seed)) for seed in range(5)]
    scores, seconds = zip(*trials, strict=True)
    per_class = np.column_stack([list(paper.values()), np.mean(scores, axis=0).T])
    rows = zip([*paper, "**macro-F1**"], [*per_class, per_class.mean(axis=0)], strict=True)
    forest, plain, weighed = np.mean(scores, axis=2).T

    def gain(of):
        gains = of - forest
        return f"{gains.mean():+.3f} ({gains.min():+.3f} to {gains.max():+.3f} by seed)"

    theirs = per_class[:, 1].mean() - per_class[:, 0].mean()
    return [
        prose("""Ren, Guo, Qian, Yuan, Hao and Hu, "Building an Effective Intrusion Detection System
        by Using Hybrid Data Optimization Based on Machine Learning Algorithms",
        doi:10.1155/2019/7130868. F1 per class on UNSW-NB15 (Moustafa and Slay, 2015), mean of five
        seeds, each with its own held-out quarter. Forests have 200 trees."""),
        grid(
            ["class", "paper: forest", "paper: DO-IDS", "forest", "DO-IDS, plain vote", "DO-IDS"],
            [[name, *(f"{f1:.3f}" for f1 in row)] for name, row in rows],
        ),
        claim(
            f"DO-IDS adds {theirs:.3f} to a forest's macro-F1",
            bool((weighed - forest).mean() >= theirs),
            f"""it adds {gain(plain)} with the plain vote, and {gain(weighed)} with our weighed one.
            The slowest fit took {max(seconds):.0f} s of CPU time""",
        ),
        prose("""**What differs.** The paper's searches take their fitness from its test rows; ours
        take it from validation rows. The paper trains on the 175,341-row partition and tests on the
        82,332-row one, which we split instead. The searches' settings and the vote's weights are
        ours: see [DO-IDS](do-ids.md). The paper's macro-F1 is our mean of its figures."""),
    ]


def do_ids_models():
    from imblearn.ensemble import RUSBoostClassifier

    train, test = split(unsw(), "attack_cat", 0)
    train = train.sample(10_000, seed=0)
    shallow = DecisionTreeClassifier(max_depth=4)
    models = {
        "forest": "forest",
        "decision tree": DecisionTreeClassifier(),
        "AdaBoost": AdaBoostClassifier(shallow, n_estimators=5),
        "RUSBoost": RUSBoostClassifier(shallow, n_estimators=5),
    }
    rows = []
    for name, model in models.items():
        method = ds.DOIDSClassifier(model=model, population_size=4, generations=1, thin_from=2000)
        found = compare(train, {"do-ids": method}, test=test, label="attack_cat", model=model)
        figures = [f"{found[each].mean['macro_f1']:.3f}" for each in ("all", "do-ids")]
        rows.append([name, *figures, interval(found["do-ids"].difference)])
    return [
        prose("""The paper also tries other classifiers; its figures for them were not in our copy.
        Macro-F1 on a held-out quarter of UNSW-NB15, alone and in place of DO-IDS's forests."""),
        grid(["classifier", "alone", "in DO-IDS", "difference"], rows),
        prose("""**What differs.** The settings are cheap ones: 10,000 training rows, one seed, a
        population of 4 bred once, thinning from 2,000 rows, and boosters of five trees of depth 4.
        The searches therefore have little room to help."""),
    ]


SECTIONS = {
    "fesa": ("FeSA", fesa),
    "genetic": ("Imbalance-aware genetic selection", genetic),
    "scenario-stack": ("Per-scenario stacking", scenario_stack),
    "hibfs": ("HIBFS", hibfs),
    "do-ids": ("DO-IDS", do_ids),
    "do-ids-models": ("DO-IDS with other classifiers", do_ids_models),
}


def write_section(title, blocks):
    page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    bodies = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    bodies[title] = "\n\n".join(blocks)
    titles = [each for each, _ in SECTIONS.values() if each in bodies]
    parts = [INTRODUCTION, *(f"## {each}\n\n{bodies[each].strip()}\n" for each in titles)]
    with atomic_write(PAGE) as file:
        file.write("\n".join(parts).encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    if not os.environ.get("DRIFTSIEVE_DATA"):
        parser.error("set DRIFTSIEVE_DATA to the folder of public data sets")
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    for name in names:
        title, section = SECTIONS[name]
        started = time.perf_counter()
        write_section(title, section())
        print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
