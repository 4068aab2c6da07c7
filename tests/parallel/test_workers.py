import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rulewright.compiled import cancel_flag
from rulewright.errors import InputError
from rulewright.parallel.workers import Cancelled, open_workers


def scaled(factor, item, cancel):
    if item is None:
        raise InputError("no item")
    time.sleep(0.01 * (item % 3 == 0))
    return factor * item


def endless(shared, item, cancel):
    while not cancel[0]:
        time.sleep(0.005)
    return "cut short"


@pytest.mark.parametrize("jobs", [1, 3, -1])
def test_results_come_in_order_and_errors_as_they_are(jobs):
    with open_workers(2, jobs) as workers:
        assert list(workers.map(scaled, range(10))) == list(range(0, 20, 2))
        with pytest.raises(InputError, match="no item"):
            list(workers.map(scaled, [1, None]))


def test_a_result_cut_short_is_never_given():
    cancel = cancel_flag()
    threading.Timer(0.05, cancel.fill, [1]).start()
    with open_workers(None, 2, cancel=cancel) as workers, pytest.raises(Cancelled):
        next(workers.map(endless, range(100)))


def test_no_jobs_is_refused():
    with pytest.raises(InputError, match="cannot be 0"), open_workers(None, 0):
        pass


def test_workers_get_one_thread_of_blas_and_the_caller_gets_its_own_back():
    def threads(*_):
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2):
        before = threads()
        with open_workers(None, 2) as workers:
            assert list(workers.map(threads, range(2))) == [{1}, {1}]
        assert threads() == before
