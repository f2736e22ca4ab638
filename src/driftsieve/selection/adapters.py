"""Selectors around other selectors, which put them on equal terms in a comparison."""

from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.learners.external import seeded_clone
from driftsieve.selection.base import Selector, falling
from driftsieve.selection.info_gain import information_gain
from driftsieve.selection.method import parameters
from driftsieve.selection.run import Run


@parameters
class OutsideSelector(Selector):
    """Anything with `fit` and `get_support`.

    It sees one column per feature, with text as integer codes and gaps as the median. Classes are
    numbered from 0, and the attack is 1 where there are two.
    """

    selector: Any = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        from sklearn.impute import SimpleImputer

        filler = SimpleImputer(strategy="median", keep_empty_features=True)
        inputs = filler.fit_transform(data.matrix.values.astype(np.float64))
        selector = seeded_clone(self.selector, run.seed)
        selector.fit(inputs, data.is_attack.astype(np.int32) if data.n_classes == 2 else data.y)
        mask = np.zeros(data.n_features, bool)
        mask[selector.get_support()] = True
        if not mask.any():
            raise InputError("the selector kept no feature")
        return mask


@parameters
class ResizedSelector(Selector):
    """Another selector's choice, cut or filled up to `max_features` by information gain."""

    selector: Any = None

    def choose(self, data: Dataset, run: Run) -> np.ndarray:
        is_chosen = self.selector.choose(data, run)
        ranking = falling(information_gain(data, run.n_jobs))
        return self.space(data).fill(ranking[falling(is_chosen[ranking].astype(int))])
