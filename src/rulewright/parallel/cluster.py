"""Workers on a Dask cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker, Reschedule, WorkerPlugin, get_worker, wait
from distributed.comm import get_address_host_port

from rulewright.compiled import CancelFlag, cancel_flag, learning_code_digest
from rulewright.errors import InputError
from rulewright.parallel.protocol import POLL_SECONDS, Cancelled, Item, Result, Workers

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 3
_SEND_TRIES = 3
# A task costs Dask milliseconds, so items travel in batches. Several for each thread even out the load.
_BATCHES_PER_THREAD = 2


class _Shared(WorkerPlugin):
    """Unlike scattered data, a plugin is kept by the scheduler: it reaches late workers and outlives lost ones."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def setup(self, worker: Any) -> None:
        self.cancel = cancel_flag()

    def teardown(self, worker: Any) -> None:
        # A closing worker must not report a fit that was cut short, so `_run_batch` looks at the flag too.
        self.cancel[0] = 1


@cache
def _release() -> str:
    return f"{version('rulewright')} (code {learning_code_digest()})"


def _run_batch(batch: list[Any], plugin: str, function: Callable[..., Any], release: str) -> list[Any]:
    # Each batch checks, since workers may join at any time.
    if release != _release():
        raise InputError(
            f"A Dask worker has Rulewright {_release()}, and this machine {release}. Install the same on all."
        )
    shared: Any = get_worker().plugins.get(plugin)
    results = [function(shared.value, item, shared.cancel) for item in batch if shared and not shared.cancel[0]]
    if not shared or shared.cancel[0]:
        raise Reschedule
    return results


class _Cluster:
    def __init__(self, client: Client, cancel: CancelFlag) -> None:
        self.client, self.plugin, self.cancel = client, f"rulewright-{uuid4().hex}", cancel
        self.futures: list[Future] = []
        self.count = self._count_threads()

    def map(self, function: Callable[[Any, Item, CancelFlag], Result], items: Iterable[Item]) -> Iterator[Result]:
        self.count = self._count_threads()
        batches = _shrinking_batches(list(items), self.count * _BATCHES_PER_THREAD)
        name = uuid4().hex
        self.futures = self.client.map(
            _run_batch,
            batches,
            key=[f"rulewright-{name}-{index:06}" for index in range(len(batches))],
            plugin=self.plugin,
            function=function,
            release=_release(),
        )
        for future in self.futures:
            yield from self._result(future)

    def _count_threads(self) -> int:
        threads = sum(self.client.nthreads().values())
        if not threads:
            logging.getLogger(__name__).warning("The Dask cluster has no workers. Waiting for one to join.")
        return max(1, threads)

    def _result(self, future: Future) -> list[Any]:
        """A time limit on `result` would also cut off the download, so this waits first and then fetches."""
        try:
            while not (future.done() or self.cancel[0]):
                with suppress(TimeoutError), self.client.as_current():
                    wait(future, POLL_SECONDS)
            if self.cancel[0]:
                raise Cancelled
            return future.result()
        except KilledWorker as error:
            raise ConnectionError(
                "Several Dask workers died on the same work, perhaps for lack of memory. Their logs give the cause."
            ) from error
        except CancelledError as error:
            raise ConnectionError("The Dask scheduler was lost, or it cancelled the work.") from error

    def send(self, shared: Any) -> None:
        """Dask reports a worker that dies meanwhile as a failure of the whole, so this tries again."""
        for tries_left in reversed(range(_SEND_TRIES)):
            try:
                self.client.register_plugin(_Shared(shared), name=self.plugin)
                return
            except ImportError as error:
                raise InputError(f"A Dask worker lacks what this machine has installed: {error}") from error
            except OSError:
                if not tries_left:
                    raise

    def close(self) -> None:
        """A worker that is dying or starting makes this fail or wait, which must not cost the caller its results."""
        if self.client.status == "running":
            with suppress(OSError, KeyError, ValueError):
                self.client.sync(self.client.cancel, self.futures, callback_timeout=_CLOSE_SECONDS)
                self.client.sync(self.client.unregister_worker_plugin, self.plugin, callback_timeout=_CLOSE_SECONDS)


def _shrinking_batches(items: list[Item], parts: int) -> list["_Batch"]:
    """Each batch takes a share of what is left, so that threads finish together."""
    batches, start, least = [], 0, max(1, len(items) // (4 * parts))
    while start < len(items):
        stop = start + max(least, (len(items) - start) // parts)
        batches.append(_Batch(items[start:stop]))
        start = stop
    return batches


class _Batch(list):
    """Dask searches a plain list for futures and tasks; it leaves this alone."""


@contextmanager
def open_cluster(shared: Any, scheduler: str | Client, cancel: CancelFlag) -> Iterator[Workers]:
    """A client that the caller made stays open."""
    with ExitStack() as stack:
        client = stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
        cluster = _Cluster(client, cancel)
        stack.callback(cluster.close)
        cluster.send(shared)
        yield cluster


def _connect(address: str) -> Client:
    try:
        get_address_host_port(address)  # A client given a malformed address hangs when it is collected.
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from error
