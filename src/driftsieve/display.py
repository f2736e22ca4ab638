"""What terminals, pages and notebooks share."""

from collections.abc import Callable
from typing import Any, ClassVar


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that they are shown and never obeyed."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


class Displayed:
    """A result that a notebook shows as its report."""

    render: ClassVar[Callable[[Any], str]]  # the package sets it, since reports lie above results

    def _repr_html_(self) -> str:
        return Displayed.render(self)
