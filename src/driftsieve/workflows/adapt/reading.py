"""A site's rows and analysts' verdicts, read into a sample of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import MAX_VOCABULARY, Encoder, as_text, category_keys
from driftsieve.data.frames import is_path
from driftsieve.data.labels import UNLABELLED, LabelRule
from driftsieve.data.matrix import Matrix
from driftsieve.detector.detector import Detector
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.stream import ScoredBatch, scored_batches
from driftsieve.io.names import match_names
from driftsieve.models.base import Model

BENIGN, ATTACK = 0, 1  # beside UNLABELLED
MOST_VERDICTS = 50_000  # of each side in one run; of more, a sample counts
_FEWEST_FOR_CATEGORY = 5  # rows of the site, unless one of them has a verdict


@dataclass(frozen=True)
class SiteRows:
    values: np.ndarray  # float32 [features, rows]
    # A line per row: its `side`, its `row` number in the input and its `entity`, if known; whether
    # it `is_drawn` into the random sample; and, under each text feature's place, its new value.
    facts: pl.DataFrame

    @classmethod
    def of(cls, values: np.ndarray, side: int, is_drawn: bool) -> "SiteRows":
        """Rows that come from the model file and not from the input."""
        n_rows = values.shape[1]
        facts = {"side": np.full(n_rows, side, np.int8), "is_drawn": np.full(n_rows, is_drawn)}
        unknown = {"row": pl.lit(None, pl.Int64), "entity": pl.lit(None, pl.String)}
        return cls(values, pl.DataFrame(facts).with_columns(**unknown))

    @classmethod
    def joined(cls, parts: Sequence["SiteRows"]) -> "SiteRows":
        facts = pl.concat([part.facts for part in parts], how="diagonal_relaxed")
        return cls(np.hstack([part.values for part in parts]), facts)

    def __len__(self) -> int:
        return self.facts.height

    def __getitem__(self, fact: str) -> np.ndarray:
        return self.facts[fact].to_numpy()

    def take(self, rows: np.ndarray) -> "SiteRows":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return SiteRows(self.values.take(rows, axis=1), self.facts[rows])

    def matrix(self, encoder: Encoder) -> Matrix:
        return Matrix(self.values.T, encoder.n_categories)


class _Silent(Model):
    def assess(
        self, matrix: Matrix, benign: int, threshold: float, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(matrix.n_rows), np.empty(0, int)


@dataclass
class SiteReader:
    """Reads sources into samples, and counts the rows that cannot be scored."""

    detector: Detector
    scoring: ScoringOptions
    rule: LabelRule
    rng: np.random.Generator
    n_unscored: int = 0
    attack_labels: set[str] = field(default_factory=set)

    def read(self, source: Any, n_drawn: int) -> list["SiteSample"]:
        """A sample for the detector's first model, and one for its second, if it has one."""
        pipelines = filter(None, (self.detector, self.detector.newcomers))
        samples = [SiteSample(pipeline.encoder, n_drawn) for pipeline in pipelines]
        for batch in () if source is None else self._batches(source):
            self.n_unscored += batch.errors.count()
            sides, draws = self._sides(batch), self.rng.random(batch.matrix.n_rows)
            places, is_first = np.arange(len(sides)), batch.is_sound.copy()
            if found := self.detector.of_newcomers(batch.rows):
                samples[1].add(batch, *found, is_first[found[0]], sides, draws)
                is_first[found[0]] = False
            samples[0].add(batch, places, batch.matrix, is_first, sides, draws)
        return samples

    def _batches(self, source: Any) -> Iterator[ScoredBatch]:
        """Read the source. Extracted tables that are given beside raw logs are read separately."""
        sources = [source]
        if self.detector.steps and isinstance(source, list | tuple) and is_path(source):
            tables = [path for path in source if self.detector.extracted(path) is path]
            sources = [*filter(None, ([path for path in source if path not in tables], tables))]
        # Only the sample needs scores, so the rows are read by a detector that gives none.
        silent = replace(self.detector, model=_Silent())
        for each in sources:
            yield from scored_batches(silent, each, self.scoring, ["label", "group"])

    def _sides(self, batch: ScoredBatch) -> np.ndarray:
        if batch.labels is None:
            return np.full(batch.matrix.n_rows, UNLABELLED, np.int8)
        labels = self.rule.read(batch.labels)
        names = [name for at, name in enumerate(labels.classes) if at != labels.benign]
        self.attack_labels.update(map(str, names))
        sides = np.where(labels.codes == labels.benign, BENIGN, ATTACK)
        return np.where(labels.codes == UNLABELLED, UNLABELLED, sides).astype(np.int8)


