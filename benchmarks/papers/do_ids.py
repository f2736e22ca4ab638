"""DO-IDS, on UNSW-NB15."""

from functools import partial

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.papers.common import (
    claim,
    compare,
    grid,
    interval,
    kept,
    prose,
    split,
)
from driftsieve.search.metrics import Alerts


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
        searches' settings and the vote's weights are ours: see [DO-IDS](methods.md#do-ids).
        The paper's macro-F1 is our mean of its figures."""),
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
