"""How each row of a table of users or hosts departs from their own past, and from their peers'.

A row's features depend on its own values and on rows with a strictly earlier time. So rows of one
entity and time are merged into a step, the past is summed up per step, and each row is then
compared with the state before its step.
"""

import re
from collections.abc import Sequence

import polars as pl

from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import Summary, as_table
from driftsieve.io.names import expand_columns, require_column
from driftsieve.io.table import Sources
from driftsieve.io.times import parse_times
from driftsieve.kernels.rarity import rarity

# Lengths in steps. The settled past ends well before the present, so that a change which lasts
# for weeks does not become its own baseline.
_SETTLING_STEPS = 60
_RECENT_STEPS = 20
_RARITY_STEPS = 250
_TREND_HALF_LIFE = 2
_RATE_HALF_LIFE = 5

_LABEL_WORDS = frozenset(
    "label labels class target y scenario truth verdict attack malicious malware benign insider"  # noqa: SIM905
    " threat anomaly anomalous fraud compromised incident bad evil redteam family".split()
)


def extract_history(
    data: pl.DataFrame | Sources,
    *,
    group: str,
    time: str,
    label: str | None = None,
    peer: str | None = None,
    ignore: Sequence[str] = (),
    use: Sequence[str] = (),
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """The table, in its own order, with `COLUMN:FEATURE` columns added for each numeric column.

    `label`, `ignore` and columns named like a label get no history; `use` overrules the last.
    With `peer`, a column such as a role, rows are also compared with the past of their peers.
    """
    table = as_table(data, date_order)
    roles = [require_column(name, table.columns) for name in (group, time, peer, label) if name]
    measures = _measures(table, roles, ignore, use)
    if label is None:
        notes.info("if one of these is the label, name it with --label: %s", listing(measures, 30))
    times = parse_times(table[roles[1]], date_order=date_order)
    entities = _Steps(table[roles[0]], times)
    peers = _Steps(table[roles[2]], times) if peer else None
    if entities.n_unplaced:
        notes.warning("%s rows lack a group or a time, so have no past", f"{entities.n_unplaced:,}")

    added = [entities.days_since_previous().alias("history:days_since_previous")]
    for name in measures:
        values = table[name].cast(pl.Float64)
        values = values.set(~values.is_finite().fill_null(True), None)
        features = entities.beside_past(values, _own_past()).select(**_own_features())
        features = features.with_columns(rarity=entities.rarity(values))
        if peers:
            from_peers = peers.beside_past(values, [_moments()]).select(
                peer_z=_departure(pl.col("value"))
            )
            features = features.hstack(from_peers)
        added += [column.alias(f"{name}:{column.name}") for column in features]
    if taken := [column.name for column in added if column.name in table.columns]:
        raise InputError(f"the table already has history columns: {listing(taken, 3)}")
    if summary is not None:
        summary |= {"measures": measures, "added": [column.name for column in added]}
    return table.hstack([column.cast(pl.Float32) for column in added])


def _measures(
    table: pl.DataFrame, roles: list[str], ignore: Sequence[str], use: Sequence[str]
) -> list[str]:
    """Chosen by name and type alone, so that later rows cannot change the choice."""
    left_out = {*roles, *expand_columns(ignore, table.columns)}
    wanted = expand_columns(use, table.columns)
    numeric = [
        name
        for name, dtype in table.schema.items()
        if name not in left_out and (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null))
    ]
    suspects = [name for name in numeric if _is_named_like_label(name) and name not in wanted]
    if suspects:
        notes.warning("no history for what may be labels (--use overrules): %s", listing(suspects))
    measures = [name for name in numeric if name not in suspects]
    if not measures:
        raise InputError("there is no numeric column to build a history of")
    return measures


