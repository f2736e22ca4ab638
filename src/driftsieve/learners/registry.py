"""Models by name."""

from collections.abc import Callable
from typing import Any

from driftsieve.errors import InputError, no_such
from driftsieve.learners.base import Learner
from driftsieve.learners.bayes import NaiveBayes
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.composite import Blend, TwoStage, unwrapped
from driftsieve.learners.external import External
from driftsieve.learners.forest import Forest
from driftsieve.learners.linear import Linear
from driftsieve.learners.svm import SVM

BAYES_IN_STAGES = TwoStage(NaiveBayes(), NaiveBayes())

# Each takes the forest's size, which the others ignore.
LEARNERS: dict[str, Callable[[int], Learner]] = {
    "forest": Forest,
    "naive-bayes": lambda _: NaiveBayes(),
    "linear": lambda _: TwoStage(Linear(), Linear()),
    "boosted": lambda _: TwoStage(Boosted(), Boosted(n_rounds=60, learning_rate=0.3)),
    "svm": lambda _: TwoStage(SVM(), Linear()),
    "linear-svm": lambda _: TwoStage(SVM(kernel="linear"), Linear()),
}


def make_learner(model: Any, n_trees: int = 100) -> Learner:
    """The learner for a name or a scikit-learn classifier."""
    if isinstance(model, Learner):
        return model
    if isinstance(model, str):
        if model.lower() not in LEARNERS:
            raise no_such("model", model, LEARNERS)
        return LEARNERS[model.lower()](n_trees)
    if not hasattr(model, "fit"):
        raise InputError(f"model must be a name or a scikit-learn classifier, not {model!r}")
    return External(model)


def learner_name(learner: Learner) -> str:
    """Its name among the models, or else its settings."""
    named = {name: make(100) for name, make in LEARNERS.items()}
    if isinstance(learner, TwoStage) and isinstance(blend := unwrapped(learner.detect), Blend):
        return "+".join({type(unwrapped(each)).__name__.lower(): 0 for each in blend.members})
    if learner == BAYES_IN_STAGES:
        return "naive-bayes"
    return next((name for name in named if named[name] == learner), repr(learner))
