"""Counting bytes with vector instructions, which `bytes.count` does not use."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

_STEP = 1 << 18  # the temporary arrays stay in the processor's cache


def count(data: bytes, pattern: bytes) -> int:
    """How many places in `data` start with a short `pattern`."""
    return sum(int(np.count_nonzero(found)) for found in _matches(data, pattern))


def counts_per_line(data: bytes, *marks: bytes) -> np.ndarray:
    """How often any of the one-byte `marks` occurs in each line that ends with a line feed."""
    counts, n_before = [np.zeros(1, np.int64)], 0
    for is_end, *found in zip(*(_matches(data, mark) for mark in (b"\n", *marks)), strict=True):
        # With a bit for each byte, the marks before a place are a few counts of set bits.
        bits = np.packbits(reduce(np.bitwise_or, found), bitorder="little")
        words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")
        totals = n_before + np.cumsum(np.bitwise_count(words), dtype=np.int64)
        ends = np.flatnonzero(is_end)
        word, bit = ends >> 6, (ends & 63).astype(np.uint64)
        counts.append(totals[word] - np.bitwise_count(words[word] >> bit))
        n_before = totals[-1]
    return np.diff(np.concatenate(counts))


def _matches(data: bytes, pattern: bytes) -> Iterator[np.ndarray]:
    """Whether the pattern starts at each place, a stretch at a time."""
    values, n_places = np.frombuffer(data, np.uint8), len(data) - len(pattern) + 1
    for start in range(0, n_places, _STEP):
        stop = min(start + _STEP, n_places)
        found = values[start:stop] == pattern[0]
        for shift, value in enumerate(pattern[1:], 1):
            found &= values[start + shift : stop + shift] == value
        yield found
