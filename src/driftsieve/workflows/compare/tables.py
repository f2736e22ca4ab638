"""The same comparison on several tables, and the methods' ranks over them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from driftsieve.analysis.comparison import Comparison
from driftsieve.analysis.ranks import Ranking
from driftsieve.errors import InputError, listing, no_such
from driftsieve.workflows.compare.comparison import CompareOptions, plan_comparison
from driftsieve.workflows.options import TableOptions

OWN_OPTIONS = (*(each.name for each in fields(TableOptions)), "test", "folds", "period")


def compare_tables(
    tables: Any,
    methods: Any = None,
    *,
    per_table: Mapping[str, Mapping[str, Any]] | None = None,
    **keywords: Any,
) -> Ranking:
    """Run `compare` on each table, and rank the methods by `metric`. Keywords are `compare`'s.

    tables : dict from a name to a table or its files, or a list of paths
        A path is named by its file, less the endings.
    per_table : dict from a table's name to keywords
        What differs between tables: the roles of columns, `test`, `folds` and `period`.

    >>> import driftsieve as ds
    >>> tables = {f"site {seed}": ds.make_drifting(500, seed=seed) for seed in range(2)}
    >>> found = ds.compare_tables(tables, "info-gain", time="seen", model="naive-bayes")
    >>> sorted(found.mean_ranks)
    ['all', 'info-gain']
    """
    named, per_table = _named(tables), per_table or {}
    for name, own in per_table.items():
        if name not in named:
            raise no_such("table", name, named)
        if others := [key for key in own if key not in OWN_OPTIONS]:
            allowed = listing(OWN_OPTIONS, len(OWN_OPTIONS))
            raise InputError(f"{others[0]!r} cannot differ by table; {allowed} can")
    plans = {}
    for number, (name, table) in enumerate(named.items(), 1):  # all are checked before any is run
        protocol = CompareOptions(**keywords | dict(per_table.get(name, {})))
        if protocol.checkpoint is not None:
            protocol.checkpoint = f"{protocol.checkpoint}.{number}"
        with _in_table(name):
            plans[name] = plan_comparison(table, methods, protocol)
    done: dict[str, Comparison] = {}
    with suppress(KeyboardInterrupt):
        for name, plan in plans.items():
            with _in_table(name):
                if (comparison := plan.run()).interrupted:
                    break
            done[name] = comparison
    if not done:
        raise KeyboardInterrupt
    return Ranking.of(done, len(done) < len(plans))


def _named(tables: Any) -> dict[str, Any]:
    if isinstance(tables, Mapping) and tables:
        return {str(name): table for name, table in tables.items()}
    paths = tables if isinstance(tables, list | tuple) else []
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("tables are a dict from name to table, or a list of paths")
    names = [Path(path).name.partition(".")[0] for path in paths]
    named = {
        name if name and names.count(name) == 1 else str(path): path
        for name, path in zip(names, paths, strict=True)
    }
    if len(named) < len(paths):
        raise InputError("a table is named twice, and would count twice in the ranks")
    return named


@contextmanager
def _in_table(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in the table {name!r}: {error}") from error
