"""Work on a dask.distributed cluster.

What tasks have in common goes to each worker once and waits there under a token. A worker that
lacks it, because it is new or was restarted, says so and is sent it. Dask's own `scatter` would
not do: it fails when the last copy dies, and drops spare copies together with all they prepared.

A task returns its results, notes and errors as a list of events, which the client plays back.
"""

import pickle
import pkgutil
import secrets
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import driftsieve
from driftsieve.errors import InputError, held_notes, notes
from driftsieve.parallel import thread_share

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 60
_IDLE_SECONDS = 60  # then a worker forgets, so that a killed client leaves nothing behind
_TASKS_AHEAD = 2  # per thread; their results wait on the workers


class Cluster:
    def __init__(self, client: Any) -> None:
        """From a `distributed.Client`, which stays open, or a scheduler's address."""
        try:
            from distributed import Client
            from distributed.comm import get_address_host_port
        except ImportError as error:
            raise InputError("a scheduler needs Dask: pip install 'driftsieve[dask]'") from error
        if isinstance(client, str) and client.strip():
            self.address = client
            try:
                get_address_host_port(client)  # a client that fails half-built is slow to clear up
                with self._plain_errors():
                    client = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
            except InputError:
                raise
            except ValueError as error:
                raise InputError(f"{client!r} is no address like tcp://HOST:8786") from error
            weakref.finalize(self, client.close)
        elif not isinstance(client, Client):
            raise InputError(f"expected a scheduler's address or a Dask Client, not {client!r}")
        elif client.status != "running":
            raise InputError(f"the Dask client is {client.status}")
        self.client, self.address = client, address_of(client)
        with self._plain_errors(), suppress(TimeoutError):
            demand = client.submit(int, pure=False)  # an adaptive cluster grows only for a task
            client.wait_for_workers(1, FIRST_WORKER_SECONDS)
            demand.release()
        with self._plain_errors():
            self.n_threads = sum(client.nthreads().values())
            if not self.n_threads:
                raise InputError(f"the scheduler at {self.address} has no workers")
            self._require_same_version(None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that holds a cluster arrives with None, and so does its work by itself."""
        return type(None), ()

    def each(
        self, work: Callable[[Any, Any], Any], shared: "Shared", items: Iterable[Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each item's place and `work(shared.value, item)`, as they finish. One thread each."""
        from distributed import as_completed

        items, waiting = list(items), as_completed(loop=self.client.loop)
        places: dict[Any, int] = {}

        def submit(some: list[int]) -> None:
            calls = [_Call(partial(_once, work), shared.token, items[place]) for place in some]
            futures = self.client.map(_run, calls, key=_keys(len(some)))
            places.update(zip(futures, some, strict=True))
            waiting.update(futures)

        try:
            with self._plain_errors():
                if not shared.is_sent:
                    self._send(shared, None)
                submit(list(range(len(items))))
            while places:
                with self._plain_errors():
                    futures = waiting.next_batch()
                    results = self.client.gather(futures)
                    done = dict(zip(map(places.pop, futures), results, strict=True))
                    if again := [place for place in done if isinstance(done[place], _Lacking)]:
                        self._send(shared, list({done.pop(place).worker for place in again}))
                        submit(again)
                for place, events in done.items():
                    (result,) = _played(events)
                    yield place, result
        finally:
            for future in places:
                future.release()

    def in_order(
        self,
        work: Callable[[Any, Any], Iterator[Any]],
        shared: "Shared",
        items: Iterable[tuple[Any, int]],
    ) -> Iterator[Any]:
        """What `work(shared.value, item)` yields for one item after another.

        Each item comes with the number of pieces in which to fetch its results, one at a time.
        """
        calls = ((_Call(work, shared.token, item), n_pieces) for item, n_pieces in items)
        ahead: deque[tuple[_Call, list[Any]]] = deque()

        def submit(call: _Call, n_pieces: int) -> list[Any]:
            whole = self.client.submit(_run, call, key=_keys(1)[0])
            keywords = {"key": _keys(n_pieces), "events": whole, "n_pieces": n_pieces}
            return self.client.map(_piece, range(n_pieces), **keywords)

        def fetch(number: int) -> list[bytes]:
            while isinstance(piece := ahead[0][1][number].result(), _Lacking):
                self._send(shared, None)
                for call, pieces in ahead:
                    if pieces is ahead[0][1] or pieces[-1].type is _Lacking:
                        pieces[:] = submit(call, len(pieces))
            return piece

        try:
            while True:
                more = list(islice(calls, _TASKS_AHEAD * self.n_threads - len(ahead)))
                with self._plain_errors():
                    if not shared.is_sent:
                        self._send(shared, None)
                    ahead.extend((call, submit(call, n_pieces)) for call, n_pieces in more)
                if not ahead:
                    return
                for number in range(len(ahead[0][1])):
                    with self._plain_errors():
                        piece = fetch(number)
                    yield from _played(piece)
                ahead.popleft()
        finally:
            ahead.clear()  # Dask drops the tasks whose futures are gone

    def _send(self, shared: "Shared", workers: list[str] | None) -> None:
        """To those of these workers, or of all, that lack it. One that has died is passed over."""
        self._require_same_version(workers)
        holds = self.client.run(_holds, shared.token, workers=workers, on_error="ignore")
        if lacking := [worker for worker in holds if not holds[worker]]:
            kept = self.client.run(
                _keep, shared.token, shared.value, workers=lacking, on_error="return"
            )
            for worker, error in kept.items():
                if error is not None and not isinstance(error, OSError):
                    raise InputError(f"the Dask worker at {worker} cannot load the job: {error!r}")
        shared.is_sent = True

    def _require_same_version(self, workers: list[str] | None) -> None:
        ask = pkgutil.resolve_name, "driftsieve:__version__"  # needs none of our code there
        for worker, version in self.client.run(*ask, workers=workers, on_error="return").items():
            if version != driftsieve.__version__ and not isinstance(version, OSError):
                has = "no driftsieve" if isinstance(version, Exception) else f"driftsieve {version}"
                raise InputError(
                    f"the Dask worker at {worker} has {has}, and this is version "
                    f"{driftsieve.__version__}; install the same version on every worker"
                )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise InputError(
                f"several workers of {self.address} died on the same task; they may lack memory"
            ) from error
        except (OSError, CancelledError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {self.address}") from error
        except (ImportError, AttributeError):  # a worker that joined later could not load a task
            self._require_same_version(None)
            raise


def address_of(client: Any) -> Any:
    """The form of `client=` that can be copied and sent to another process."""
    if hasattr(client, "scheduler_info"):
        return getattr(client.scheduler, "address", None)
    return client


class Shared:
    """A value that many tasks need."""

    def __init__(self, value: Any) -> None:
        self.value, self.token, self.is_sent = value, secrets.token_hex(16), False


def worker_address() -> str:
    from distributed import get_worker

    return get_worker().address


def _keys(count: int) -> list[str]:
    return [f"driftsieve-{secrets.token_hex(16)}" for _ in range(count)]


class _Call:
    """Wraps a task, since Dask would search plain arguments item by item for its own keys."""

    def __init__(self, work: Callable[[Any, Any], Any], token: str, item: Any) -> None:
        self.work, self.token, self.item = work, token, item


@dataclass(frozen=True)
class _Lacking:
    worker: str


@dataclass
class _Kept:
    """A shared value on a worker."""

    value: Any
    used: float = field(default_factory=time.monotonic)
    n_using: int = 0


_kept: dict[str, _Kept] = {}
_kept_lock = threading.Lock()


def _holds(token: str) -> bool:
    return token in _kept


def _keep(token: str, value: Any, dask_worker: Any) -> None:
    kept = _kept[token] = _Kept(value)

    def forget_if_idle() -> None:
        if kept.n_using or time.monotonic() - kept.used < _IDLE_SECONDS:
            dask_worker.loop.call_later(_IDLE_SECONDS / 4, forget_if_idle)
        else:
            _kept.pop(token, None)

    forget_if_idle()


def _run(call: _Call) -> list[bytes] | _Lacking:
    if (kept := _kept.get(call.token)) is None:
        return _Lacking(worker_address())
    with _kept_lock:
        kept.n_using += 1
    try:
        with thread_share(1):
            return _recorded(call.work(kept.value, call.item))
    finally:
        with _kept_lock:
            kept.n_using, kept.used = kept.n_using - 1, time.monotonic()


def _once(work: Callable[[Any, Any], Any], value: Any, item: Any) -> Iterator[Any]:
    yield work(value, item)


def _recorded(results: Iterator[Any]) -> list[bytes]:
    """An event is the notes since the last one, and then a result, an error or neither."""
    events = []
    with held_notes() as held:
        failure = None
        try:
            for result in results:
                events.append(pickle.dumps((held, [result], None)))
                held.clear()
        except (InputError, OSError, MemoryError) as error:
            failure = error
        return [*events, pickle.dumps((held, [], failure))]


def _piece(number: int, events: list[bytes] | _Lacking, n_pieces: int) -> list[bytes] | _Lacking:
    if isinstance(events, _Lacking):
        return events
    return events[len(events) * number // n_pieces : len(events) * (number + 1) // n_pieces]


def _played(events: list[bytes]) -> Iterator[Any]:
    for held, results, failure in map(pickle.loads, events):
        for level, message in held:
            notes.log(level, "%s", message)
        if failure:
            raise failure
        yield from results
