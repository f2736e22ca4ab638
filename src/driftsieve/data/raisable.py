"""The features that `--attacker-adds` names. Models get a monotone constraint on them."""

from collections.abc import Sequence

import numpy as np

from driftsieve.data.encoding import Encoder
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import expand_columns


def raisable_features(
    patterns: Sequence[str], encoder: Encoder, columns: Sequence[str]
) -> np.ndarray:
    """Bool [features]: the numeric features that match. `columns` are all that the table has.

    Text cannot be raised, so it gets no constraint.
    """
    named = set(expand_columns(patterns, columns))
    is_named = np.array([name in named for name in encoder.names])
    is_raisable = is_named & (encoder.n_categories == 0)
    if texts := [name for name in encoder.vocabularies if name in named]:
        if not is_raisable.any():
            raise InputError(
                f"--attacker-adds is for flags and counts, and these hold text: {listing(texts)}"
            )
        notes.warning("--attacker-adds does not cover columns of text: %s", listing(texts))
    elif not is_raisable.any():
        notes.warning("--attacker-adds names no feature, so adding to them changes nothing")
    return is_raisable
