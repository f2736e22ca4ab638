"""The named sets of rows. Each group is a line of the summary in docs/performance.md."""

from fnmatch import fnmatch
from typing import NamedTuple


class Group(NamedTuple):
    title: str
    peer: str
    jobs: str  # patterns, separated by spaces
    inputs: str = "*"

    def holds(self, row):
        job, _, given = row.partition(":")
        is_job = any(fnmatch(job, each) for each in self.jobs.split())
        return is_job and any(fnmatch(given, each) for each in self.inputs.split())


_THREE = "tiny floats sparse-counts"
_USING = "{0}-score {0}-explain {0}-evaluate {0}-drift"
SETS = {
    "targets": [
        Group(
            "Default `fit`, on the trials", "one LightGBM fit, which selects nothing", "fit-trial"
        ),
        Group("Default `fit`, on synthetic tables", "`RFECV` with LightGBM", "python-fit"),
        Group("Scoring subsets with a forest", "scikit-learn-intelex", "forest-subsets"),
        Group("Scoring a table with boosted trees", "the same trees by tl2cgen", "compiled"),
        Group("The same from a data frame, with its checks", "the same", "compiled-from-frame"),
        Group("`score_one`", "LightGBM's `Booster.predict`", "score-one"),
        Group("`adapt`", "refitting LightGBM", "adapt"),
        Group("The first month of a `replay`", "refitting LightGBM", "replay"),
        Group("Ten times the rows or columns", "the same command on a tenth", "scale-*"),
    ],
    "headline": [
        Group(
            "Forest: fit, predict", "intelex, YDF, fastforest", "forest-fit forest-predict", _THREE
        ),
        Group(
            "Boosted trees: fit, predict",
            "LightGBM, XGBoost",
            "boosted-fit boosted-predict",
            _THREE,
        ),
        Group(
            "Linear and naive Bayes: fit, predict",
            "scikit-learn, intelex",
            "linear-fit linear-predict naive-bayes-fit naive-bayes-predict",
            _THREE,
        ),
        Group("SVM: fit, predict", "scikit-learn, intelex", "svm-fit svm-predict", "tiny floats"),
        Group("`genetic`, per subset", "sklearn-genetic-opt", "method-genetic-[fn]*", "nsl-kdd"),
        Group("`info-gain`, `cfs`", "WEKA", "method-info-gain method-cfs", "nsl-kdd mlran"),
        Group(
            "`mrmr`, `boruta`, `l1`, `importance`, `svm-rfe`",
            "NumPy, BorutaPy, scikit-learn, LightGBM",
            "method-mrmr method-boruta method-l1 method-importance method-svm-rfe",
            "nsl-kdd mlran",
        ),
        Group("`novelty`", "PyOD's kNN", "method-novelty", "ransomware nsl-kdd luflow"),
        Group(
            "`audit`, `compare`, `fit --method all`",
            "a short script",
            "python-audit python-compare python-fit-all",
            _THREE,
        ),
        Group(
            "`score`, with reasons too, `evaluate`, `drift`",
            "a short script",
            _USING.format("python"),
            _THREE,
        ),
        Group(
            "The same as commands, with start-up", "that script", _USING.format("command"), "floats"
        ),
        Group("`extract sandbox`", "msgspec", "extract-sandbox extract-tokens"),
        Group("The other extractors", "pandas, pyarrow, zat", "extract-[!st]*"),
        Group(
            "Reading CSV, Parquet, JSON lines",
            "polars",
            "read-csv read-parquet read-jsonl",
            "floats flows.csv conn.jsonl",
        ),
        Group("Reading Zeek, ARFF", "zat, SciPy", "read-zeek read-arff", "floats conn.log"),
        Group("`watch`", "`score` on the same log", "watch-windows", "1m"),
        Group("`driftsieve --help`", "", "start-help"),
        Group("`fit` of 5 million rows", "", "big-fit", "5m"),
        Group("`score` of 5 million rows", "", "big-score", "5m"),
    ],
}
