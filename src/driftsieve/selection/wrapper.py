from driftsieve.selection.base import Selector
from driftsieve.selection.method import parameters


@parameters
class WrapperSelector(Selector):
    search: str = "best-first"
