"""Find the few features that keep a security detector working on next year's data.

Names are imported on first use, so that the command starts at once and scoring never loads a
training library.
"""

from importlib import import_module
from typing import Any

from driftsieve.display import Displayed

__version__ = "0.1.0"

_HOMES = {
    "AllSelector": "estimators.selectors",
    "BoostedClassifier": "estimators.classifiers",
    "BorutaSelector": "estimators.selectors",
    "CFSSelector": "estimators.selectors",
    "DOIDSClassifier": "estimators.classifiers",
    "Detector": "detector.detector",
    "DetectorClassifier": "estimators.detector",
    "DriftSelector": "estimators.selectors",
    "FeSASelector": "estimators.selectors",
    "ForestClassifier": "estimators.classifiers",
    "GeneticSelector": "estimators.selectors",
    "HIBFSSelector": "estimators.selectors",
    "ImportanceSelector": "estimators.selectors",
    "InfoGainSelector": "estimators.selectors",
    "InputError": "errors",
    "L1Selector": "estimators.selectors",
    "MIFSSelector": "estimators.selectors",
    "MRMRSelector": "estimators.selectors",
    "NoveltyDetector": "estimators.novelty",
    "SVMRFESelector": "estimators.selectors",
    "ScenarioStackingClassifier": "estimators.classifiers",
    "StabilitySelector": "estimators.selectors",
    "Strategy": "search.loop",
    "StrategySelector": "estimators.selectors",
    "SubsetScorer": "search.scorer",
    "VoteSelector": "estimators.selectors",
    "WrapperSelector": "estimators.selectors",
    "adapt": "workflows.adapt.adaptation",
    "audit": "workflows.audit",
    "compare": "workflows.compare.comparison",
    "compare_tables": "workflows.compare.tables",
    "drift": "analysis.drift",
    "evaluate": "analysis.evaluation",
    "export_onnx": "detector.onnx_export",
    "extract_flows": "extract",
    "extract_history": "extract",
    "extract_insider": "extract",
    "extract_labels": "extract",
    "extract_sandbox": "extract",
    "extract_windows": "extract",
    "find_incidents": "detector.policy.triage",
    "fit": "workflows.fit",
    "label_incidents": "live.verdicts",
    "load": "detector.detector",
    "make_drifting": "synthetic",
    "mutual_information": "methods.mutual_information",
    "read_incidents": "live.verdicts",
    "read_table": "io.table",
    "replay": "workflows.replay",
    "run_search": "search.loop",
    "select": "workflows.select",
    "to_latex": "report.tables",
    "to_markdown": "report.tables",
    "update": "workflows.update",
    "watch": "live.watcher",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'driftsieve' has no attribute {name!r}")
    return getattr(import_module(f"driftsieve.{_HOMES[name]}"), name)


def _notebook_html(result: Displayed) -> str:
    return import_module("driftsieve.report.page").notebook_html(result)


Displayed.render = _notebook_html


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
