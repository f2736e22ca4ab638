"""Tells a renamed JSON key from one that is just left out because it has no value."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher

import numpy as np

from driftsieve.io.layouts import name_key
from driftsieve.io.names import normalise_name
from driftsieve.io.reading import Reading

_SAMPLE = 100  # records of a batch with a gap, and as many without
_ENOUGH = 20  # records, before a new key of unlike name is suspected


class RenamedKeys:
    """Finds new names: keys that training lacked, and that never occur together with the old
    key.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._known = set(
            map(normalise_name, [*reading.request.asked, *(reading.request.known or ())])
        )
        self._beside: dict[str, set[str]] = defaultdict(set)
        self._instead: dict[str, Counter[str]] = defaultdict(Counter)

    def check(
        self,
        name: str,
        is_gap: np.ndarray,
        keys_of: Callable[[int], Collection[str]],
        lines: Sequence[int],
    ) -> None:
        """Mark rows that have a similar key in place of `name`. For a dissimilar one, give a
        note.
        """
        beside, instead = self._beside[name], self._instead[name]
        for row in _sample(~is_gap):
            beside.update(keys_of(row))
        for keys in map(keys_of, _sample(is_gap)):
            if name not in keys:
                instead.update(key for key in keys if self._is_new(key, name))
        suspects = {key for key in instead if key not in beside}
        alike = {key for key in suspects if _are_alike(key, name)}
        for key in sorted(suspects - alike):
            if instead[key] >= _ENOUGH:
                self._reading.note(f"the new key {key!r} comes only without {name!r}; renamed?")
        for row in np.flatnonzero(is_gap).tolist() if alike else ():
            if found := alike.intersection(keys_of(row)):
                self._reading.malformed(lines[row], f"has {min(found)!r} in place of {name!r}")

    def _is_new(self, key: str, name: str) -> bool:
        return normalise_name(key) not in self._known or normalise_name(key) == normalise_name(name)


def _sample(is_chosen: np.ndarray) -> list[int]:
    rows = np.flatnonzero(is_chosen)
    return rows[:: -(len(rows) // _SAMPLE + 1)].tolist()  # from the end, where a change shows


def _are_alike(new: str, old: str) -> bool:
    short, long = sorted(map(name_key, (new[:200], old[:200])), key=len)
    is_part = short in long if len(short) > 2 else old in re.split(r"[\W\d_]", new)
    return is_part or SequenceMatcher(None, short, long).ratio() > 0.7
