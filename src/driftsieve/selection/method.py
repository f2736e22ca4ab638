"""What every selection method has in common, be it a selector or a classifier that selects."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from types import NoneType
from typing import Any, Self, TypeVar, dataclass_transform, get_args

import numpy as np

from driftsieve.cluster import Cluster, address_of
from driftsieve.data.dataset import Dataset
from driftsieve.data.sampling import to_seed
from driftsieve.errors import InputError
from driftsieve.learners.base import Learner
from driftsieve.learners.registry import learner_name
from driftsieve.models.base import Model
from driftsieve.search.checkpoint import CIRCUMSTANCES, Checkpoint
from driftsieve.search.loop import TimeBudget
from driftsieve.search.run import Run
from driftsieve.search.space import Space, make_space

Estimator = TypeVar("Estimator")


@dataclass_transform(kw_only_default=True)
def parameters(cls: type[Estimator]) -> type[Estimator]:
    """Write a constructor from the annotated and inherited fields, as scikit-learn wants it."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


# The learner for some features' rows, given the one that the method has found best, if any.
PickLearner = Callable[[Dataset, Learner | None], Learner]


@dataclass(frozen=True)
class Choice:
    """What a selector found."""

    mask: np.ndarray  # bool [features]
    learner: Learner | None = None  # the default model, if the search has weighted it
    curve: list[dict[str, Any]] = field(default_factory=list)  # quality against size and cost
    fading: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # set aside
    searched_rows: int | None = None  # if the search took a sample
    runners_up: np.ndarray = field(default_factory=lambda: np.arange(0))  # features, the best first


@dataclass(frozen=True)
class Trained:
    columns: np.ndarray  # the features that `model` takes, in that order
    model: Model
    learner: Learner  # what to fit on all features, for comparison
    name: str | None = None  # of a model that is more than one fit of `learner`
    choice: Choice = field(default_factory=lambda: Choice(np.zeros(0, bool)))  # a selector's
    # Of the benign training rows in order of time, each from a model that never saw its group.
    out_of_fold: np.ndarray | None = None

    @property
    def model_name(self) -> str:
        return self.name or learner_name(self.learner)


@parameters
class Method:
    """Parameters of every method.

    max_features : int
        The most features to keep.
    require : list of names, `*` patterns or positions
        Features that are always kept.
    costs : dict from name or `*` pattern to price, or one price per feature
        A feature that is not named costs 1.
    max_cost : float
        The most that the kept features may cost together.
    benign : class label
        As in `SubsetScorer`.
    budget : float
        Seconds after which the search stops, with the best subset so far.
    max_evaluations : int
        The same, counted in subsets proposed, and so repeatable.
    checkpoint : path
        Where progress is saved. Fitting again goes on from there, to the same result.
    client : distributed.Client or a scheduler's address
        Score subsets on that Dask cluster, to the same result.
    verbose : bool
        Show a progress bar.
    """

    random_state: Any = 0
    n_jobs: int | None = None
    max_features: int | None = None
    require: Any = None
    costs: Any = None
    max_cost: float | None = None
    benign: Any = None
    budget: float | None = None
    max_evaluations: int | None = None
    checkpoint: Any = None
    client: Any = None
    verbose: bool = False

    needs_attacks = True  # to learn from
    may_widen = False  # whether more features replace a choice that proves clearly worse

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(each.name for each in fields(self))}

    def with_params(self, **changes: Any) -> Self:
        twin = copy(self)
        vars(twin).update({"client": self.client} | changes)
        return twin

    def for_trial(self) -> Self:
        """The method for a run that is only measured, which may be a quicker one."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A live client cannot be copied, and so travels as its address."""
        return vars(self) | {"client": address_of(self.client)}

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        """Select features and fit a model on them; `choose` gives the learner for the subset."""
        raise NotImplementedError

    def start(self, data: Dataset, job: str | None = None, **others: Any) -> Run:
        """The run for these parameters. The `job` and `others` also decide its result."""
        require_at_least(self, 0, "budget", "max_cost")
        require_at_least(self, 1, "max_features", "max_evaluations")
        if self.max_features is not None and self.max_features > data.n_features:
            warnings.warn(
                f"asked for up to {self.max_features} features, and there are {data.n_features}",
                stacklevel=3,
            )
        cluster = None if self.client is None else Cluster(self.client)
        seed, checkpoint = to_seed(self.random_state), None
        if self.checkpoint is not None:
            seed = 0 if self.random_state is None else seed  # a fresh seed could not be resumed
            own = self.get_params(deep=False)
            settings = {
                "data": data,
                "method": type(self).__name__,
                "job": job,
                "seed (random_state)": seed,
                **{k: v for k, v in own.items() if k not in (*CIRCUMSTANCES, "random_state")},
                **{name: (value, own.get(name)) for name, value in others.items()},
            }
            checkpoint = Checkpoint(self.checkpoint, settings)
        return Run(
            seed,
            self.n_jobs,
            TimeBudget.within(self.budget),
            checkpoint,
            self.max_evaluations,
            self.verbose,
            cluster,
        )

    def space(self, data: Dataset, default_size: int | None = None) -> Space:
        """The subsets that these parameters allow. `default_size` stands in for `max_features`."""
        return make_space(
            data.names.tolist(),
            self.max_features,
            default_size,
            self.require,
            self.costs,
            self.max_cost,
        )


def name_of(choice: Any) -> str:
    """What to call a method or model that the user gave by name or as an object."""
    return choice.lower() if isinstance(choice, str) else type(choice).__name__


def require_at_least(method: Any, least: float, *names: str) -> None:
    """A parameter's annotation says whether it has to be whole, and whether it may be None."""
    kinds = {each.name: each.type for each in fields(method)}
    for name in names:
        value, is_whole = getattr(method, name), kinds[name] in (int, int | None)
        if value is None and NoneType in get_args(kinds[name]):
            continue
        if not (isinstance(value, Integral if is_whole else Real) and value >= least):  # type: ignore[operator]
            kind = "a whole number" if is_whole else "a number"
            raise InputError(f"{name} must be {kind} of at least {least}, not {value!r}")


def require_probabilities(method: Any, *names: str) -> None:
    require_at_least(method, 0, *names)
    for name in names:
        if (value := getattr(method, name)) is not None and value > 1:
            raise InputError(f"{name} must be between 0 and 1, not {value!r}")
