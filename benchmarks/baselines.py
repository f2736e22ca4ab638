"""The baseline selectors against scikit-learn and WEKA: time, ratio and quality.

    DRIFTSIEVE_DATA=DIR python benchmarks/baselines.py [JOB...] [--generations N]

Every side runs on one thread. Start-up, compilation and file reading are left out. WEKA needs a
JDK and Debian's `weka` package, or the jar's path in WEKA_JAR.
"""

import argparse
import json
import lzma
import os
import subprocess
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from measure import FILES, as_numbers, data_folder, timed
from scipy.stats import spearmanr
from sklearn.feature_selection import RFE, mutual_info_classif
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import driftsieve as ds

ARFF = "network/nsl-kdd/KDDTrain+_20Percent.arff.xz"


def versus(peer, theirs, ours, quality):
    return f"{ours:.3f} s; {peer} {theirs:.3f} s; {theirs / ours:.1f}x; {quality}"


def two_classes(path):
    table = ds.read_table(path)
    return table[:, :41], (table[:, 41] != "normal").to_numpy()


def kdd_train(options):
    return two_classes(options.data / FILES["nsl-kdd"])


def run_weka(job, arff, repeats, generations=20):
    """Seconds (the best repeat, so with a warm JVM) and the result."""
    jar = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")
    java = ["java", "-XX:+UseSerialGC", f"-Dgenerations={generations}", "-cp", jar]
    command = [*java, Path(__file__).with_name("Weka.java"), job, arff, str(repeats)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def weka(job, options, repeats):
    with tempfile.TemporaryDirectory() as folder:
        arff = Path(folder, "data.arff")
        arff.write_bytes(lzma.decompress((options.data / ARFF).read_bytes()))
        return run_weka(job, arff, repeats, options.generations)


def info_gain(options):
    X, y = two_classes(options.data / ARFF)
    ours, selector = timed(lambda: ds.InfoGainSelector(n_jobs=1).fit(X, y), 5)
    theirs, gains = weka("info-gain", options, 5)
    return versus("WEKA", theirs, ours, f"gains within {abs(selector.scores_ - gains).max():.0e}")


def cfs(options):
    X, y = two_classes(options.data / ARFF)
    ours, selector = timed(lambda: ds.CFSSelector(n_jobs=1).fit(X, y), 5)
    theirs, subset = weka("cfs", options, 5)
    is_same = selector.get_support(indices=True).tolist() == subset
    return versus("WEKA", theirs, ours, f"{'the same' if is_same else 'another'} subset")


def wrapper(options):
    X, y = two_classes(options.data / ARFF)
    selector = ds.WrapperSelector(
        search="genetic-search", model="naive-bayes", generations=options.generations, n_jobs=1
    )
    ours, _ = timed(lambda: selector.fit(X, y), 3)
    theirs, subset = weka("wrapper", options, 1)
    scorer = ds.SubsetScorer(X, y, model="naive-bayes", cv=5, metric="accuracy", random_state=1)
    scores = scorer.score([selector.support_, np.isin(np.arange(X.width), subset)])
    return versus("WEKA", theirs, ours, "accuracy {:.4f} against {:.4f}".format(*scores))


def svm_rfe(options):
    X, y = kdd_train(options)
    X = minmax_scale(as_numbers(X))
    ours, selector = timed(lambda: ds.SVMRFESelector(max_features=15, n_jobs=1).fit(X, y), 3)
    theirs, peer = timed(lambda: RFE(LinearSVC(), n_features_to_select=15).fit(X, y))
    return versus("RFE", theirs, ours, f"{sum(selector.support_ & peer.support_)} of 15 the same")


def mutual_information(options):
    X, y = kdd_train(options)
    X = as_numbers(X)
    ours, scores = timed(lambda: ds.mutual_information(X, y, n_jobs=1), 3)
    theirs, peer = timed(lambda: mutual_info_classif(X, y, random_state=0))
    quality = f"rank correlation {spearmanr(scores, peer).statistic:.3f}"
    return versus("mutual_info_classif", theirs, ours, quality)


def hibfs(options):
    X, y = kdd_train(options)
    table, lines = X.with_columns(label=y.astype(int)), []
    for seed in range(3):
        train, test = train_test_split(np.arange(len(y)), stratify=y, random_state=seed)
        start = time.perf_counter()
        detector = ds.fit(table[train], method="hibfs", model="svm", seed=seed, jobs=1)
        seconds = time.perf_counter() - start
        accuracy = (detector.score(X[test])["alert"].to_numpy() == y[test]).mean()
        lines.append(f"accuracy {accuracy:.4f}, {len(detector.features)} features, {seconds:.1f} s")
    return "; ".join(lines)


def memory(options):
    with zipfile.ZipFile(options.data / "malware/elderan/RansomwareData.zip") as archive:
        cells = np.loadtxt(archive.open("RansomwareData.csv"), np.int16, delimiter=",")
    X, y = pl.from_numpy(cells[:, 3:].astype(np.int8)), cells[:, 1].copy()
    del cells
    process, lines = psutil.Process(), []
    for selector in (ds.InfoGainSelector(), ds.FeSASelector()):
        fit, peak = threading.Thread(target=selector.fit, args=(X, y)), 0
        fit.start()
        while fit.is_alive():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
        lines.append(f"{selector!r} kept {selector.support_.sum()}, peak {peak / 1e9:.2f} GB")
    return "; ".join(lines)


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (memory, info_gain, cfs, wrapper, svm_rfe, mutual_information, hibfs)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--generations", type=int, default=20, help="of the wrapper's search")
    parser.set_defaults(data=data_folder())
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.jobs or JOBS:
            print(f"{name}: {JOBS[name](options)}", flush=True)
