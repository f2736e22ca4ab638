"""The progress bar of a search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from driftsieve.search.loop import SearchResult


@contextmanager
def progress_bar(
    shown: bool, expected: int | None
) -> Iterator[Callable[[SearchResult], None] | None]:
    """What to call with the search's state, to draw it on standard error."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("searching", BarColumn(), "{task.description}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=expected)

        def show(result: SearchResult) -> None:
            state = f"{result.proposals:,} subsets, best {result.merit:.4f} (Ctrl-C keeps it)"
            bar.update(task, completed=result.proposals, description=state)

        yield show
