"""What storing, a cluster and merging cost. Each group's rows do the same work."""

import itertools
import time
import tracemalloc

import numpy as np
import pytest

import estimand as es

SECONDS, SHARDS = 10, 1000


def skewed(rng, n):
    return rng.exponential(1.0, n)


def t_interval(x):
    return es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1)


STUDY = es.Study(skewed, [t_interval, np.median], 1.0, grid={"n": [10, 30, 100]})


@pytest.fixture(scope="module")
def timed(request):
    return not request.config.getoption("benchmark_disable")


@pytest.fixture(scope="module")
def reps(timed, tmp_path_factory):
    """As many as take two threads `SECONDS` on this machine."""
    STUDY.run(10, seed=1, store=tmp_path_factory.mktemp("imports"))
    if not timed:
        return 10_000
    started = time.perf_counter()
    STUDY.run(10**7, seed=1, workers=2)
    return int(10**7 * SECONDS / (time.perf_counter() - started))


@pytest.mark.benchmark(group="a 10-second run")
def test_two_threads(benchmark, reps):
    assert benchmark.pedantic(STUDY.run, [reps], {"seed": 1, "workers": 2}, rounds=3).complete


@pytest.mark.benchmark(group="a 10-second run")
def test_two_threads_with_a_store(benchmark, reps, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def run():
        return STUDY.run(reps, seed=1, workers=2, store=next(folders))

    assert benchmark.pedantic(run, rounds=3).complete


@pytest.mark.benchmark(group="a 10-second run")
def test_two_dask_workers(benchmark, reps):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        options = {"seed": 1, "executor": client}
        STUDY.run(reps // 100, **options)
        assert benchmark.pedantic(STUDY.run, [reps], options, rounds=3).complete


@pytest.mark.benchmark(group="merging")
@pytest.mark.parametrize("shards", [SHARDS // 10, SHARDS])
def test_merge(benchmark, timed, tmp_path, shards):
    shards = shards if timed else shards // 100
    reps = 10_000 * shards
    for index in range(shards):
        STUDY.run(reps, seed=1, shard=(index, shards), store=tmp_path / str(index))
    merged = benchmark.pedantic(es.merge, [tmp_path], rounds=3)
    assert merged.summary().equals(STUDY.run(reps, seed=1).summary())
    tracemalloc.start()
    es.merge(tmp_path)
    benchmark.extra_info["peak_python_megabytes"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