def _is_named_like_label(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return not _LABEL_WORDS.isdisjoint(word.lower() for word in words)


class _Steps:
    """The distinct (entity, time) pairs of a table, numbered by entity and then by time."""

    def __init__(self, entities: pl.Series, times: pl.Series) -> None:
        rows = pl.DataFrame({"entity": entities.rank("dense"), "time": times})
        self._steps = rows.drop_nulls().unique().sort("entity", "time")
        numbered = self._steps.with_row_index("step")
        self._step = rows.join(numbered, ["entity", "time"], "left", maintain_order="left")["step"]
        self.n_unplaced = self._step.null_count()

    def days_since_previous(self) -> pl.Series:
        gap = pl.col("time").diff().over("entity").dt.total_microseconds() / 86_400e6
        return self._steps.select(gap).to_series().gather(self._step)

    def rarity(self, values: pl.Series) -> pl.Series:
        """How seldom the last steps of each row's settled past reached its value."""
        rows = pl.DataFrame({"step": self._step, "value": values}).drop_nulls("step")
        tops = rows.group_by("step").max().sort("step")["value"]
        place = pl.int_range(pl.len()).over("entity")
        first = pl.int_range(pl.len()) - place
        stop = first + _settled_end(place - 1) + 1
        windows = self._steps.select(
            start=pl.max_horizontal(first, stop - _RARITY_STEPS), stop=stop
        )
        starts, stops = (ends.gather(self._step).fill_null(0) for ends in windows)
        arrays = (each.to_numpy(writable=True) for each in (values, tops, starts, stops))
        return pl.Series(rarity(*arrays), nan_to_null=True)

    def beside_past(self, values: pl.Series, stages: list[dict[str, pl.Expr]]) -> pl.DataFrame:
        """Each row's `value` beside the state that `stages` had reached before its step."""
        value = pl.col("value")
        rows = pl.DataFrame({"step": self._step, "value": values})
        steps = (
            rows.drop_nulls("step")
            .sort("step", maintain_order=True)
            .group_by("step", maintain_order=True)
            .agg(n=value.count(), level=value.mean(), scatter=value.var(ddof=0), top=value.max())
            .with_columns(self._steps["entity"].set_sorted())
            .lazy()
        )
        for stage in stages:
            steps = steps.with_columns(**{k: v.over("entity") for k, v in stage.items()})
        state = pl.col(name for stage in stages for name in stage)
        is_first = pl.col("entity").is_first_distinct()
        before = steps.select(pl.when(~is_first).then(state.shift())).collect()
        return before.select(pl.all().gather(self._step)).with_columns(value=values)


def _moments() -> dict[str, pl.Expr]:
    """The running mean and standard deviation of all rows up to and including each step."""
    n, level = pl.col("n"), pl.col("level")
    # Measured from the first value, so that squares of large values keep their small differences.
    origin = level.drop_nulls().first()
    offset = level - origin

    def running_mean(per_row: pl.Expr) -> pl.Expr:
        return ((n * per_row).cum_sum() / n.cum_sum()).forward_fill()

    variance = running_mean(offset**2 + pl.col("scatter")) - running_mean(offset) ** 2
    return {"mean": origin + running_mean(offset), "spread": variance.clip(0).sqrt()}


def _settled_end(place: pl.Expr) -> pl.Expr:
    """The last settled step of a past that ends at `place`."""
    return pl.max_horizontal(place - _SETTLING_STEPS, place // 2)


def _own_past() -> list[dict[str, pl.Expr]]:
    level, top = pl.col("level"), pl.col("top")
    place = pl.int_range(pl.len())
    is_high = top > (pl.col("mean") + pl.col("spread")).shift()
    is_new_high = (top > pl.col("settled_peak").shift()).cast(pl.Float64)
    return [
        _moments()
        | {
            "trend": _smoothed(level, _TREND_HALF_LIFE),
            "settled_peak": top.cum_max().forward_fill().gather(_settled_end(place)),
            "recent_peak": top.rolling_max(_RECENT_STEPS, min_samples=1),
        },
        {
            "new_high_rate": _smoothed(is_new_high, _RATE_HALF_LIFE),
            "calm_steps": place - pl.when(is_high).then(place).forward_fill(),
            "settled_spread": pl.col("spread").gather(_settled_end(place)),
        },
    ]


def _own_features() -> dict[str, pl.Expr]:
    value, peak = pl.col("value"), pl.col("settled_peak")
    is_high = value > pl.col("mean") + pl.col("spread")
    return {
        "mean": pl.col("mean"),
        "z": _departure(pl.col("value")),
        "trend": _departure(_blend(pl.col("trend"), value, _TREND_HALF_LIFE)),
        "spread": pl.col("settled_spread"),
        "peak": peak,
        "over_peak": value - peak,
        "recent_over_peak": pl.max_horizontal(value, "recent_peak") - peak,
        "new_high_rate": _blend(
            pl.col("new_high_rate"), (value > peak).cast(pl.Float64), _RATE_HALF_LIFE
        ),
        "calm_steps": pl.when(is_high).then(0).otherwise(pl.col("calm_steps") + 1),
    }


def _departure(level: pl.Expr) -> pl.Expr:
    """A z-score that stays within 10 of zero, even after a past that never varied."""
    change = level - pl.col("mean")
    scale = (pl.col("spread") ** 2 + (change / 10) ** 2).sqrt()
    is_rounding = change.abs() <= 1e-12 * pl.col("mean").abs()
    return pl.when(is_rounding).then(0.0).otherwise(change / scale)


def _weight(half_life: float) -> float:
    return 1 - 0.5 ** (1 / half_life)


def _smoothed(values: pl.Expr, half_life: float) -> pl.Expr:
    smooth = values.ewm_mean(alpha=_weight(half_life), adjust=False, ignore_nulls=True)
    return smooth.forward_fill()


def _blend(smoothed: pl.Expr, value: pl.Expr, half_life: float) -> pl.Expr:
    """`_smoothed` carried one value further."""
    return pl.coalesce(smoothed + _weight(half_life) * (value - smoothed), value, smoothed)
