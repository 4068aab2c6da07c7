"""Workers on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, Future, Reschedule, WorkerPlugin, get_worker
from distributed.client import FutureCancelledError

from rulewright.compiled import CancelFlag, cancel_flag
from rulewright.errors import InputError
from rulewright.evolution.workers import POLL_SECONDS, Cancelled, Item, Result, Workers

_CONNECT_SECONDS = 10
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


def _run_batch(batch: list[Any], plugin: str, function: Callable[..., Any]) -> list[Any]:
    shared: Any = get_worker().plugins.get(plugin)
    results = [function(shared.value, item, shared.cancel) for item in batch if shared and not shared.cancel[0]]
    if not shared or shared.cancel[0]:
        raise Reschedule
    return results


class _Cluster:
    def __init__(self, client: Client, plugin: str, cancel: CancelFlag) -> None:
        self.client, self.plugin, self.cancel = client, plugin, cancel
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
        )
        for future in self.futures:
            yield from self._result(future)

    def _count_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def _result(self, future: Future) -> list[Any]:
        while not self.cancel[0]:
            try:
                return future.result(POLL_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    raise
            except FutureCancelledError as error:
                raise ConnectionError("The Dask scheduler was lost, or it cancelled the work.") from error
        raise Cancelled

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(self.futures)
                self.client.unregister_worker_plugin(self.plugin)


def _shrinking_batches(items: list[Item], parts: int) -> list["_Batch"]:
    """Each batch takes a share of what is left, so that threads finish together."""
    batches, start, least = [], 0, max(1, len(items) // (8 * parts))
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
        plugin = f"rulewright-{uuid4().hex}"
        client.register_plugin(_Shared(shared), name=plugin)
        cluster = _Cluster(client, plugin, cancel)
        stack.callback(cluster.close)
        yield cluster


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
