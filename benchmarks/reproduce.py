"""Write docs/reproduction.md: each paper's figures beside ours, on the nearest public data.

    DRIFTSIEVE_DATA=DIR python benchmarks/reproduce.py [SECTION...]

Sections that are not named stay as they are. Every figure of ours, and every verdict, is computed.
`do-ids-models` needs imbalanced-learn. If DRIFTSIEVE_KEEP names a folder, each finished seed of
FeSA and `do-ids` is kept there, so that a stopped run goes on.
"""

import argparse
import json
import logging
import lzma
import os
import re
import textwrap
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.tree import DecisionTreeClassifier

import driftsieve as ds
from driftsieve.io.atomic import atomic_write
from driftsieve.search.metrics import Alerts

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


# The features, then detection/false alarms in percent: within each period, and a period later.
FESA_TABLES_3_AND_4 = {
    "fesa": "32 96.3/5.8 96.7/5.8 96.3/5.9 93.2/7.4 100/3.4 93.5/3.4",
    "evolutionary": "110 95.7/4.4 95.3/5.2 94.7/5.4 86.7/1.4 100/5.5 90.3/1.4",
    "genetic-search": "106 93.2/6.2 95.3/5.2 91.5/6.5 73.5/4.4 100/1.4 87.1/1.4",
    "best-first": "20 92.0/6.7 90.1/8.0 91.5/7.0 77.4/2.7 97.8/2.2 87.1/11.9",
    "greedy": "20 90.4/4.4 90.1/8.0 91.5/7.7 79.2/2.4 100/2.4 87.1/3.1",
    "harmony": "33 93.0/5.9 93.0/5.9 95.0/5.5 83.0/1.4 54.0/1.4 83.9/1.7",
}
FESA_TABLES_5_AND_6 = {
    "fesa": "16 99.3/5.1 97.5/8.4 97.1/12.8 96.6/11.0 91.4/16.0",
    "evolutionary": "160 95.5/9.6 92.4/6.2 96.2/9.5 87.1/7.0 86.6/9.4",
    "genetic-search": "106 92.2/5.6 89.0/9.5 95.1/13.6 89.8/5.3 81.3/10.9",
    "best-first": "258 98.0/6.9 83.9/13.2 94.7/16.1 95.8/8.5 57.4/21.1",
    "greedy": "14 98.0/6.9 84.7/13.5 94.7/16.1 95.8/8.5 59.3/19.4",
    "harmony": "36 81.0/12.7 95.8/11.1 94.3/14.4 94.1/9.8 89.5/15.8",
}


def fesa_trial(table, year, periods, later, size, seed):
    """By method: the features, and [detection, false alarms] in each of `periods`, then `later`.

    A period is a first and last year. Each of `later` is scored after training on one of `periods`.
    """
    rows = [np.flatnonzero((year >= first) & (year <= last)) for first, last in periods + later]
    labels, dealer = table["label"].to_numpy(), StratifiedKFold(3, shuffle=True, random_state=seed)
    trials = [
        [(own[train], own[test]) for train, test in dealer.split(own, labels[own])]
        for own in rows[: len(periods)]
    ] + [[(rows[place], test)] for place, test in enumerate(rows[len(periods) :])]
    by_forest = {"model": "forest", "n_trees": 10}
    methods = {
        "fesa": ds.FeSASelector(max_features=size, n_trees=20),
        "evolutionary": ds.WrapperSelector(search="evolutionary", **by_forest),
        "genetic-search": ds.WrapperSelector(search="genetic-search", **by_forest),
        **{name: ds.WrapperSelector(search=name) for name in ("best-first", "greedy", "harmony")},
    }
    # The paper has no audit, so the flags that name a machine stay. Of repeats, the first does.
    distinct = {flag.to_numpy().tobytes(): flag.name for flag in table.drop("label")[:, ::-1]}
    folds = [fold for trial in trials for fold in trial]
    use = list(distinct.values())
    found = compare(table, methods, folds=folds, use=use, model="forest", seed=seed)
    starts = np.cumsum([len(trial) for trial in trials])[:-1]

    def rates(name):
        figures = [run.figures for run in found.runs if run.method == name]
        by_fold = [[each["detection_rate"], each["false_alarm_rate"]] for each in figures]
        return [(100 * part.mean(axis=0)).tolist() for part in np.split(np.array(by_fold), starts)]

    return {name: (found[name].n_features, rates(name)) for name in [*methods, "all"]}


