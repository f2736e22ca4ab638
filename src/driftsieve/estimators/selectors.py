"""Each selector as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsieve.estimators.base import TableEstimator
from driftsieve.methods import (
    baselines,
    boruta,
    cfs,
    fesa,
    genetic,
    hibfs,
    importance,
    info_gain,
    l1,
    mifs,
    mrmr,
    outside,
    stability,
    svm_rfe,
    vote,
    wrapper,
)
from driftsieve.methods.auto import selector as auto
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Choice


class SelectorEstimator(SelectorMixin, TableEstimator, Selector):
    """After `fit`: `support_` (bool [features]) and `evaluations_` (subsets scored)."""

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        """With `time`, subsets are judged on later rows; else with `groups`, on other groups."""
        data, _ = self._read(X, y, time, groups)
        run = self.start(data)
        self._keep(self.select(data, run))
        self.evaluations_ = run.evaluations
        return self

    def _keep(self, choice: Choice) -> None:
        self.support_ = choice.mask

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`."""
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        if isinstance(X, pl.DataFrame) and (wanted or get_config()["transform_output"]) == "polars":
            # scikit-learn would go through one array, and lose the types of mixed columns.
            validate_data(self, X, reset=False, skip_check_array=True)
            return X[:, self.get_support(indices=True)]
        return super().transform(X)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class AllSelector(SelectorEstimator, baselines.AllSelector): ...


class BorutaSelector(SelectorEstimator, boruta.BorutaSelector): ...


class CFSSelector(SelectorEstimator, cfs.CFSSelector): ...


class DriftSelector(SelectorEstimator, auto.DriftSelector):
    def _keep(self, choice: Choice) -> None:
        self.support_, self.curve_, self.fading_ = choice.mask, choice.curve, choice.fading


class FeSASelector(SelectorEstimator, fesa.FeSASelector): ...


class GeneticSelector(SelectorEstimator, genetic.GeneticSelector): ...


class HIBFSSelector(SelectorEstimator, hibfs.HIBFSSelector): ...


class ImportanceSelector(SelectorEstimator, importance.ImportanceSelector): ...


class InfoGainSelector(SelectorEstimator, info_gain.InfoGainSelector): ...


class L1Selector(SelectorEstimator, l1.L1Selector): ...


class MIFSSelector(SelectorEstimator, mifs.MIFSSelector): ...


class MRMRSelector(SelectorEstimator, mrmr.MRMRSelector): ...


class StabilitySelector(SelectorEstimator, stability.StabilitySelector): ...


class StrategySelector(SelectorEstimator, outside.StrategySelector): ...


class SVMRFESelector(SelectorEstimator, svm_rfe.SVMRFESelector): ...


class VoteSelector(SelectorEstimator, vote.VoteSelector): ...


class WrapperSelector(SelectorEstimator, wrapper.WrapperSelector): ...
