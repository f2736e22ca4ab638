"""A row of the speed benchmarks: one job, done by driftsieve and by its peers.

Each side is a function that loads its input, untimed, and returns the work to time:

    def ours(shape):
        table = split(shape)[0].labelled()
        return Work(lambda: ds.audit(table))

    ROWS = [*rows("audit", SHAPES, ours, {"pandas": by_pandas})]
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil
from joblib import Memory


@dataclass(frozen=True)
class Row:
    name: str  # JOB or JOB:INPUT
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)  # the likely winner first
    goal: float | None = 2  # the peer's time over ours; 1 / 3 allows three times its time
    threads: int | None = None  # for every side; 1 where a peer cannot use more


def rows(job, inputs, ours, peers=None, **settings):
    """A row for each input, whose name every side is given."""
    for name in inputs:
        theirs = {peer: partial(side, name) for peer, side in (peers or {}).items()}
        yield Row(f"{job}:{name}", partial(ours, name), theirs, **settings)


@dataclass(frozen=True)
class Work:
    """`run` is called several times. `judge` gives its result's quality, or raises."""

    run: Callable
    judge: Callable = lambda result: None
    units: Callable = lambda result: 1  # where sides do unequal work, the time is per unit

    def once(self, by_cpu):
        """Seconds, the megabytes added at the peak, and the result."""
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        clock = time.process_time if by_cpu else time.perf_counter
        before, elsewhere, start = _peak_megabytes(), by_cpu and _children_seconds(), clock()
        result = self.run()
        seconds = clock() - start + (by_cpu and _children_seconds() - elsewhere)
        return seconds, _peak_megabytes() - before, result


class Command(Work):
    """A whole process. `run` is Python's arguments, or a function that returns them."""

    def once(self, by_cpu):
        arguments = self.run() if callable(self.run) else self.run
        launch = [sys.executable, "-S", Path(__file__).with_name("launch.py"), sys.executable]
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as after `pip install`
        command = [*launch, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1])
        wall, cpu, megabytes = json.loads(done.stdout)
        return cpu if by_cpu else wall, megabytes, None


def threads():
    """How many threads this side may use. It is confined to as many cores."""
    return len(os.sched_getaffinity(0))


def kept():
    """The folder for inputs, which later runs reuse."""
    return Path(os.environ["BENCHMARK_INPUTS"])


def scratch():
    """The folder for outputs and fitted models, which lasts for one run of the benchmarks."""
    return Path(os.environ["BENCHMARK_SCRATCH"])


def made(path, write):
    """`path`, which `write` makes if it is not there."""
    if not path.exists():
        draft = path.with_name(f"draft-{os.getpid()}-{path.name}")
        write(draft)
        draft.rename(path)
    return path


def remembered(function, *arguments):
    """The call's result, which is kept with the inputs."""
    return Memory(kept(), verbose=0).cache(function)(*arguments)


def cpu_seconds(process):
    """Of a process and all that it has started."""
    total = 0.0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def _children_seconds():
    own = psutil.Process()
    return sum(own.cpu_times()[2:4]) + sum(map(cpu_seconds, own.children()))


def _peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
