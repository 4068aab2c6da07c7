"""Workers on a Dask cluster."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, Future, Reschedule, WorkerPlugin, get_worker
from distributed.client import FutureCancelledError
from distributed.comm import get_address_host_port

from rulewright.compiled import CancelFlag, cancel_flag
from rulewright.errors import InputError
from rulewright.parallel.workers import POLL_SECONDS, Cancelled, Item, Result, Workers

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 3
_SEND_TRIES = 3
# A task costs Dask milliseconds, so items travel in batches. Several for each thread even out the load.
_BATCHES_PER_THREAD = 2
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


class _Shared(WorkerPlugin):
    """Unlike scattered data, a plugin is kept by the scheduler: it reaches late workers and outlives lost ones."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def setup(self, worker: Any) -> None:
        self.cancel = cancel_flag()
        _keep_freed_memory(True)

    def teardown(self, worker: Any) -> None:
        # A closing worker must not report a fit that was cut short, so `_run_batch` looks at the flag too.
        self.cancel[0] = 1
        _keep_freed_memory(False)


def _keep_freed_memory(keep: bool) -> None:
    """Dask has glibc hand freed memory back at once, which adds a third to fits that allocate scratch arrays.

    While our work runs, the thresholds are those that glibc would reach if left alone.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if trim.isdigit() and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**26 if keep else int(trim))
        mallopt(_M_MMAP_THRESHOLD, 2**25 if keep else int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 2**17)))


def _run_batch(batch: list[Any], plugin: str, function: Callable[..., Any]) -> list[Any]:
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
        )
        for future in self.futures:
            yield from self._result(future)

    def _count_threads(self) -> int:
        threads = sum(self.client.nthreads().values())
        if not threads:
            logging.getLogger(__name__).warning("The Dask cluster has no workers. Waiting for one to join.")
        return max(1, threads)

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
