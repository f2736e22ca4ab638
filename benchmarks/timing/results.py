"""What a row measured, and the file that keeps it: a line of JSON for each row."""

import json
from dataclasses import asdict, dataclass, field

OURS = "driftsieve"
QUALITY_MARGIN = 0.01


@dataclass
class Figures:
    seconds: float | None = None
    megabytes: float | None = None
    quality: float | None = None
    units: int = 1
    runs: list[float] = field(default_factory=list)
    is_bound: bool = False  # it was stopped after `seconds`
    error: str | None = None


@dataclass
class Result:
    name: str
    goal: float | None
    threads: int
    by_cpu: bool
    sides: dict[str, Figures]

    @property
    def ours(self):
        return self.sides[OURS]

    @property
    def has_failed(self):
        return any(side.error for side in self.sides.values())

    def is_as_good(self, peer):
        if None in (peer.quality, self.ours.quality):
            return True
        return peer.quality >= self.ours.quality - QUALITY_MARGIN

    @property
    def rival(self):
        """The name of the fastest peer of our quality, or else of the fastest."""
        peers = {name: side for name, side in self.sides.items() if name != OURS and not side.error}
        return min(
            peers,
            key=lambda name: (not self.is_as_good(peers[name]), self.ratio_to(name)),
            default=None,
        )

    def ratio_to(self, name):
        """A peer's time over ours. Nobody knows how many units a stopped one would have done."""
        peer = self.sides[name]
        per_unit = 1 if peer.is_bound else self.ours.units / peer.units
        return per_unit * peer.seconds / self.ours.seconds

    @property
    def ratio(self):
        return self.rival and self.ratio_to(self.rival)


def append(result, path):
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(result), default=float), file=file)


def load(path):
    """The latest result of each row."""
    results = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        fields = json.loads(line)
        sides = {name: Figures(**each) for name, each in fields.pop("sides").items()}
        results[fields["name"]] = Result(**fields, sides=sides)
    return results
