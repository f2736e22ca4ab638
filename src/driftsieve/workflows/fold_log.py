"""The checkpoint of a comparison: the folds that are finished, with the times they took."""

from dataclasses import asdict
from typing import Any

from driftsieve.analysis.comparison import FoldResult
from driftsieve.data.dataset import Dataset
from driftsieve.scoring.checkpoint import Checkpoint
from driftsieve.scoring.digest import digest
from driftsieve.workflows.fold_job import FoldJob
from driftsieve.workflows.options import Options

_SHARED = ("seed", "model", "max_features", "require", "costs", "max_cost", "settings")


class FoldLog:
    """A result is filed under all that decides it, so methods and repeats can be added later."""

    def __init__(self, data: Dataset, options: Options, **protocol: Any) -> None:
        shared = {name: getattr(options, name) for name in _SHARED}
        settings = {"data": data, "job": "compare", **shared, **protocol}
        self._checkpoint = Checkpoint(options.checkpoint, settings)

    def find(self, job: FoldJob) -> FoldResult | None:
        saved = self._checkpoint.section("runs").get(digest(job))
        return saved and FoldResult(**saved)

    def add(self, job: FoldJob, result: FoldResult) -> None:
        """A run that failed or was cut short gets another try."""
        if not result.error and not result.cut_short:
            self._checkpoint.add("runs", {digest(job): asdict(result)})
