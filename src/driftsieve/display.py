"""What terminals, pages and notebooks share."""

from importlib import import_module


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that they are shown and never obeyed."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


class Displayed:
    """A result that a notebook shows as its report."""

    def _repr_html_(self) -> str:
        # By name and on demand, since results lie below the report and scoring never needs it.
        return import_module("driftsieve.report.page").notebook_html(self)
