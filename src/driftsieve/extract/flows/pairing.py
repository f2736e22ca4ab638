"""One-way records, as NetFlow has them, paired into flows with their replies."""

from collections import defaultdict

import numpy as np
import polars as pl

from driftsieve.extract.flows.records import ENDS, VOLUMES
from driftsieve.extract.step import stacked
from driftsieve.io.layouts import Layout

# A record is open until the logs' time passes its deadline. That of a whole flow is null.
_DEADLINE, _CLOCK, _ERROR = "__deadline__", "__clock__", "__error__"
_SECOND = 1_000_000
_LONGEST_GAP = 30 * _SECOND  # between a record and its reply
_MOST_CANDIDATES = 64  # a flood may repeat its ports without end
_MOST_HELD = 1_000_000


class Pairing:
    """Pairs records. To keep their order, flows wait behind any record whose reply may still
    come.
    """

    def __init__(self) -> None:
        self.held = pl.DataFrame()
        self.clock: int | None = None  # the latest start of a one-way record, in microseconds
        self.n_pairs = 0

    def push(self, flows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
        if layout.one_way:
            flows = self._opened(flows, layout)
        elif not self.held.height:
            return flows
        self.held = self._merged(stacked([self.held, flows]))
        return self.release(0)

    def release(self, seconds: float) -> pl.DataFrame:
        """The flows that are final once the logs' time has run on for so long."""
        if not self.held.height:
            return pl.DataFrame()
        now = (self.clock or 0) + seconds * _SECOND
        waiting = (self.held[_DEADLINE] >= now).arg_true()
        n_final = max(waiting[0], self.held.height - _MOST_HELD) if len(waiting) else None
        final = self.held[:n_final]
        self.held = self.held[final.height :]
        return final.drop(_DEADLINE, _CLOCK, _ERROR)

    def request_rows(self, records: pl.DataFrame, layout: Layout) -> np.ndarray:
        """For each record of a whole table, the row that it replies to, or else its own."""
        asks, replies = _pairs(self._opened(records, layout))
        rows = np.arange(records.height)
        rows[replies] = asks
        return rows

    def _opened(self, records: pl.DataFrame, layout: Layout) -> pl.DataFrame:
        clock = records["time"].dt.epoch("us").cum_max().clip(self.clock)
        self.clock = clock.drop_nulls()[-1] if clock.count() else self.clock
        has_reply = pl.coalesce("packets_received", "bytes_received", 0) > 0
        can_pair = ~has_reply & pl.all_horizontal(pl.col("source", "destination").is_not_null())
        return records.with_columns(
            *(
                pl.col(f"{unit}_received").fill_null(pl.col(f"{unit}_sent") * 0)
                for unit in ("bytes", "packets")
            ),
            clock.alias(_CLOCK),
            pl.when(can_pair).then(clock + int(layout.reply_wait * _SECOND)).alias(_DEADLINE),
            pl.lit(int(layout.time_error * _SECOND), pl.Int64).alias(_ERROR),
        )

    def _merged(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each pair as one flow, in the place of its first record."""
        if not rows.height:
            return rows
        asks, replies = _pairs(rows)
        if not len(asks):
            return rows
        self.n_pairs += len(asks)
        firsts, seconds = np.minimum(asks, replies), np.maximum(asks, replies)
        order = np.arange(rows.height)
        order[firsts] = rows.height + np.arange(len(firsts))
        flows = _joined(rows[asks], rows[replies])
        return pl.concat([rows, flows])[np.delete(order, seconds)]


def _spans(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    starts = rows["time"].dt.epoch("us")
    lengths = (rows["duration"] * _SECOND).round().cast(pl.Int64, strict=False)
    return starts, starts + lengths.fill_null(0)


def _pairs(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the requests, and of their replies.

    In order, each unpaired record takes the unpaired one in the other direction that starts nearest
    in time.
    """
    starts, ends = _spans(rows)
    there, back = (
        rows.select(pl.col(name).alias(str(at)) for at, name in enumerate([*way, "protocol"]))
        for way in (ENDS, ENDS[2:] + ENDS[:2])
    )
    records = pl.DataFrame(
        {"there": there.hash_rows(), "back": back.hash_rows(), "start": starts}
        | {"end": ends + rows[_ERROR] + _LONGEST_GAP, "clock": rows[_CLOCK], "due": rows[_DEADLINE]}
    )
    records = records.with_row_index().drop_nulls("due")
    records = records.filter(pl.col("there").is_in(pl.col("back").implode()))
    waiting: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    pairs = []
    for row, key, other, start, end, clock, deadline in records.iter_rows():
        candidates, best = waiting.get(other, []), None
        for at in range(max(0, len(candidates) - _MOST_CANDIDATES), len(candidates)):
            _, its_start, its_end, its_deadline = candidates[at]
            if clock <= its_deadline and start <= its_end and its_start <= end:
                best = min(best or (np.inf, 0), (abs(start - its_start), at))
        if best:
            pairs.append((candidates.pop(best[1])[0], row))
        else:
            waiting[key].append((row, start, end, deadline))
    firsts, seconds = np.array(pairs, np.int64).reshape(-1, 2).T
    is_reversed = _is_reply(rows[firsts], rows[seconds])
    return np.where(is_reversed, seconds, firsts), np.where(is_reversed, firsts, seconds)


def _is_reply(first: pl.DataFrame, second: pl.DataFrame) -> np.ndarray:
    """Whether `first` is the reply: it starts later or, if the clock cannot tell, has the lower
    port.
    """
    lag = first["time"].dt.epoch("us") - second["time"].dt.epoch("us")
    is_server = (first["source_port"] < first["destination_port"]).fill_null(False)
    return (lag > 0).zip_with(lag.abs() > first[_ERROR], is_server).to_numpy()


def _joined(asks: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    (start, end), (reply_start, reply_end) = _spans(asks), _spans(replies)
    # On a clock of whole seconds, a reply in the next second may have followed at once.
    is_whole = (start % _SECOND == 0) & (reply_start - start == _SECOND)
    reply_end = reply_end - is_whole.cast(pl.Int64) * _SECOND
    first = pl.min_horizontal(start, reply_start)
    seconds = (pl.max_horizontal(end, reply_end) - first) / _SECOND
    is_timed = pl.col("duration").is_not_null()
    own = {"time", "duration", *ENDS, *VOLUMES, _DEADLINE}
    return asks.with_columns(
        *(column.fill_null(replies[column.name]) for column in asks if column.name not in own),
        pl.lit(None, pl.Int64).alias(_DEADLINE),
        time=first.cast(asks["time"].dtype),
        duration=pl.when(is_timed).then(seconds),
        bytes_received=replies["bytes_sent"],
        packets_received=replies["packets_sent"],
    )
