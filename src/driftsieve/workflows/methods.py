"""The table of methods, and a method set up from the user's options."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from driftsieve.data.control import ControlTable
from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError, no_such
from driftsieve.io.cells import read_numbers
from driftsieve.io.names import find_column
from driftsieve.learners.base import Learner
from driftsieve.learners.bayes import NaiveBayes
from driftsieve.learners.registry import BAYES_IN_STAGES, LEARNERS, make_learner
from driftsieve.methods.auto.validation import choose_learner
from driftsieve.methods.baselines import AllSelector
from driftsieve.methods.do_ids.classifier import DOIDSClassifier
from driftsieve.methods.novelty import NoveltyMethod
from driftsieve.methods.outside import as_selector
from driftsieve.methods.pca import PCAMethod
from driftsieve.methods.registry import SELECTORS
from driftsieve.methods.stacking.classifier import ScenarioStackingClassifier
from driftsieve.methods.vote import VoteSelector
from driftsieve.search.run import Run
from driftsieve.search.space import prices
from driftsieve.selection.base import Selector
from driftsieve.selection.method import Method, Trained, name_of
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import Prepared

METHODS: dict[str, Callable[[], Method]] = {
    **SELECTORS,
    "vote": VoteSelector,
    "do-ids": DOIDSClassifier,
    "scenario-stack": ScenarioStackingClassifier,
    "novelty": NoveltyMethod,
    "pca": PCAMethod,
    "all": AllSelector,
}


def make_method(options: Options, prepared: Prepared) -> Method:
    """The method that the options ask for. A named `--model` also scores its subsets, if it can."""
    if isinstance(options.method, Method):
        method = options.method
    elif not isinstance(options.method, str):
        method = as_selector(options.method)
    elif options.method.lower() in METHODS:
        method = METHODS[options.method.lower()]()
    else:
        raise no_such("method", options.method, METHODS)
    known = method.get_params(deep=False)
    given: dict[str, Any] = {
        "max_features": options.max_features,
        "require": list(options.require) or None,
        "costs": read_costs(options.costs, prepared),
        "max_cost": options.max_cost,
        "budget": options.budget,
        "random_state": options.seed or None,
        "n_jobs": options.jobs,
        "checkpoint": options.checkpoint,
        "client": options.scheduler,
        "verbose": options.verbose or None,
    }
    if not is_auto(options.model):
        if isinstance(options.model, str) and options.model.lower() not in LEARNERS:
            raise no_such("model", options.model, ["auto", *LEARNERS])
        make_learner(options.model)  # anything else that is no model is refused before the search
        if "model" in known and isinstance(options.method, str):
            given["model"] = options.model
    settings = _known_settings(options.settings or {}, known)
    if options.attacker_adds:
        _require_monotone(method, options)
    return method.with_params(**{k: v for k, v in given.items() if v is not None} | settings)


def _require_monotone(method: Method, options: Options) -> None:
    promise = "cannot promise that adding to a column never lowers the score (--attacker-adds)"
    if not (isinstance(method, Selector) and method.needs_attacks):
        raise InputError(
            f"the method {name_of(options.method)} builds a model of its own, which {promise}; "
            "use one that only selects columns, such as auto"
        )
    if not (is_auto(options.model) or make_learner(options.model).is_monotone):
        raise InputError(
            f"the model {name_of(options.model)} {promise}; use auto, linear or boosted"
        )


def train(method: Method, model: Any, data: Dataset, run: Run) -> Trained:
    with run.clock.stopping_on_ctrl_c():
        return method.train(data, run, partial(learner_for, model, run))


def is_auto(model: Any) -> bool:
    return isinstance(model, str) and model.lower() == "auto"


def learner_for(model: Any, run: Run, data: Dataset, found: Learner | None) -> Learner:
    """The learner of a detector on these rows. `found` is the method's own answer for `auto`."""
    learner = (found or choose_learner(data, run)) if is_auto(model) else make_learner(model)
    # Among many classes, the narrow densities of the rare ones would claim most benign rows.
    is_many_bayes = isinstance(learner, NaiveBayes) and data.n_classes > 2
    return BAYES_IN_STAGES if is_many_bayes else learner


def _known_settings(settings: Mapping[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    for name, value in settings.items():
        if name not in known:
            raise no_such("parameter", name, known)
        if type(known[name]) in (int, bool) and not isinstance(value, int):
            raise InputError(f"{name} must be like {known[name]!r}, not {value!r}")
    return settings


def read_costs(costs: Any, prepared: Prepared) -> list[float] | None:
    """A price per feature. `costs` may name columns that are no features."""
    if costs is None:
        return None
    listed = costs if isinstance(costs, Mapping) else _read_price_list(costs, prepared.columns)
    by_column = dict(zip(prepared.columns, prices(listed, prepared.columns).tolist(), strict=True))
    return [by_column[name] for name in prepared.encoder.names]


def _read_price_list(source: Any, columns: Sequence[str]) -> dict[str, float]:
    table = ControlTable(source)
    header = table.cells.columns
    if len(header) < 2:
        raise table.error("a price list has two columns, feature and cost")
    cells = table.cells[find_column("cost", header) or header[1]]
    others = table.cells.drop(cells.name)
    names = others[find_column("feature", others.columns) or others.columns[0]]
    table.refuse(names.is_null() | cells.is_null(), "a feature or its cost is missing")
    numbers, _ = read_numbers(cells, None)
    table.refuse(numbers.is_null(), "is not a number, or its decimal mark is in doubt", cells)
    listed: dict[str, float] = {}
    for row, (name, price) in enumerate(zip(names, numbers, strict=True)):
        with table.at(row):
            prices({name: price}, columns)
        if listed.setdefault(name, price) != price:
            raise table.error(f"{name!r} has another cost above", row)
    return listed
