"""Find the few features that keep a security detector working on next year's data.

Names are imported on first use, so that the command starts at once and scoring never loads a
training library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AllSelector": "selection.everything",
    "CFSSelector": "selection.cfs",
    "DOIDSClassifier": "ensembles.do_ids",
    "Detector": "detector.detector",
    "DriftSelector": "selection.auto.selector",
    "FeSASelector": "selection.fesa",
    "ForestClassifier": "ensembles.forest",
    "GeneticSelector": "selection.genetic",
    "HIBFSSelector": "selection.hibfs",
    "InfoGainSelector": "selection.info_gain",
    "InputError": "errors",
    "MIFSSelector": "selection.mifs",
    "SVMRFESelector": "selection.svm_rfe",
    "ScenarioStackingClassifier": "ensembles.stacking",
    "Strategy": "search.strategy",
    "StrategySelector": "selection.strategy",
    "SubsetScorer": "scoring.scorer",
    "WrapperSelector": "selection.wrapper",
    "audit": "workflows.audit",
    "compare": "workflows.compare",
    "drift": "analysis.drift",
    "evaluate": "analysis.evaluation",
    "export_onnx": "detector.onnx_export",
    "extract_history": "extract",
    "extract_insider": "extract",
    "extract_labels": "extract",
    "extract_sandbox": "extract",
    "extract_windows": "extract",
    "fit": "workflows.fit",
    "load": "detector.detector",
    "make_drifting": "synthetic",
    "mutual_information": "selection.mutual_information",
    "read_table": "io.table",
    "run_search": "search.loop",
    "select": "workflows.select",
    "update": "workflows.update",
    "write_report": "report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'driftsieve' has no attribute {name!r}")
    return getattr(import_module(f"driftsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
