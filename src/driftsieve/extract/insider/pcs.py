"""Whose PC is whose, as far as was known on each day."""

import polars as pl


def pc_counts(logons: pl.DataFrame) -> pl.DataFrame:
    """Per `user` and `date`: the PCs used, those not their own, and those that are a colleague's.

    `logons` has the number of `logons` for each `user`, `date` and `pc`. A user's own PC is the
    one they have used on the most days up to that date; on a tie the earlier one keeps its place.
    """
    days = pl.col("pc").cum_count().over("user", "pc")
    takes_lead = pl.col("days") > pl.col("days").cum_max().shift(fill_value=0)
    leader = pl.when(takes_lead).then("pc").forward_fill().over("user")
    used = (
        logons.sort("date", "logons", "pc", descending=[False, True, False])
        .with_columns(days=days)
        .with_columns(own=leader)
        .with_columns(pl.col("own").last().over("user", "date"))
    )
    is_other = pl.col("pc") != pl.col("own")
    return (
        used.join_asof(_owner_counts(used), on="date", by="pc", check_sortedness=False)
        .group_by("user", "date")
        .agg(
            distinct_pcs=pl.len(),
            other_pcs=is_other.sum(),
            other_users_pcs=(is_other & (pl.col("owners") > 0)).sum(),
        )
    )


def _owner_counts(used: pl.DataFrame) -> pl.DataFrame:
    """For each PC, how many users own it from each date on."""
    moves = used.with_columns(before=pl.col("own").shift().over("user")).filter(
        pl.col("own").ne_missing(pl.col("before"))
    )
    changes = pl.concat(
        [moves.select("date", pc="own", change=1), moves.select("date", pc="before", change=-1)]
    )
    daily = changes.group_by("date", "pc").sum().sort("date")
    return daily.select("date", "pc", owners=pl.col("change").cum_sum().over("pc"))