class SiteSample:
    """One model's rows, in their order: `n_drawn` at random, and all that have a verdict."""

    def __init__(self, encoder: Encoder, n_drawn: int) -> None:
        self._encoder, self._n_drawn, self._limit = encoder, n_drawn, 1.0
        self._parts: list[SiteRows] = []
        self.n_rows = 0

    @property
    def rows(self) -> SiteRows:
        if not self._parts:
            return SiteRows.of(np.empty((len(self._encoder.names), 0), np.float32), BENIGN, False)
        return _thinned(SiteRows.joined(self._parts), self._n_drawn)[0]

    def add(
        self,
        batch: ScoredBatch,
        places: np.ndarray,
        matrix: Matrix,
        is_own: np.ndarray,
        sides: np.ndarray,
        draws: np.ndarray,
    ) -> None:
        """Add the rows at `places` in the batch. `matrix` and `is_own` cover only those rows."""
        self.n_rows += int(is_own.sum())
        kept = np.flatnonzero(is_own & ((draws <= self._limit) | (sides != UNLABELLED))[places])
        encoder, rows, values = self._encoder, places[kept], matrix.take_rows(kept).by_column()
        facts = {"side": sides[rows], "draw": draws[rows], "row": batch.first_row + rows + 1}
        unknown = pl.Series(dtype=pl.String).clear(len(rows))
        columns = {"entity": unknown if batch.entities is None else batch.entities[rows]}
        spelled = match_names(list(encoder.vocabularies), batch.rows.columns)
        for feature in np.flatnonzero(encoder.n_categories):
            is_new = pl.Series(np.isnan(values[feature]))
            if is_new.any():
                text = as_text(batch.rows[spelled[encoder.names[feature]]][rows])
                columns[str(feature)] = text.set(~is_new, None)
        self._parts.append(SiteRows(values, pl.DataFrame(facts | columns)))
        if sum(map(len, self._parts[1:])) > self._n_drawn + MOST_VERDICTS:
            sample, self._limit = _thinned(SiteRows.joined(self._parts), self._n_drawn)
            self._parts = [sample]


def _thinned(rows: SiteRows, n_drawn: int) -> tuple[SiteRows, float]:
    """Cut the sample down to size. Also returns the highest draw that can still enter it."""

    def last_draw(draws: np.ndarray, count: int) -> float:
        return (
            1.0 if len(draws) <= count else float(np.partition(draws, count)[:count].max(initial=0))
        )

    draws, sides = rows["draw"], rows["side"]
    limit = last_draw(draws, n_drawn)
    is_kept = draws <= limit
    rows = replace(rows, facts=rows.facts.with_columns(is_drawn=pl.Series(is_kept.copy())))
    for side in (BENIGN, ATTACK):
        is_kept |= (sides == side) & (draws <= last_draw(draws[sides == side], MOST_VERDICTS))
    return rows.take(is_kept), limit


def with_new_categories(encoder: Encoder, rows: SiteRows) -> tuple[Encoder, SiteRows]:
    """Add the site's text values to the vocabularies, and encode the rows again.

    Otherwise all values that training lacked would look alike, whether benign or an attack's.
    """
    vocabularies, values = dict(encoder.vocabularies), rows.values.copy()
    for feature in np.flatnonzero(encoder.n_categories):
        if str(feature) not in rows.facts.columns:
            continue
        name, places = encoder.names[feature], rows.facts[str(feature)].is_not_null().arg_true()
        cells = rows.facts[places].select("side", word=str(feature))
        words = (
            cells.group_by(key=category_keys(cells["word"], has_case=False))
            .agg(pl.min("word"), pl.len(), has_verdict=(pl.col("side") != UNLABELLED).any())
            .filter(
                pl.col("key") != "", pl.col("has_verdict") | (pl.col("len") >= _FEWEST_FOR_CATEGORY)
            )
            .sort("has_verdict", "len", "word", descending=[True, True, False])["word"]
        )
        vocabularies[name] = [*vocabularies[name], *words][:MAX_VOCABULARY]
        alone = Encoder(["word"], {"word": vocabularies[name]})
        values[feature, places] = alone.parse(cells.select("word")).matrix.values[:, 0]
    return replace(encoder, vocabularies=vocabularies), replace(rows, values=values)
