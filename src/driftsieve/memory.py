"""Refusing a job that cannot fit in memory before it starts."""

from pathlib import Path

from driftsieve.errors import InputError

_SURELY_FITS = 1 << 28
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """What the machine has free, within this process's container and address-space limits."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return max(0, min(room))


def require_memory(n_bytes: float, job: str) -> None:
    if n_bytes > _SURELY_FITS and n_bytes > (available := available_bytes()):
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:.1f} GB of memory and {available / 1e9:.1f} GB are "
            "free; use fewer rows or columns"
        )
