"""An ordered map over threads or a Dask cluster. Its results never depend on who computed them."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from functools import lru_cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from rulewright.compiled import CancelFlag, cancel_flag
from rulewright.errors import InputError
from rulewright.parallel.protocol import POLL_SECONDS, Cancelled, Item, Result, Workers

__all__ = ["Cancelled", "Workers", "native_pools", "open_workers", "thread_count"]


@contextmanager
def open_workers(
    shared: Any, n_jobs: int | None = None, scheduler: Any = None, cancel: CancelFlag | None = None
) -> Iterator[Workers]:
    """`scheduler` is a Dask address or client. Leaving the block sets `cancel`, which ends any work still running."""
    # The workers take the cores. BLAS has one limit for the process: set here, they cannot undo it for each other.
    one_thread = native_pools().limit(limits=1, user_api="blas")
    with one_thread, _opened(shared, n_jobs, scheduler, cancel_flag() if cancel is None else cancel) as workers:
        yield workers


def _opened(shared: Any, n_jobs: int | None, scheduler: Any, cancel: CancelFlag) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return _threads(shared, thread_count(n_jobs), cancel)
    try:
        from rulewright.parallel.cluster import open_cluster
    except ImportError as error:
        raise InputError("A scheduler needs Dask: install rulewright[dask].") from error
    return open_cluster(shared, scheduler, cancel)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    if n_jobs == 0:
        raise InputError("The number of jobs cannot be 0. Give a count, or -1 for all cores.")
    jobs = n_jobs or -1
    return jobs if jobs > 0 else max(1, cpu_count() + 1 + jobs)


def native_pools() -> ThreadpoolController:
    """The thread pools of BLAS and OpenMP, to limit them."""
    return _native_pools(len(sys.modules))


@lru_cache(maxsize=1)
def _native_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes longer than a small fit, and only an import adds one."""
    return ThreadpoolController()


class _Threads:
    """Even one job gets a thread, which leaves the main thread free to see signals during a kernel."""

    def __init__(self, executor: ThreadPoolExecutor, count: int, shared: Any, cancel: CancelFlag) -> None:
        self.executor, self.count, self.shared, self.cancel = executor, count, shared, cancel

    def map(self, function: Callable[[Any, Item, CancelFlag], Result], items: Iterable[Item]) -> Iterator[Result]:
        # The caller's context spells options in messages.
        futures = [self.executor.submit(copy_context().run, function, self.shared, each, self.cancel) for each in items]
        futures.reverse()
        while futures:
            future = futures.pop()
            while not (future.done() or self.cancel[0]):
                wait([future], POLL_SECONDS)
            if self.cancel[0]:
                raise Cancelled
            yield future.result()


@contextmanager
def _threads(shared: Any, count: int, cancel: CancelFlag) -> Iterator[Workers]:
    executor = ThreadPoolExecutor(count, "rulewright")
    try:
        yield _Threads(executor, count, shared, cancel)
    finally:
        cancel[0] = 1
        executor.shutdown(cancel_futures=True)
