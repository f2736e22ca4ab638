"""A run as counts of what the sample did."""

from collections import Counter

from driftsieve.io.sandbox.report import File, is_notice
from driftsieve.io.sandbox.trace import Trace

# Each feature counts the distinct entries of these lists.
_WRITTEN = ("file_written", "file_created", "file_recreated")
_SUMMARIES = {
    "file:accessed": ("file_opened", "file_exists", "file_read", "file_deleted", *_WRITTEN),
    "file:read": ("file_read",),
    "file:written": _WRITTEN,
    "file:deleted": ("file_deleted",),
    "registry:accessed": ("regkey_opened", "regkey_read", "regkey_written", "cape_keys"),
    "registry:read": ("regkey_read",),
    "registry:written": ("regkey_written",),
    "registry:deleted": ("regkey_deleted",),
    "process:commands": ("command_line",),
    "process:mutexes": ("mutex",),
}
_CUCKOO_CATEGORY = {"filesystem": "file", "synchronization": "synchronisation"}


def call_counts(trace: Trace) -> dict[str, int]:
    categories: Counter[str] = Counter()
    for name, count in trace.tally("category").items():
        if name and count and not is_notice(name):
            categories[f"category:{_CUCKOO_CATEGORY.get(name, name)}"] += count
    return {f"api:{api}": count for api, count in trace.calls.items()} | categories


def activity_counts(trace: Trace) -> dict[str, int]:
    def entries(lists: tuple[str, ...]) -> set[str]:
        return {entry for name in lists for entry in trace.activity.get(name, ())}

    counts = {feature: len(entries(lists)) for feature, lists in _SUMMARIES.items()}
    written = [path.lower().rpartition("\\") for path in entries(_WRITTEN)]
    extensions = {name.rpartition(".")[2] for _, _, name in written if "." in name}
    return counts | {
        "file:written_folders": len({folder for folder, _, _ in written}),
        "file:written_extensions": len(extensions),
        "process:traced": sum(bool(process.calls) for process in trace.processes),
    }


def dropped_counts(files: list[File]) -> dict[str, int]:
    kinds = [file.type or "" for file in files]
    return {
        "dropped:files": len(files),
        "dropped:bytes": sum(file.size or 0 for file in files),
        "dropped:executables": sum("executable" in kind for kind in kinds),
        "dropped:text": sum("text" in kind for kind in kinds),
        "dropped:opaque": kinds.count("data"),  # libmagic's word for encrypted or unknown content
    }