def fesa_trials(name, *protocol):
    return [kept(f"{name}-{seed}", partial(fesa_trial, *protocol, seed)) for seed in range(3)]


def fesa_results(paper, trials, periods, later, in_drop, than):
    """The table and the claims. The drop is a mean over the places `in_drop` of `later`.

    `than` is how many baselines the paper says drop further than FeSA: "all" or "most".
    """

    def years(first, last):
        return f"{first}" if first == last else f"{first}-{last % 100}"

    def drop(rates):
        return np.mean([rates[place][0] - rates[len(periods) + place][0] for place in in_drop])

    def row(name, n_features, rates):
        cells = [f"{detection:.1f} / {alarms:.1f}" for detection, alarms in rates]
        return [name, f"{float(n_features):.0f}", *cells, f"{drop(rates):+.1f}"]

    ours = {
        name: [np.mean([trial[name][part] for trial in trials], axis=0) for part in (0, 1)]
        for name in trials[0]
    }
    rows = []
    for name, measured in ours.items():
        if name in paper:
            size, *cells = paper[name].split()
            rates = [list(map(float, cell.split("/"))) for cell in cells]
            rows.append(row(f"`{name}`, paper", size, rates))
        rows.append(row(f"`{name}`, ours", *measured))
    header = [f"within {years(*each)}" for each in periods] + [
        f"on {years(*each)}" for each in later
    ]
    detection = np.array([ours[name][1] for name in paper])[:, len(periods) :, 0]
    n_best = int((detection[0] >= detection.max(axis=0)).sum())
    drops = {name: drop(ours[name][1]) for name in paper}
    by_seed = [drop(trial["fesa"][1]) for trial in trials]
    n_further, n_baselines = sum(each > drops["fesa"] for each in drops.values()), len(paper) - 1
    return [
        grid(["method", "features", *header, "drop"], rows),
        claim(
            "no baseline detects more later ransomware than FeSA",
            {len(later): True, 0: False}.get(n_best),
            f"FeSA is first, alone or not, in {n_best} of {len(later)} periods",
        ),
        claim(
            f"{than} baselines lose more detection over time than FeSA",
            n_further == n_baselines if than == "all" else n_further > n_baselines / 2,
            f"""{n_further} of the {n_baselines} do. FeSA's own drop runs from {min(by_seed):+.1f}
            to {max(by_seed):+.1f} by seed""",
        ),
    ]


