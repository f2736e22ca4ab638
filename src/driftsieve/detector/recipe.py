"""The options that a detector was fitted with, kept so that `update` can use them again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from driftsieve.errors import InputError
from driftsieve.io.names import expand_columns, find_column

_OBJECT = "(a Python object)"


@dataclass(frozen=True)
class Recipe:
    """Keywords of `fit`. None is a keyword's default."""

    method: str | None = None
    model: str | None = None
    settings: dict[str, Any] | None = None
    max_features: int | None = None
    max_cost: float | None = None
    budget: float | None = None
    seed: Any = None
    max_rows: float | None = None
    ignore: list[str] | None = None
    use: list[str] | None = None
    only: list[str] | None = None
    require: list[str] | None = None
    attacker_adds: list[str] | None = None
    date_order: str | None = None
    decimal: str | None = None
    costs: dict[str, float] | None = None  # the prices themselves, since their file may be gone

    @classmethod
    def of(cls, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> "Recipe":
        """The keywords that differ from their defaults, in JSON's types."""
        plain = {each.name: _plain(given[each.name]) for each in fields(cls)}
        for name in ("ignore", "use", "only", "require", "attacker_adds"):
            plain[name] = list(map(str, given[name]))  # pandas may name a column by a number
        return cls(**{k: value for k, value in plain.items() if value != _plain(defaults[k])})

    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def with_keywords(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords, with those `given` in place of the recipe's."""
        recipe = {name: value for name, value in self.keywords().items() if name not in given}
        if "method" in given and given["method"] != (self.method or "auto"):
            recipe.pop("settings", None)  # they were the other method's
        for name, value in recipe.items():
            if _OBJECT in (value.values() if isinstance(value, dict) else [value]):
                raise InputError(
                    f"the detector's {name} held a Python object, which no model file can; "
                    "give it again"
                )
        return recipe | dict(given)

    def for_columns(self, columns: Sequence[str]) -> "Recipe":
        """The recipe without columns that are gone. A required column is still required."""
        return replace(
            self,
            ignore=[each for each in self.ignore or () if matches_any(each, columns)],
            use=[each for each in self.use or () if matches_any(each, columns)],
            attacker_adds=[each for each in self.attacker_adds or () if matches_any(each, columns)],
            costs=self.costs and {k: v for k, v in self.costs.items() if find_column(k, columns)},
        )


def matches_any(pattern: str, columns: Sequence[str]) -> bool:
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
