import os
import signal
import threading
import time

import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

from rulewright import FuzzyEnsembleRegressor, LearnerSearch
from rulewright.compiled import cancel_flag
from rulewright.errors import InputError
from rulewright.parallel import cluster
from rulewright.parallel.workers import Cancelled, open_workers


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as local, Client(local) as client:
        yield client


# Tasks are defined inside the tests, so that Dask sends their code: workers cannot import a test module.


def test_results_come_in_order_and_errors_as_they_are(client):
    def scaled(factor, item, cancel):
        if item is None:
            raise InputError("no item")
        return factor * item[0]

    with open_workers(2, scheduler=client.scheduler.address) as workers:
        assert workers.count == 2
        assert list(workers.map(scaled, [(n, "x") for n in range(50)])) == list(range(0, 100, 2))
        assert list(workers.map(scaled, [])) == []
        with pytest.raises(InputError, match="no item"):
            list(workers.map(scaled, [None]))


def test_a_result_that_is_slow_to_fetch_arrives(client):
    class Slow:
        def __reduce__(self):
            time.sleep(0.4)
            return str, ("arrived",)

    cancel = cancel_flag()
    give_up = threading.Timer(20, cancel.fill, [1])
    give_up.start()
    with open_workers(None, scheduler=client.scheduler.address, cancel=cancel) as workers:
        assert list(workers.map(lambda *_: Slow(), [0])) == ["arrived"]
    give_up.cancel()


def test_workers_of_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(cluster, "_release", lambda: "0.0.1")
    with open_workers(None, scheduler=client) as workers, pytest.raises(InputError, match=r"this machine 0\.0\.1"):
        list(workers.map(lambda *_: 1, [0]))


def test_cancelling_frees_the_cluster_and_leaves_no_data(client):
    def endless(shared, item, cancel):
        while not cancel[0]:
            time.sleep(0.005)

    cancel = cancel_flag()
    with open_workers(None, scheduler=client, cancel=cancel) as workers, pytest.raises(Cancelled):
        threading.Timer(0.3, cancel.fill, [1]).start()
        next(workers.map(endless, range(10)))
    assert client.submit(abs, -1).result(timeout=20) == 1
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if name.startswith("rulewright")]


def test_data_arrives_once_and_a_lost_worker_costs_only_time(client, tmp_path):
    class Data:
        def __init__(self):
            self.log = tmp_path / "arrivals"

        def __setstate__(self, state):
            vars(self).update(state)
            with self.log.open("a") as log:
                log.write(f"{os.getpid()}\n")

    def fragile(data, item, cancel):
        if item == 20 and not data.log.with_name("died").exists():
            data.log.with_name("died").touch()
            os._exit(1)
        return item

    with open_workers(Data(), scheduler=client) as workers:
        for _ in range(2):
            assert list(workers.map(fragile, range(40))) == list(range(40))
    arrivals = [pid for pid in (tmp_path / "arrivals").read_text().split() if pid != str(os.getpid())]
    assert (tmp_path / "died").exists()
    assert len(arrivals) == len(set(arrivals)) >= 2


def test_a_worker_lost_just_before_the_data_is_sent(client):
    client.wait_for_workers(2)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    with open_workers(2, scheduler=client) as workers:
        assert list(workers.map(lambda factor, item, cancel: factor * item, range(5))) == [0, 2, 4, 6, 8]


def test_work_that_keeps_killing_workers_gets_a_message(client):
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with open_workers(None, scheduler=client) as workers, pytest.raises(ConnectionError, match="workers died"):
        list(workers.map(lambda *_: os._exit(1), [0]))


@pytest.mark.parametrize("estimator", [LearnerSearch, FuzzyEnsembleRegressor])
def test_an_estimator_with_a_client_can_be_cloned(client, estimator):
    given = estimator(scheduler=client, random_state=3)
    assert clone(given).get_params() == given.get_params() | {"scheduler": client.scheduler.address}
    assert given.scheduler is client


def test_an_address_that_makes_no_sense_is_refused():
    with pytest.raises(InputError, match="No Dask scheduler"), open_workers(None, scheduler="no port"):
        pass
