"""Finding hashed ids among others, several times faster than a join of tables."""

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def first_places(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each uint64 hash in `keys`, its first place in `among`, or -1."""
    if not len(keys) or not len(among):
        return np.full(len(keys), -1, np.int32)
    n_bits = len(among).bit_length() + 2
    slots = (among >> np.uint64(64 - n_bits)).view(np.int64)
    table = np.full(1 << n_bits, -1, np.int32)
    table[slots[::-1]] = np.arange(len(among), dtype=np.int32)[::-1]  # the last write stays
    # Hashes that collide are looked up again in a second table, by their other bits.
    places = table.take(slots)
    lost = again = np.flatnonzero(among.take(places) != among)
    if keys is not among:
        places = table.take((keys >> np.uint64(64 - n_bits)).view(np.int64))
        again = np.flatnonzero((places >= 0) & (among.take(places) != keys))
    later = first_places(keys[again] * _MIXER, among[lost] * _MIXER)
    places[again] = np.append(lost, -1)[later]
    return places


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each distinct hash's first occurrence, and each hash's number among those."""
    places = first_places(keys, keys)
    is_first = places == np.arange(len(keys))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[places]
