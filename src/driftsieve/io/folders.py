"""The files that a folder stands for."""

from pathlib import Path

from driftsieve.io.reading import Request
from driftsieve.io.source import Source


def list_files(sources: list[Source], request: Request) -> list[Source]:
    return [f for s in sources for f in (sorted(Path(s).iterdir()) if Path(s).is_dir() else [s])]
