"""Refusing a job that cannot fit in memory before it starts."""

from driftsieve.errors import InputError

_SURELY_FITS = 1 << 28


def available_bytes() -> int:
    """What the machine has free, within this process's address-space limit."""
    import psutil

    process, room = psutil.Process(), psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room = min(room, cap - process.memory_info().vms)
    return max(0, room)


def require_memory(n_bytes: float, job: str) -> None:
    if n_bytes > _SURELY_FITS and n_bytes > (available := available_bytes()):
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:.1f} GB of memory and {available / 1e9:.1f} GB are "
            "free; use fewer rows or columns"
        )
