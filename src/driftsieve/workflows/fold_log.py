"""The checkpoint of a comparison: the folds that are finished, with the times they took."""

import hashlib
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from driftsieve import __version__
from driftsieve.analysis.comparison import FoldResult
from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.io.archive import read_archive, write_archive
from driftsieve.io.write import check_writable
from driftsieve.workflows.fold_job import FoldJob

_KIND, _FORMAT_VERSION = "comparison checkpoint", 1


class FoldLog:
    """A result is filed under all that decides it, so methods and repeats can be added later."""

    def __init__(self, path: Any, data: Dataset) -> None:
        check_writable(path)
        self.path, self.rows = path, data.fingerprint()
        self._results: dict[str, FoldResult] = {}
        if Path(path).exists():
            with read_archive(path, _KIND, _FORMAT_VERSION) as (content, _):
                if content["rows"] != self.rows:
                    raise InputError(
                        f"{path}: this checkpoint is from a run with other data; "
                        "delete it or name another file"
                    )
                self._results = {k: FoldResult(**v) for k, v in dict(content["results"]).items()}

    def find(self, job: FoldJob) -> FoldResult | None:
        return self._results.get(_key(job))

    def add(self, job: FoldJob, result: FoldResult) -> None:
        """A run that failed or was cut short gets another try."""
        if not result.error and not result.cut_short:
            self._results[_key(job)] = result
            results = {key: asdict(each) for key, each in self._results.items()}
            content = {"rows": self.rows, "results": results}
            write_archive(self.path, _KIND, _FORMAT_VERSION, content, {})


def _key(job: FoldJob) -> str:
    settings = {
        name: type(value) if hasattr(value, "get_params") else value  # its parts are listed too
        for name, value in job.method.get_params().items()
        if not name.endswith(("budget", "n_jobs", "verbose"))
    }
    place = (job.name, job.repeat, job.number, job.seed, job.is_only_fold)
    described = repr((__version__, type(job.method), settings, job.model, job.metric, place))
    rows = b"|".join(side.tobytes() for side in job.fold)
    return hashlib.sha256(re.sub(" at 0x[0-9a-f]+", "", described).encode() + rows).hexdigest()
