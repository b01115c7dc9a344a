import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from stored_studies import assert_same, fatal, normal, picky, sized

import estimand as es
from estimand.execution import dispatch, processes


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(dispatch, "TASK_SECONDS", 0.01)
    monkeypatch.setattr(dispatch, "_HANDLING_SECONDS", 0)


def deadly(marker):
    estimator = partial(fatal, parent=os.getpid(), marker=marker, beyond=3.7)
    return es.Study(normal, {"mean": estimator, "picky": picky}, "mu", grid={"n": 5})


@pytest.mark.parametrize(
    "options",
    [
        {"reps": 1_234_567},
        {"reps": 1100, "engine": "python"},
        {"reps": 1e7, "until": {"bias": 0.02}},
    ],
)
def test_dask(client, tmp_path, options):
    study = sized(5, 10)
    remote = study.run(seed=1, executor=client, store=tmp_path, **options)
    assert_same(remote, study.run(seed=1, **options))


def test_dask_with_a_worker_killed_midway(client, tmp_path, small_tasks):
    study, options = deadly(str(tmp_path / "killed")), {"seed": 1, "engine": "python"}
    remote = study.run(3000, executor=client, **options)
    assert (tmp_path / "killed").exists()
    assert_same(remote, study.run(3000, workers=1, **options))


def test_a_process_pool_and_its_crash(tmp_path, small_tasks):
    options = {"reps": 3000, "seed": 1, "engine": "python"}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(sized(5).run(200_000, seed=1, executor=pool), sized(5).run(200_000, seed=1))
        with pytest.raises(RuntimeError, match="worker process crashed") as crash:
            deadly(None).run(executor=pool, store=tmp_path, **options)
    assert 0 < crash.value.result.summary()["reps"][0] < 3000
    assert_same(es.load(tmp_path), crash.value.result)
    resumed = deadly(None).run(workers=1, store=tmp_path, **options)
    assert_same(resumed, deadly(None).run(workers=1, **options))


def test_our_own_processes_and_their_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "WORTH_STARTING", 0)
    monkeypatch.setattr(processes, "TASK_SECONDS", 0.01)
    options = {"reps": 3000, "seed": 1, "engine": "python"}
    assert_same(sized(3, 4, 5).run(workers=2, **options), sized(3, 4, 5).run(workers=1, **options))
    with pytest.raises(RuntimeError, match="worker process crashed") as crash:
        deadly(None).run(workers=2, store=tmp_path, **options)
    assert not crash.value.result.complete
    assert_same(es.load(tmp_path), crash.value.result)


class Deferred:
    """The least that an executor can be. A task runs when its result is asked for."""

    def __init__(self):
        self.sent = self.in_flight = self.most = 0

    def submit(self, function, *arguments):
        self.sent, self.in_flight = self.sent + 1, self.in_flight + 1
        self.most = max(self.most, self.in_flight)

        class Future:
            def result(_):
                self.in_flight -= 1
                return function(*arguments)

        return Future()


def test_few_tasks_are_out_at_once(small_tasks):
    executor, study = Deferred(), sized(*range(2, 32))
    assert_same(study.run(2000, seed=1, executor=executor), study.run(2000, seed=1))
    assert executor.sent >= 30 and executor.most == dispatch.FEWEST_IN_FLIGHT


def test_threads_do_not_share_draws(small_tasks):
    study = es.Study(lambda: np.random.normal(size=3), np.mean, 0)
    options = {"reps": 2000, "seed": 1, "engine": "python"}
    with ThreadPoolExecutor(4) as pool:
        assert_same(study.run(executor=pool, **options), study.run(workers=1, **options))


def test_an_error_on_a_worker_is_the_users_own():
    def model(rng):
        if (x := rng.random(2))[0] < 0.01:
            raise KeyError("rare")
        return x

    with pytest.raises(KeyError, match=r"rare(.|\n)*rep=\d+"):
        es.simulate(model, np.mean, seed=1, engine="python", executor=Deferred())


def test_an_error_on_the_workers_alone_is_named():
    def model(rng):
        if threading.current_thread() is not threading.main_thread():
            raise FileNotFoundError("data.csv")
        return rng.random(2)

    with (
        ThreadPoolExecutor(1) as pool,
        pytest.raises(RuntimeError, match=r"executor(.|\n)*data.csv"),
    ):
        es.simulate(model, np.mean, engine="python", executor=pool)


@pytest.mark.parametrize("executor", ["dask", ThreadPoolExecutor])
def test_what_is_no_executor(executor):
    with pytest.raises(TypeError, match="submit"):
        sized(5).run(10, executor=executor)
