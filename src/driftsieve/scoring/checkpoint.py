"""A checkpoint holds every figure measured so far.

A strategy's proposals follow from its seed and the figures it is told. So a search that starts
again replays itself from these figures, at no cost, up to where it stopped: no strategy, the
user's own included, has any state to save.
"""

import os
from pathlib import Path

import numpy as np

from driftsieve.errors import InputError, listing
from driftsieve.io.archive import read_archive, write_archive
from driftsieve.io.write import check_writable

FORMAT_VERSION = 1

Cache = dict[bytes, np.ndarray]  # a candidate's key -> float64 [folds, metrics]


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], settings: dict[str, str]) -> None:
        """`settings` identifies the run; a file from a run with other settings is refused."""
        check_writable(path)
        self.path, self.settings = path, settings
        self._caches: dict[str, Cache] = {}
        if not Path(path).exists():
            return
        with read_archive(path, "checkpoint", FORMAT_VERSION) as (content, arrays):
            saved = dict(content["settings"])
            if differing := [
                name for name in settings | saved if saved.get(name) != settings.get(name)
            ]:
                raise InputError(
                    f"{path}: this checkpoint is from a run with other {listing(differing)}; "
                    "delete it or name another file"
                )
            for name in content["caches"]:
                keys = map(bytes, arrays[f"{name}/keys"])
                self._caches[name] = dict(zip(keys, arrays[f"{name}/figures"], strict=True))

    def cache(self, name: str) -> Cache:
        """The figures of one scorer, which adds to them in place. Its keys are of one length."""
        return self._caches.setdefault(name, {})

    def save(self) -> None:
        caches = {name: dict(cache) for name, cache in list(self._caches.items()) if cache}
        arrays = {}
        for name, cache in caches.items():
            arrays[f"{name}/keys"] = np.frombuffer(b"".join(cache), np.uint8).reshape(
                len(cache), -1
            )
            arrays[f"{name}/figures"] = np.array(list(cache.values()))
        content = {"settings": self.settings, "caches": list(caches)}
        write_archive(self.path, "checkpoint", FORMAT_VERSION, content, arrays)
