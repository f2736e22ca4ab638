"""Work on a dask.distributed cluster.

What tasks have in common goes to each worker once and waits there under a token. A worker that
lacks it, because it is new or was restarted, says so and is sent it. Dask's own `scatter` would
not do: it fails when the last copy dies, and drops spare copies together with all they prepared.
"""

import pkgutil
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import driftsieve
from driftsieve.errors import InputError
from driftsieve.parallel import thread_share

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 60
_IDLE_SECONDS = 60  # then a worker forgets, so that a killed client leaves nothing behind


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

    def each(
        self, work: Callable[[Any, Any], Any], shared: "Shared", items: Iterable[Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each item's place and `work(shared.value, item)`, as they finish. One thread each."""
        from distributed import as_completed

        items, waiting = list(items), as_completed(loop=self.client.loop)
        places: dict[Any, int] = {}

        def submit(some: list[int]) -> None:
            # Dask would search plain arguments, item by item, for its own keys.
            calls = [_Call(work, shared.token, items[place]) for place in some]
            keys = [f"driftsieve-{secrets.token_hex(16)}" for _ in some]
            futures = self.client.map(_run, calls, key=keys)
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
                yield from done.items()
        finally:
            for future in places:
                future.release()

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


def address_of(client: Any) -> Any:
    """The form of `client=` that can be copied and sent to another process."""
    if hasattr(client, "scheduler_info"):
        return getattr(client.scheduler, "address", None)
    return client


class Shared:
    """A value that many tasks need."""

    def __init__(self, value: Any) -> None:
        self.value, self.token, self.is_sent = value, secrets.token_hex(16), False


class _Call:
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


def _run(call: _Call) -> Any:
    from distributed import get_worker

    if (kept := _kept.get(call.token)) is None:
        return _Lacking(get_worker().address)
    with _kept_lock:
        kept.n_using += 1
    try:
        with thread_share(1):
            return call.work(kept.value, call.item)
    finally:
        with _kept_lock:
            kept.n_using, kept.used = kept.n_using - 1, time.monotonic()
