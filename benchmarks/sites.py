"""The false-alarm budget at another site: as fitted, after `adapt`, and after 100 verdicts.

    python benchmarks/sites.py [--seeds 3] [--models FOLDER] [SITE...]

`--models` keeps the fitted detectors for the next run. Cells are detection and false alarms.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
from site_data import SITES

import driftsieve as ds


def rates(detector, rows):
    alert = detector.score(rows)["alert"].fill_null(False).to_numpy()
    is_attack = (rows["label"] != "benign").to_numpy()
    return alert[is_attack].mean(), alert[~is_attack].mean()


def fitted(name, site, seed, folder):
    path = folder and folder / f"{name}-{seed}.model"
    if path and path.exists():
        return ds.load(path)
    detector = ds.fit(site.train, label="label", benign="benign", seed=seed, **site.options)
    if path:
        detector.save(path)
    return detector


def refit_seconds(detector, site):
    """The peer: LightGBM on the training rows and, as benign, the site's; the same features."""
    began = time.perf_counter()
    rows = np.vstack([detector.encoder.parse(t).matrix.values for t in (site.train, site.own)])
    is_attack = np.r_[site.train["label"] != "benign", np.zeros(site.own.height)]
    lightgbm.LGBMClassifier(n_estimators=200, verbose=-1).fit(rows, is_attack)
    return time.perf_counter() - began


def run(name, seed, folder, is_timed):
    site = SITES[name](seed)
    detector, unlabelled = fitted(name, site, seed, folder), site.own.drop("label")
    began = time.perf_counter()
    adapted = ds.adapt(detector, unlabelled, seed=seed)
    seconds = time.perf_counter() - began
    picks = ds.drift(adapted, unlabelled, to_label=100).to_label_rows
    judged = ds.adapt(adapted, verdicts=site.own[picks], seed=seed)
    figures = [rate for each in (detector, adapted, judged) for rate in rates(each, site.test)]
    return [*figures, refit_seconds(detector, site) / seconds if is_timed else np.nan]


def cell(values, form):
    return f"{values.mean():{form}} ({values.min():{form}}-{values.max():{form}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", default=list(SITES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--time", action="store_true", help="also against refitting LightGBM")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print("| Site | As fitted | | Adapted | | With 100 verdicts | | Times as fast |")
    found = {}
    for name in given.sites:
        runs = [run(name, seed, given.models, given.time) for seed in range(given.seeds)]
        found[name] = np.array(runs).T
        cells = map(cell, found[name], [".2f", ".2%"] * 3 + [".1f"])
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = np.mean([found[name] for name in list(SITES)[:4] if name in found] or [np.nan], axis=0)
    if means.ndim:
        print("Mean detection of the first four:", *(cell(means[at], ".3f") for at in (0, 2, 4)))


if __name__ == "__main__":
    main()
