"""The files that a folder stands for."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from driftsieve.errors import InputError, listing, notes
from driftsieve.io.jsonl import ZEEK_PATH, is_suricata, is_zeek_json
from driftsieve.io.layouts import layouts
from driftsieve.io.sandbox import is_report, report_files
from driftsieve.io.source import STDIN, Source, is_side_file, open_bytes
from driftsieve.io.zeek import is_zeek
from driftsieve.parallel import require_polars

Sources = Source | Iterable[Source]

_HEAD_BYTES = 1 << 16
TABLE_NAME = re.compile(
    r"^[^.]*$|\.(csv|tsv|tab|psv|txt|data?|log|labeled|jsonl?|ndjson|parquet|pq|arff|xlsx"
    r"|npz|binetflow|svm|svmlight|libsvm|gz|bz2|xz|zst|zip)($|[.-]\d)",
    re.IGNORECASE,
)
_JSON_NAME = re.compile(r"\.json(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def as_list(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def has_stream(sources: Sources) -> bool:
    """Whether some of the rows can be read only once."""
    return not all(can_reread(path) or _is_folder(path) for path in as_list(sources))


def list_files(sources: Sources, columns: Sequence[str]) -> list[Source]:
    """The sources, with each folder replaced by the tables in and below it, in name order."""
    require_polars()
    files: list[Source] = []
    for source in as_list(sources):
        files += _tables_in(Path(source), columns) if _is_folder(source) else [source]
    if not files:
        raise InputError("no data was given")
    return files


def list_logs(sources: Sources, logs: Collection[str]) -> list[Source]:
    """As `list_files`, but from a sensor's folder it takes only these `logs`."""
    require_polars()
    files: list[Source] = []
    for source in as_list(sources):
        if not _is_folder(source):
            files += [source] if own_log(source) in (None, *logs) else []
            continue
        tables = _tables(_files_in(Path(source)))
        heads = ((file, _head(file)) for file in tables)
        kinds = [(file, kind_of_log(file, head), own_log(file, head)) for file, head in heads]
        has_sensor = any(kind for _, kind, _ in kinds)  # then other tables are not its flows
        for file, kind, log in kinds:
            if log in logs or (not log and (kind or not has_sensor)):
                files.append(file)
    return files


def own_log(file: Source, head: bytes | None = None) -> str | None:
    """The Zeek log that a file holds and is named for. Any other file may hold several."""
    name = Path(file).name
    kind = kind_of_log(Path(file), head or _head(file))
    if kind is None and ".log" in name:  # zeek-cut, and x509.log as JSON, leave only the name
        logs = (each.log for each in layouts().values() if each.holds != "flows")
        return next((log for log in logs if log == name.partition(".")[0]), None)
    is_named = kind not in (None, "eve") and re.search(rf"(^|_){re.escape(str(kind))}\b", name)
    return kind if is_named else None


def are_reports(files: Sequence[Source]) -> bool:
    """Whether these are sandbox reports. One is enough, since the others may be damaged."""
    if len(files) > 1 and not all(_JSON_NAME.search(os.fspath(file)) for file in files):
        return False
    return any(is_report(_head(file)) for file in files)


def can_reread(file: Source) -> bool:
    """Whether the file can be read twice, unlike a pipe."""
    return file != STDIN and os.path.isfile(file)  # noqa: PTH113 (never raises)


def _is_folder(source: Source) -> bool:
    return source != STDIN and os.path.isdir(source)  # noqa: PTH112 (never raises)


def _head(file: Source) -> bytes:
    """The first bytes. If they cannot be read, the reader will say why."""
    try:
        if can_reread(file):
            with open_bytes(file) as stream:
                return stream.read(_HEAD_BYTES)
    except InputError:
        pass
    return b""


def _files_in(folder: Path) -> list[Path]:
    files = [file for file in folder.rglob("*") if not is_side_file(file.relative_to(folder))]
    return sorted(filter(can_reread, files), key=natural_order)


def _tables(files: list[Path]) -> list[Path]:
    return [file for file in files if TABLE_NAME.search(file.name) and file.stat().st_size]


def _tables_in(folder: Path, columns: Sequence[str]) -> list[Path]:
    files = _files_in(folder)
    chosen = [file for file in files if _JSON_NAME.search(file.name)]
    if are_reports(chosen):
        chosen = report_files(chosen)
    else:
        chosen = _one_kind_of_log(folder, _tables(files), columns)
    if not chosen:
        raise InputError(f"{folder}: the folder holds no tables")
    if skipped := sorted(set(files).difference(chosen)):
        notes.warning("%s: left out %s", folder, listing(f.relative_to(folder) for f in skipped))
    return chosen


def natural_order(file: Path) -> str:
    """A sort key that puts day2 before day10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix())


def _one_kind_of_log(folder: Path, files: list[Path], columns: Sequence[str]) -> list[Path]:
    """Of a sensor's mixed logs, the kind with most of the needed columns, or else the flows."""
    logs: dict[str, list[Path]] = {}
    fit: dict[str, int] = {}
    for file in files:
        head = _head(file)
        if kind := kind_of_log(file, head):
            logs.setdefault(kind, []).append(file)
            fit[kind] = max(fit.get(kind, 0), sum(name.encode() in head for name in columns))
    if not logs:
        return files
    best = [kind for kind in logs if fit[kind] == max(fit.values())]
    flows = [kind for kind in ("conn", "eve") if kind in best]
    if len(best) > 1 and not flows:
        raise InputError(f"{folder}: holds the logs {listing(best)}; name the files of one kind")
    return logs[(flows or best)[0]]


def kind_of_log(file: Path, head: bytes) -> str | None:
    if is_suricata(head):
        return "eve"
    if not is_zeek(head) and not is_zeek_json(head):
        return None
    if paths := re.findall(rb"(?m)^#path\W+(\w+)", head) or ZEEK_PATH.findall(head):
        return "conn" if b"conn" in paths else str(paths[0].decode())
    return "conn" if b"conn_state" in head else file.name.partition(".")[0]
