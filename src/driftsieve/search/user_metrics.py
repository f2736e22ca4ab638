"""A metric from whatever the user gave: one of our names, scikit-learn's, or their own scorer."""

import re
from typing import Any

from driftsieve.errors import InputError
from driftsieve.search.metrics import METRICS, Metric, detection_at


def make_metric(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    name = str(metric).lower()
    if asked := re.fullmatch(r"detection@(\d*\.?\d+(?:e-\d+)?)(%?)", name):
        rate = float(asked[1]) / (100 if asked[2] else 1)
        if rate >= 1:
            raise InputError(f"the rate in {metric!r} must be below 1, as in detection@0.01")
        return detection_at(rate)
    if known := METRICS.get(name.replace("-", "_")):
        return known
    from driftsieve.search.scikit_metrics import outside_metric

    return outside_metric(metric)
