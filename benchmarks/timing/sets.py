"""The named sets of rows. Each group is a line of the summary in docs/performance.md."""

from typing import NamedTuple


class Group(NamedTuple):
    job: str
    peer: str
    patterns: str  # separated by spaces


SETS = {
    "targets": [
        Group("Default `fit` on the trials", "one LightGBM fit, no selection", "fit-trial:*"),
        Group("Default `fit` on synthetic tables", "`RFECV` with LightGBM", "python-fit:*"),
        Group("Scoring feature subsets with a forest", "scikit-learn-intelex", "forest-subsets:*"),
        Group("Scoring a table with boosted trees", "the same trees by tl2cgen", "compiled:*"),
        Group("`score_one`", "LightGBM's `Booster.predict`", "score-one:*"),
        Group("`adapt`", "refitting LightGBM", "adapt:*"),
        Group("A period of `replay`", "refitting LightGBM", "replay:*"),
        Group("Ten times the rows or columns", "the same command on a tenth", "scale-*"),
    ],
    "headline": [],
}
