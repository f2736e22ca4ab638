"""A synthetic drifting data set whose truth is known."""

from datetime import date

import numpy as np
import polars as pl


def make_drifting(
    n_rows: int = 20_000,
    *,
    n_stable: int = 5,
    n_fading: int = 4,
    n_redundant: int = 3,
    n_noise: int = 20,
    attack_share: float = 0.25,
    attacks: tuple[str, ...] = ("ransomware",),
    months: int = 36,
    drift: bool = True,
    seed: int = 0,
) -> pl.DataFrame:
    """Make a synthetic table that drifts in a known way, to try methods on.

    The rows are in order of the date `seen`, and their `label` is `benign` or one of `attacks`.
    Each feature's name says how it behaves:

    - `stable_*` tell attacks apart equally well throughout. The first is text, the second a count.
    - `fading_*` start as the strongest features, and are useless after two thirds of the `months`,
      unless `drift` is false.
    - `redundant_*` are noisy copies of the last stable features.
    - `noise_*` are always useless. The first has missing values, and the second is a flag.

    >>> import driftsieve as ds
    >>> ds.make_drifting(100, n_stable=1, n_fading=1, n_redundant=0, n_noise=1).columns
    ['seen', 'stable_1', 'fading_1', 'noise_1', 'label']
    """
    rng = np.random.default_rng(seed)
    age = np.sort(rng.random(n_rows))
    is_attack = rng.random(n_rows) < attack_share
    kind = rng.integers(len(attacks), size=n_rows)
    strength = 3.0 * np.clip(1 - 1.5 * age * drift, 0, 1)

    def signal(shift: np.ndarray | float) -> np.ndarray:
        return rng.normal(size=n_rows) + shift * is_attack

    stable = [signal(1.8 + 1.5 * (len(attacks) > 1) * (kind == i)) for i in range(n_stable)]
    copies = [stable[-1 - i % n_stable] + 0.4 * signal(0) for i in range(n_redundant)]
    noise = [signal(0) for _ in range(n_noise)]
    stable[:1] = [
        np.array(["dns", "http", "ssh", "smb"])[np.digitize(x, [0, 1, 2])] for x in stable[:1]
    ]
    stable[1:2] = [np.exp(x + 3).astype(np.int64) for x in stable[1:2]]
    noise[:1] = [np.where(rng.random(n_rows) < 0.1, np.nan, x) for x in noise[:1]]
    noise[1:2] = [x > 0 for x in noise[1:2]]
    families = {
        "stable": stable,
        "fading": [signal(strength) for _ in range(n_fading)],
        "redundant": copies,
        "noise": noise,
    }
    features = {
        f"{family}_{number}": values.round(4) if values.dtype.kind == "f" else values
        for family, columns in families.items()
        for number, values in enumerate(columns, 1)
    }
    days = (age * months * 365.25 / 12).astype("timedelta64[D]")
    seen = np.datetime64(date(2021, 1, 1)) + days
    label = np.where(is_attack, np.array(attacks)[kind], "benign")
    return pl.DataFrame({"seen": seen, **features, "label": label}).fill_nan(None)