def fesa():
    table = read("malware/mlran/mlran_dated.csv.xz")
    year = table["first_seen"].cast(pl.String).str.head(4).cast(int).to_numpy()
    table = table.drop("sample_id", "first_seen", "family")
    periods = [(2013, 2015), (2013, 2017), (2013, 2018)]
    later = [(2016, 2017), (2018, 2018), (2019, 2019)]
    ours = fesa_trials("fesa", table, year, periods, later, 32)
    train, held_out = split(table.filter((year >= 2013) & (year <= 2015)), "label", 0)
    gain = ds.InfoGainSelector().fit(train.drop("label"), train["label"]).scores_.max()
    detector = ds.fit(train, method="all", model="forest")
    before, after = (
        detector.score(rows.filter(label="ransomware"))["credibility"].mean()
        for rows in (held_out, table.filter((year >= 2016) & (year <= 2017)))
    )
    return [
        prose("""Fernando and Komninos, "FeSA: Feature Selection Architecture for Ransomware
        Detection Under Concept Drift", doi:10.1016/j.cose.2022.102659, Tables 3 and 4 and Figure 2.
        Cells are a forest's detection/false alarms, in percent. "Within" is cross-validation in a
        period. "On" is the next period, after training on the earlier one. "Drop" is the mean loss
        of detection between the two, in points; like the paper, it leaves out 2018."""),
        *fesa_results(FESA_TABLES_3_AND_4, ours, periods, later, in_drop=(0, 2), than="all"),
        prose(f"""**What differs.** The data is MLRan (Onwuegbuche, Adelodun, Jurcut and Pasquale,
        arXiv:2505.18613), whose 483 flags are not all API calls and were preselected with later
        years' labels, which understates drift. From 2013-15 to 2016-17 the mean credibility of
        verdicts on ransomware goes from {before:.2f} to {after:.2f}; in the paper, from 0.90 to
        0.74. FeSA pins features from 0.5 bits of gain; the best of 2013-15 has {gain:.2f}."""),
        prose("""Ours are means of three seeds. A later period has only 100 to 200 ransomware
        samples. "Within" has three folds, not ten, and selection is redone in each. To
        save time, forests that judge subsets have 20 trees in FeSA and 10 in the two genetic
        baselines. Judging the other three by CFS merit is our choice. The paper's drops are
        computed from its tables."""),
    ]


def dated_elderan():
    """EldeRan's flags of API calls and dropped files, and a year for each row."""
    folder = Path(os.environ["DRIFTSIEVE_DATA"]) / "malware"
    with lzma.open(folder / "elderan/VariableNames.txt.xz", "rt", encoding="utf-8") as lines:
        names = [line.strip().partition(";")[2] for line in lines]
    flags = [place for place, name in enumerate(names) if name.startswith(("API:", "DROP:"))]
    with zipfile.ZipFile(folder / "elderan/RansomwareData.zip") as archive:
        file = archive.open("RansomwareData.csv")
        cells = np.loadtxt(file, np.int16, delimiter=",", usecols=[0, 1, *flags])
    hashes = dict(pl.read_csv(folder / "elderan/IDS.txt", separator=";")["ID", "MD5"].rows())
    known = read("malware/mlran/mlran_dataset_metadata.csv.xz")
    first_seen = dict(known["md5", "first_submission_date_year"].rows())
    year = np.array([int(first_seen.get(hashes[each], 0)) for each in cells[:, 0]])
    is_benign = cells[:, 1] == 0
    year[is_benign] = np.random.default_rng(0).integers(2013, 2016, is_benign.sum())
    table = pl.from_numpy(cells[:, 2:], [f"flag {place}" for place in flags], orient="row")
    return table.with_columns(label=np.where(is_benign, "goodware", "ransomware")), year


def fesa_elderan():
    table, year = dated_elderan()
    periods = [(2012, 2013), (2014, 2014), (2015, 2015)]
    ours = fesa_trials("fesa-elderan", table, year, periods, periods[1:], 16)
    is_used = (table["label"] == "ransomware").to_numpy() & (year >= 2012) & (year <= 2015)
    return [
        prose("""Tables 5 and 6, on the paper's own second data set (Sgandurra, Muñoz-González,
        Mohsen and Lupu, arXiv:1609.03020): its flags of API calls and dropped files."""),
        *fesa_results(FESA_TABLES_5_AND_6, ours, periods, periods[1:], in_drop=(0, 1), than="most"),
        prose(f"""**What differs.** EldeRan has no dates, and the paper does not say where it took
        them from. We use the {is_used.sum()} ransomware samples that MLRan dates to these years,
        and deal the goodware to the periods at random. Settings are as above. Table 7 is not
        reproduced, since we lack its network data (Berrueta and colleagues,
        doi:10.1109/ACCESS.2020.2984187). There FeSA detects 85.1% of unseen strains, behind greedy
        search's 87.7%."""),
    ]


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


