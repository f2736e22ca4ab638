"""The options that a detector was fitted with, kept so that `update` can use them again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from driftsieve.detector.detector import Detector
from driftsieve.errors import InputError
from driftsieve.io.names import expand_columns, find_column
from driftsieve.selection.method import Method
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import Prepared

_KEPT = (
    *("method", "model", "settings", "max_features", "max_cost", "budget", "seed", "max_rows"),
    *("ignore", "use", "only", "require", "date_order", "decimal"),
)
_OBJECT = "(a Python object)"


def write_recipe(options: Options, method: Method, prepared: Prepared) -> dict[str, Any]:
    """The options that differ from the defaults, in JSON's types."""
    defaults = Options()
    recipe = {name: _plain(getattr(options, name)) for name in _KEPT}
    recipe = {k: v for k, v in recipe.items() if v != _plain(getattr(defaults, k))}
    if options.costs is not None:  # the prices themselves, since their file may be gone
        prices = zip(prepared.encoder.names, method.costs, strict=True)
        recipe["costs"] = {name: price for name, price in prices if price != 1}
    return recipe


def read_recipe(detector: Detector, given: Mapping[str, Any]) -> dict[str, Any]:
    """The detector's options, where `given` does not replace them."""
    recipe = dict(detector.training.get("recipe", {}))
    if given.get("method", recipe.get("method", "auto")) != recipe.get("method", "auto"):
        recipe.pop("settings", None)  # they were the other method's
    recipe = {name: value for name, value in recipe.items() if name not in given}
    for name, value in recipe.items():
        if _OBJECT in (value.values() if isinstance(value, dict) else [value]):
            raise InputError(
                f"the detector's {name} held a Python object, which no model file can; "
                "give it again"
            )
    return recipe


def for_columns(recipe: Mapping[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    """The recipe less its mentions of columns that are gone. A required one is still required."""
    kept = dict(recipe)
    for name in ("ignore", "use"):
        kept[name] = [each for each in recipe.get(name, ()) if _matches(each, columns)]
    if "costs" in recipe:
        kept["costs"] = {k: v for k, v in recipe["costs"].items() if find_column(k, columns)}
    return kept


def _matches(pattern: str, columns: Sequence[str]) -> bool:
    with suppress(InputError):
        return bool(expand_columns([pattern], columns))
    return False


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return _OBJECT if _OBJECT in items else items
    return value if value is None or isinstance(value, str | int | float) else _OBJECT
