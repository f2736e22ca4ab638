"""By name, the methods that choose some of the columns and leave the model to others."""

from collections.abc import Callable
from functools import partial

from driftsieve.methods.auto.selector import DriftSelector
from driftsieve.methods.boruta import BorutaSelector
from driftsieve.methods.cfs import CFSSelector
from driftsieve.methods.fesa import FeSASelector
from driftsieve.methods.genetic import GeneticSelector
from driftsieve.methods.hibfs import HIBFSSelector
from driftsieve.methods.importance import ImportanceSelector
from driftsieve.methods.info_gain import InfoGainSelector
from driftsieve.methods.l1 import L1Selector
from driftsieve.methods.mifs import MIFSSelector
from driftsieve.methods.mrmr import MRMRSelector
from driftsieve.methods.stability import StabilitySelector
from driftsieve.methods.svm_rfe import SVMRFESelector
from driftsieve.methods.wrapper import SEARCHES, WrapperSelector
from driftsieve.selection.base import Selector

SELECTORS: dict[str, Callable[[], Selector]] = {
    "auto": DriftSelector,
    "fesa": FeSASelector,
    "genetic": GeneticSelector,
    "hibfs": HIBFSSelector,
    "info-gain": InfoGainSelector,
    "mifs": MIFSSelector,
    "mrmr": MRMRSelector,
    "boruta": BorutaSelector,
    "l1": L1Selector,
    "stability": StabilitySelector,
    "importance": ImportanceSelector,
    "svm-rfe": SVMRFESelector,
    "cfs": CFSSelector,
    **{search: partial(WrapperSelector, search=search) for search in SEARCHES},
}
