"""What the history step remembers of each user, host or peer group, in bounded memory."""

import numpy as np
import polars as pl

from driftsieve.kernels.history import (
    Runs,
    find_steps,
)

_MOST_SERIES, _MOST_BYTES = 200_000, 1 << 30  # of the memories of a stream


class EntityMemories:
    """The memories of all users, hosts or groups of peers, each in a slot of its own."""

    def __init__(self) -> None:
        self.memories: dict[str, np.ndarray] = {}  # by measure
        self.n_late = 0
        self._slots: dict[str, int] = {}
        self._clocks = np.zeros((0, 3), np.int64)

    def make_room(self, names: pl.Series) -> int:
        """How many of these rows fit in memory.

        If none does, the half of the entities with the shortest past is forgotten. During a scan,
        those are the scan's addresses.
        """
        width = sum(memory.shape[1] for memory in self.memories.values())
        room = max(2, min(_MOST_SERIES, _MOST_BYTES // (8 * width + 1))) - len(self._slots)
        if len(names) <= room:
            return len(names)
        is_new = names.is_first_distinct() & ~names.is_in(list(self._slots)).fill_null(True)
        if len(firsts := is_new.arg_true()) <= room:
            return len(names)
        if n_rows := int(firsts[max(room, 0)]):
            return n_rows
        n_steps, latest, _ = self._clocks[: len(self._slots)].T
        kept = np.sort(np.lexsort((latest, n_steps))[len(latest) // 2 :])
        known = list(self._slots)
        self._slots = {known[old]: slot for slot, old in enumerate(kept)}
        self._clocks = self._clocks[kept]
        self.memories = {name: memory[kept] for name, memory in self.memories.items()}
        return self.make_room(names)

    def follow(
        self, names: pl.Series, times: pl.Series, is_whole: bool
    ) -> tuple[Runs, np.ndarray, np.ndarray]:
        """Group the rows by entity. Also returns each row's days since the entity's previous time,
        and its number of earlier times.
        """
        rows = pl.DataFrame({"key": names.hash().set(names.is_null(), None), "time": times})
        rows = rows.with_row_index().drop_nulls()
        rows = rows.sort(["key", "time"] if is_whole else "key", maintain_order=True)
        order, keys = rows["index"].to_numpy().astype(np.int64), rows["key"].to_numpy()
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
        slots = np.full(len(starts), -1) if is_whole else self._find_slots(names, order[starts])
        runs = Runs(order, np.r_[starts, len(order)], slots, np.empty(len(order), bool))
        gaps, places = np.full(len(times), np.nan, np.float32), np.zeros(len(times), np.int64)
        micros = times.fill_null(0).to_numpy(writable=True)
        self.n_late += find_steps(micros, runs, self._clocks, gaps, places)
        return runs, gaps, places

    def _find_slots(self, names: pl.Series, firsts: np.ndarray) -> np.ndarray:
        """New names take slots in the order of their first rows, whatever the batches."""
        order, slots = np.argsort(firsts), np.empty(len(firsts), np.int64)
        known = self._slots
        slots[order] = [known.setdefault(name, len(known)) for name in names.gather(firsts[order])]
        if (n_more := len(known) - len(self._clocks)) > 0:
            more = ((0, max(n_more, len(known) // 4)), (0, 0))
            self._clocks = np.pad(self._clocks, more)
            self.memories = {name: np.pad(memory, more) for name, memory in self.memories.items()}
        return slots

    def table(self) -> pl.DataFrame:
        arrays = {"clock": self._clocks} | {f"of {k}": each for k, each in self.memories.items()}
        used = {name: each[: len(self._slots)].copy() for name, each in arrays.items()}
        return pl.DataFrame({"name": pl.Series(list(self._slots), dtype=pl.String)} | used)

    def restore(self, table: pl.DataFrame) -> None:
        """Restore the memories. If a needed one was not saved, every entity's past counts as short
        again.
        """
        if table.is_empty():
            return
        self._slots = {name: slot for slot, name in enumerate(table["name"])}
        self._clocks = np.array(table["clock"].to_numpy(), np.int64).reshape(len(table), 3)
        for name, memory in self.memories.items():
            saved, width = table.get_column(f"of {name}", default=None), memory.shape[1]
            if saved is not None and (found := saved.to_numpy()).shape[1] >= width:
                self.memories[name] = np.array(found[:, :width], np.float64, order="C")
            else:
                self.memories[name] = np.zeros((len(table), width))
                self._clocks[:, 0] = self._clocks[:, 0].clip(max=1)
