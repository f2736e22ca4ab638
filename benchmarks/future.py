"""How the default method holds on later data, with one set of defaults for every data set.

    DRIFTSIEVE_DATA=DIR python benchmarks/future.py [JOB...] [--seeds N] [--jobs N]

Times are of the whole `fit`, which with a time column searches twice.
"""

import argparse
import logging

import numpy as np
import polars as pl
from measure import as_numbers, data_folder, table, timed
from replay import read_month
from sklearn.ensemble import RandomForestClassifier

import driftsieve as ds
from driftsieve.search.metrics import Curve


def fit_both(rows, seed, jobs, **options):
    """Seconds and detector, for `auto` and for `fesa` with its defaults."""
    return {
        method: timed(lambda m=method: ds.fit(rows, method=m, seed=seed, jobs=jobs, **options))
        for method in ("auto", "fesa")
    }


def forest_on_all(features, is_attack, jobs):
    forest = RandomForestClassifier(100, n_jobs=jobs, random_state=0)
    return timed(lambda: forest.fit(as_numbers(features, np.float32), is_attack))


def mlran(seeds, jobs):
    """Detection at 1% false alarms in the two years after each cut."""
    rows = table("mlran").drop("sample_id", "family")
    year = rows["first_seen"].cast(pl.String).str.head(4).cast(int)
    figures = {"auto": [], "fesa": []}
    for seed in seeds:
        for cut in range(2015, 2023):
            past, later = rows.filter(year < cut), rows.filter(year.is_between(cut, cut + 1))
            fitted = fit_both(past, seed, jobs, time="first_seen", max_features=32)
            for method, (seconds, detector) in fitted.items():
                curve = ds.evaluate(detector, later).curve
                figures[method].append((curve.detection_at(0.01), seconds))
    for method, found in figures.items():
        detection, seconds = np.reshape(found, (len(seeds), -1, 2)).T
        by_seed, by_cut = detection.mean(axis=0).round(3), detection.mean(axis=1).round(2)
        yield f"{method}: {detection.mean():.3f} in {seconds.mean():.1f} s; {by_seed}; {by_cut}"


def apigraph(seeds, jobs):
    """AUT of average precision over the 24 months after the training year."""
    files = sorted((data_folder() / "malware/apigraph").glob("*.npz"))
    for year, training, following in (
        (2012, files[:1], files[1:25]),
        (2013, files[1:13], files[13:]),
    ):
        rows, months = pl.concat(map(read_month, training)), list(map(read_month, following))

        def aut(score, months=months):
            curves = (Curve.trace((m["label"] != "benign").to_numpy(), score(m)) for m in months)
            return np.trapezoid([curve.average_precision for curve in curves]) / (len(months) - 1)

        seconds, forest = forest_on_all(rows[:, :-2], rows["label"] != "benign", jobs)
        quality = aut(lambda month, f=forest: f.predict_proba(month[:, :-2].to_numpy())[:, 1])
        yield f"{year}, forest on all features: {quality:.3f}; {seconds:.1f} s"
        roles = {"time": "month"} if len(training) > 1 else {"ignore": "month"}
        for seed in seeds:
            for method, (seconds, detector) in fit_both(
                rows, seed, jobs, max_features=32, **roles
            ).items():
                quality = aut(lambda month, d=detector: d.score(month)["score"].to_numpy())
                yield f"{year}, seed {seed}, {method}: {quality:.3f}; {seconds:.1f} s"


def nsl_kdd(seeds, jobs):
    rows, test = table("nsl-kdd"), table("nsl-kdd-test")
    seconds, _ = forest_on_all(rows[:, :41], rows["label"] != "normal", jobs)
    yield f"forest on all features: {seconds:.1f} s"
    for seed in seeds:
        options = {"max_features": 16, "false_alarm_rate": 0.01, "seed": seed, "jobs": jobs}
        seconds, detector = timed(lambda o=options: ds.fit(rows, **o))
        alerts = ds.evaluate(detector, test).alerts
        own = ((detector.score(test)["score"] > 0.5) == (test["label"] != "normal")).mean()
        yield (
            f"seed {seed}: accuracy {alerts.accuracy:.3f} at {alerts.false_alarm_rate:.1%} false "
            f"alarms; by the model's own decision {own:.3f}; {seconds:.1f} s"
        )


def false_alarms(seeds, jobs):
    """The rate on new rows over the rate asked for, on a random third kept back."""
    for name, ignore in (("nsl-kdd", ()), ("unsw-nb15", ["attack_cat"])):
        for seed in seeds:
            is_new = np.random.default_rng(seed).random(table(name).height) < 1 / 3
            detector = ds.fit(table(name).filter(~is_new), ignore=ignore, seed=seed, jobs=jobs)
            for rate in (0.01, 0.002):
                found = ds.evaluate(detector, table(name).filter(is_new), false_alarm_rate=rate)
                yield (
                    f"{name} {seed}, {rate:.1%}: {found.alerts.false_alarm_rate / rate:.2f}x; "
                    f"detection {found.alerts.detection_rate:.3f}, "
                    f"at best {found.curve.detection_at(rate):.3f}"
                )


JOBS = {"mlran": mlran, "apigraph": apigraph, "nsl-kdd": nsl_kdd, "false-alarms": false_alarms}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    for name in options.names or JOBS:
        for line in JOBS[name](range(options.seeds), options.jobs):
            print(f"{name}: {line}", flush=True)
