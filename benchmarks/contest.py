"""One row of the suite: each side in a process of its own, under a time limit.

Time is the least of up to five runs, without set-up or compilation. Memory is what the first run
adds at its peak, or a command's whole peak. A peer is stopped once it has clearly lost.
"""

import json
import logging
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from numba.core.event import install_recorder

QUALITY_MARGIN = 0.01
IMPORTS = (
    "driftsieve.cli.app, driftsieve.workflows.update, driftsieve.workflows.compare, "
    "driftsieve.report.page, rich.progress, lightgbm, onnxmltools, sklearnex.ensemble, xgboost"
)
OUR_LIMIT, SET_UP_LIMIT = 120, 180  # seconds


@dataclass
class Job:
    """A side takes the shape's name and the options, sets up, and returns a `Work` or `Command`."""

    name: str
    ours: Callable
    peers: dict[str, Callable]  # the likely winner first
    usual: Sequence[str]  # the shapes of the default run
    shapes: Sequence[str]


@dataclass
class Figures:
    seconds: float
    megabytes: float | None = None
    quality: float | None = None
    problem: str | None = None  # "stopped" after `seconds`, or an error

    def cells(self):
        if self.problem:
            return [f"> {self.seconds:.3g}" if self.problem == "stopped" else self.problem, "", ""]
        megabytes = "" if self.megabytes is None else f"{self.megabytes:.0f}"
        quality = "" if self.quality is None else f"{self.quality:.3f}"
        return [f"{self.seconds:.3g}", megabytes, quality]


@dataclass
class Work:
    run: Callable
    judge: Callable = lambda result: None  # the quality of what `run` returned

    def once(self, options):
        """Seconds, megabytes and the result."""
        clock = time.process_time if options.cpu_time else time.perf_counter
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        before, start = _peak_megabytes(), clock()
        result = self.run()
        return clock() - start, _peak_megabytes() - before, result


class Command(Work):
    """`run` is the arguments of a Python process."""

    def once(self, options):
        launch = [sys.executable, "-S", Path(__file__).with_name("launch.py"), sys.executable]
        command, environment = [*launch, *map(str, self.run)], _with_bytecode(options.folder)
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1])
        wall, cpu, megabytes = json.loads(done.stdout)
        return cpu if options.cpu_time else wall, megabytes, None


@dataclass
class Result:
    name: str
    ours: Figures
    peers: dict[str, Figures]

    def is_as_good(self, peer):
        if None in (peer.quality, self.ours.quality):
            return peer.problem in (None, "stopped")
        return peer.quality >= self.ours.quality - QUALITY_MARGIN

    @property
    def rival(self):
        """The fastest peer of our quality, or else the fastest."""

        def place(name):
            peer = self.peers[name]
            return not self.is_as_good(peer), bool(peer.problem), peer.seconds

        return min(self.peers, key=place)

    @property
    def ratio(self):
        return 0 if self.ours.problem else self.peers[self.rival].seconds / self.ours.seconds

    def cells(self):
        others = [
            f"{name} {self._ratio_to(peer)}"
            + ("" if peer.quality is None else f" at {peer.quality:.3f}")
            for name, peer in self.peers.items()
            if name != self.rival
        ]
        rival = self.peers[self.rival]
        cells = [self._ratio_to(rival), *self.ours.cells(), self.rival, *rival.cells()]
        return [f"`{self.name}`", *cells, "; ".join(others)]

    def _ratio_to(self, peer):
        if self.ours.problem or peer.problem not in (None, "stopped"):
            return "none"
        ratio = peer.seconds / self.ours.seconds
        return ("> " if peer.problem else "") + (f"{ratio:.1f}x" if ratio < 20 else f"{ratio:.0f}x")


def race(job, shape, options):
    result = Result(f"{job.name}:{shape}", _isolated(job.ours, shape, options, OUR_LIMIT), {})
    limit = max(options.limit, 0 if result.ours.problem else 2.5 * result.ours.seconds)
    for name, side in job.peers.items():
        kept = options.folder / f"{result.name} {name} {options.threads} {options.cpu_time}.json"
        if not kept.exists():
            kept.write_text(json.dumps(asdict(_isolated(side, shape, options, limit))))
        peer = result.peers[name] = Figures(**json.loads(kept.read_text()))
        if not peer.problem and result.is_as_good(peer):
            limit = min(limit, 1.2 * peer.seconds + 0.3)
    return result


def _isolated(side, shape, options, limit):
    """Forked, so that no side pays for imports. This process must never start polars' threads."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = (side, shape, options, sender)
    process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
    process.start()
    os.setpgid(process.pid, process.pid)  # so that the commands it starts end with it
    sender.close()
    figures = Figures(float("inf"), problem="set-up too slow")
    try:
        if receiver.poll(SET_UP_LIMIT):
            figures = receiver.recv() or Figures(limit, problem="stopped")
            if figures.problem == "stopped" and receiver.poll(limit * (1 + options.cpu_time)):
                figures = receiver.recv() or receiver.recv()
    except EOFError:
        figures.seconds, figures.problem = float("inf"), "crashed"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    return figures


def _serve(side, shape, options, sender):
    """Sends None as the first run starts and as it ends, and then the figures."""
    warnings.simplefilter("ignore")
    logging.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        work = side(shape, options)
        sender.send(None)
        with install_recorder("numba:compile") as compiled:
            first, megabytes, result = work.once(options)
        sender.send(None)
        seconds = [first]
        least_runs = 2 if compiled.buffer or first < 2.5 else 1  # fresh memory is slow to touch
        while len(seconds) < least_runs or (len(seconds) < 5 and sum(seconds) < 0.4):
            seconds.append(work.once(options)[0])
        figures = Figures(min(seconds), megabytes, work.judge(result))
    except Exception as error:
        figures = Figures(float("inf"), problem=" ".join(repr(error).split())[:120])
    sender.send(figures)


def _with_bytecode(folder):
    """An environment in which imports are compiled already, as after `pip install`."""
    cache = folder / "bytecode"
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    if not cache.exists():
        subprocess.run([sys.executable, "-c", f"import {IMPORTS}"], env=environment, check=True)
    return environment


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