def unsw():
    return read("network/unsw-nb15/UNSW_NB15_testing-set.csv.xz").drop("id", "label")


def do_ids_trial(seed):
    """For a forest, the plain vote and the weighed vote: F1 per class, and figures of alerts."""
    train, test = split(unsw(), "attack_cat", seed)
    X, y, unseen = train.drop("attack_cat"), train["attack_cat"], test.drop("attack_cat")
    forest = ds.ForestClassifier(n_trees=200, random_state=seed).fit(X, y)
    # From 2,000 rows, the six classes that the paper thins are thinned here too.
    ours = ds.DOIDSClassifier(thin_from=2000, random_state=seed).fit(X, y)
    votes, truth = ours.predict_proba(unseen), test["attack_cat"].to_numpy()
    variants = (forest.predict_proba(unseen), votes / ours.vote_weights_, votes)
    guesses = [ours.classes_[each.argmax(axis=1)] for each in variants]
    alerts = [Alerts.count(truth != "Normal", each != "Normal") for each in guesses]
    return (
        [f1_score(truth, each, average=None).tolist() for each in guesses],
        [[each.accuracy, 1 - each.detection_rate, each.false_alarm_rate] for each in alerts],
    )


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
    trials = [kept(f"do-ids-{seed}", partial(do_ids_trial, seed)) for seed in range(3)]
    scores, alerts = zip(*trials, strict=True)
    per_class = np.column_stack([list(paper.values()), np.mean(scores, axis=0).T])
    rows = zip([*paper, "**macro-F1**"], [*per_class, per_class.mean(axis=0)], strict=True)
    forest, plain, weighed = np.mean(scores, axis=2).T
    two_sided = {
        "accuracy": ["0.865", "0.935"],
        "attacks missed": ["0.124", "0.033"],
        "false alarms": ["", ""],
    }

    def gain(of):
        gains = of - forest
        return f"{gains.mean():+.3f} ({gains.min():+.3f} to {gains.max():+.3f} by seed)"

    theirs = per_class[:, 1].mean() - per_class[:, 0].mean()
    return [
        prose("""Ren, Guo, Qian, Yuan, Hao and Hu, "Building an Effective Intrusion Detection System
        by Using Hybrid Data Optimization Based on Machine Learning Algorithms",
        doi:10.1155/2019/7130868. F1 per class on UNSW-NB15 (Moustafa and Slay, 2015), mean of three
        seeds, each with its own held-out quarter. Forests have 200 trees. The last three rows count
        attack against normal; the paper calls the share of attacks missed its false alarm
        rate."""),
        grid(
            ["class", "paper: forest", "paper: DO-IDS", "forest", "DO-IDS, plain vote", "DO-IDS"],
            [[name, *(f"{f1:.3f}" for f1 in row)] for name, row in rows]
            + [
                [name, *theirs, *(f"{share:.3f}" for share in ours)]
                for (name, theirs), ours in zip(
                    two_sided.items(), np.mean(alerts, axis=0).T, strict=True
                )
            ],
        ),
        claim(
            f"DO-IDS adds {theirs:.3f} to a forest's macro-F1",
            bool((weighed - forest).mean() >= theirs),
            f"""it adds {gain(plain)} with the plain vote, and {gain(weighed)} with our weighed
            one""",
        ),
        prose("""**What differs.** The paper's searches take their fitness from its test rows; ours
        take it from validation rows. The paper trains on the 175,341-row partition and tests on the
        82,332-row one, which we split instead; `thin_from=2000` thins the same six classes. The
        searches' settings and the vote's weights are ours: see [DO-IDS](do-ids.md). The paper's
        macro-F1 is our mean of its figures."""),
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
    "fesa-elderan": ("FeSA on EldeRan", fesa_elderan),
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
        started = time.process_time()
        write_section(title, section())
        print(f"{name}: {time.process_time() - started:.0f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
