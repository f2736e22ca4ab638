"""The options of `fit`, and of the commands that share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True)
class TableOptions:
    """How to read a table. Options that name columns take exact names or else `*` patterns."""

    label: str | None = None
    benign: Any = None  # a value or `*` pattern, or a list of them
    unlabelled: Any = None  # likewise
    time: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()
    use: Sequence[str] = ()  # kept although the audit would leave them out
    only: Sequence[str] = ()
    date_order: str | None = None
    decimal: str | None = None
    max_rows: int = 1_000_000  # a longer table is sampled

    def __post_init__(self) -> None:
        for name in ("ignore", "use", "only", "require", "attacker_adds"):
            value = getattr(self, name, ())
            if value is None or isinstance(value, str):
                setattr(self, name, () if value is None else [value])

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords with which files are read."""
        return {"date_order": self.date_order, "decimal": self.decimal}


@dataclass(kw_only=True)
class Options(TableOptions):
    """All options of `fit`: how to read the table, and how to search."""

    method: Any = "auto"  # a name, or one of our selectors or selecting classifiers
    model: Any = "auto"  # a name or a scikit-learn classifier
    max_features: int | None = None
    require: Sequence[str] = ()
    attacker_adds: Sequence[str] = ()  # raising these never lowers a score
    costs: Any = None  # a file, or a dict from column or pattern to price
    max_cost: float | None = None
    budget: float | None = None
    settings: Mapping[str, Any] | None = None  # the method's own parameters
    seed: int = 0
    jobs: int | None = None
    checkpoint: Any = None
    scheduler: Any = None  # a Dask scheduler's address, or a distributed.Client
    verbose: bool = False
