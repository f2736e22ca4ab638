"""The false-alarm budget at another site: as fitted, after `adapt`, and after 100 verdicts.

Cells are detection and false alarms.
"""

import numpy as np

import driftsieve as ds
from benchmarks.inputs.sites import SITES
from benchmarks.inputs.trials import is_attack
from benchmarks.studies import with_range

CASES, SEEDS = SITES, 3


def rates(detector, rows):
    alert = detector.score(rows)["alert"].fill_null(False).to_numpy()
    return alert[is_attack(rows)].mean(), alert[~is_attack(rows)].mean()


def measure(site, seed):
    detector = ds.fit(site.train, label="label", benign="benign", seed=seed, **site.options)
    unlabelled = site.own.drop("label")
    adapted = ds.adapt(detector, unlabelled, seed=seed)
    picks = ds.drift(adapted, unlabelled, to_label=100).to_label_rows
    judged = ds.adapt(adapted, verdicts=site.own[picks], seed=seed)
    return [rate for each in (detector, adapted, judged) for rate in rates(each, site.test)]


def main(given):
    print("Site | As fitted | | Adapted | | With 100 verdicts |")
    found = {}
    for name in given.cases:
        found[name] = np.array([measure(SITES[name](seed), seed) for seed in range(given.seeds)]).T
        print(name, *map(with_range, found[name], [".2f", ".2%"] * 3), sep=" | ", flush=True)
    if set(first := list(SITES)[:4]) <= set(found):
        means = np.mean([found[name] for name in first], axis=0)
        print("Mean detection of the first four:", *map(with_range, means[::2]))
