"""Short names for settings, by which a checkpoint knows its run and its figures."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset

# These parameters change how a run goes, never what it finds.
CIRCUMSTANCES = ("budget", "checkpoint", "client", "n_jobs", "verbose")


def digest(value: Any) -> str:
    """A short name for a setting, which is the same in every process."""
    return hashlib.sha256(repr(_spelled_out(value)).encode()).hexdigest()[:16]


def _spelled_out(value: Any) -> Any:
    """A plain `repr` holds addresses, abridges arrays and estimators, and confuses lambdas."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Dataset):
        return value.fingerprint()
    if isinstance(value, list | tuple | np.ndarray):
        return [_spelled_out(item) for item in value]
    if isinstance(value, Mapping):
        return _spelled_out(list(value.items()))
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, FunctionType):
        if str(value.__module__).startswith("driftsieve."):
            return "built in"  # a metric's name tells it; its bytecode changes with each release
        return _spelled_out([value.__code__, value.__defaults__])
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _spelled_out(value.co_consts)
    if isinstance(value, partial):
        return _spelled_out([value.func, value.args, value.keywords])
    if not isinstance(value, type):
        if hasattr(value, "get_params"):
            own = value.get_params(deep=False).items()
            return type(value).__name__, _spelled_out([p for p in own if p[0] not in CIRCUMSTANCES])
        if is_dataclass(value):
            return type(value).__name__, _spelled_out(
                [getattr(value, f.name) for f in fields(value)]
            )
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))
