"""Results regrouped for the tables that show them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from driftsieve.analysis.comparison import Comparison, Summary
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.importance import Importance, permutation_importance
from driftsieve.data.audit import Finding
from driftsieve.detector.detector import Detector
from driftsieve.report.charts import Axis

_MOST_CLASSES = 41  # benign and 40 attacks


class Confusion(NamedTuple):
    names: list[str]
    counts: list[list[int]]  # [true, predicted]; one line more than `names` if classes were merged
    n_merged: int


def confusion(evaluation: Evaluation) -> Confusion:
    """Benign first, then the classes that occur, by size. The smallest of very many are merged."""
    counts, places = evaluation.confusion, np.arange(len(evaluation.classes))
    rows, claimed = counts.sum(axis=1), counts.sum(axis=0)
    order = np.lexsort((-claimed, -rows, places != evaluation.benign))
    order = order[(rows + claimed > 0)[order] | (order == evaluation.benign)]
    starts = np.arange(min(len(order), _MOST_CLASSES + 1))
    merged = np.add.reduceat(np.add.reduceat(counts[np.ix_(order, order)], starts), starts, axis=1)
    names = [str(evaluation.classes[place]) for place in order[:_MOST_CLASSES]]
    return Confusion(names, merged.tolist(), len(order) - len(names))


def importances(detector: Detector) -> list[Importance]:
    """Permutation importances. They are measured only for a report, so `fit` stays quick."""
    sample = detector.fit_result and detector.fit_result.spared
    if not sample:
        return []
    return permutation_importance(detector.fit_result.calibrated, sample, detector.training["seed"])


def figures_of(evaluations: Mapping[str, Evaluation | None]) -> list[tuple[str, dict[str, Any]]]:
    return [(title, each.figures()) for title, each in evaluations.items() if each]


def others(findings: list[Finding], left_out: list[Finding]) -> list[Finding]:
    """The findings that did not leave a column out."""
    gone = {finding.column for finding in left_out}
    return [finding for finding in findings if finding.column not in gone]


def by_message(findings: Iterable[Finding]) -> list[tuple[str, list[str]]]:
    """Each message once, with the columns that it concerns."""
    columns: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        columns[finding.message] += [] if finding.column is None else [finding.column]
    return list(columns.items())


def ranked(comparison: Comparison) -> list[Summary]:
    """The methods with a figure, best first; of equals, the one with fewer features."""
    sign, metric = comparison.sign, comparison.metric
    measured = [each for each in comparison.summaries if np.isfinite(each.mean.get(metric, np.nan))]
    return sorted(measured, key=lambda each: (-sign * each.mean[metric], each.n_features))


def difference_axis(summaries: list[Summary]) -> Axis:
    ends = [end for each in summaries for end in vars(each.difference).values()]
    return Axis.around("", [0, *ends])


def most_selected(summaries: list[Summary]) -> list[str]:
    """The features that any of these methods chose, the most often chosen first."""
    totals: Counter[str] = Counter()
    for each in summaries:
        totals.update(each.chosen)
    return [feature for feature, _ in totals.most_common()]
