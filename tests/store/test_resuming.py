"""A stored run gives the bits of an unbroken one, and does no work twice."""

import json
import shutil
import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_studies import (
    assert_same,
    calls,
    contents,
    logged,
    median,
    normal,
    picky,
    sized,
    t_interval,
)

import estimand as es
from estimand.store import session

# The replications that a scenario runs in order to learn what its functions return.
PROBES = 3


@pytest.mark.parametrize(
    ("engine", "steps"),
    [
        ("auto", [1, 500, 1024, 3000, 99_999, 100_200, 130_000, 1_000_001]),
        ("python", [10, 1023, 1025, 2100]),
    ],
)
def test_more_replications(tmp_path, engine, steps):
    study = sized(5, 10)
    for reps in steps:
        stored = study.run(reps, seed=1, engine=engine, store=tmp_path)
        whole = study.run(reps, seed=1, engine=engine)
        assert_same(stored, whole, replicates=reps < 5000 or reps == steps[-1])
    assert_same(es.load(tmp_path), whole)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(1, 5000), st.sampled_from(["auto", "all", 0, 700])), max_size=4)
)
def test_a_result_never_depends_on_what_the_folder_held(tmp_path_factory, earlier):
    folder, study = tmp_path_factory.mktemp("store"), sized(4)
    for reps, keep in earlier:
        stored = study.run(reps, seed=2, keep=keep, store=folder)
        whole = study.run(reps, seed=2, keep=keep)
        assert_same(stored, whole, replicates=keep != "auto")
        assert_same(es.load(folder), whole, replicates=False)


def test_only_what_is_new_runs(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    estimators = {"first": partial(logged, log=first), "picky": picky}

    def run(estimators, sizes, reps, store=tmp_path / "store"):
        options = {"grid": {"n": sizes}, "engine": "python", "workers": 1, "store": store}
        return es.simulate(normal, estimators, "mu", reps=reps, seed=1, **options)

    run(estimators, [10, 20], 300)
    assert calls(first) == 2 * (300 + PROBES)
    run(estimators, [10, 20], 300)
    assert calls(first) == 0
    run(estimators, [10, 50], 300)
    assert calls(first) == 300 + PROBES
    run(estimators, [20], 1100)
    assert calls(first) == 800 + PROBES

    more = {"second": partial(logged, log=second), **estimators}
    stored = run(more, [20], 1200)
    assert (calls(first), calls(second)) == (100 + PROBES, 1200 + 2 * PROBES)
    assert_same(stored, run(more, [20], 1200, store=None))
    calls(first)
    assert list(run(estimators, [10, 50], 300).summary()["n"]) == [10, 10, 50, 50]
    assert calls(first) == 0


@pytest.mark.parametrize("keep", ["auto", 10])
def test_other_lists_of_estimators(tmp_path, keep):
    lists = [[picky], [t_interval, picky], [median, picky, t_interval], [t_interval, median]]
    for estimators in lists:
        study = sized(5, 7, estimators=estimators)
        stored = study.run(2500, seed=1, keep=keep, store=tmp_path)
        whole = study.run(2500, seed=1, keep=keep)
        assert_same(stored, whole)
        assert_same(es.load(tmp_path), whole)


def test_the_stored_seed_is_used(tmp_path):
    first = sized(5).run(100, store=tmp_path)
    assert_same(sized(5).run(200, store=tmp_path), sized(5).run(200, seed=first.seed))


def test_the_same_call_writes_nothing_new(tmp_path):
    sized(5).run(2000, seed=1, store=tmp_path)
    before = contents(tmp_path)
    sized(5).run(2000, seed=1, store=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("design", "run", "named"),
    [
        ({}, {"seed": 2}, "the seed was 1 and is now 2"),
        ({}, {"engine": "python"}, "engine was 'auto' and is now 'python'"),
        ({}, {"common_random_numbers": True}, "common_random_numbers was False"),
        ({}, {"shard": (0, 2)}, "shard was None"),
        ({"level": 0.9}, {}, "level was 0.95 and is now 0.9"),
        ({"loss": es.losses.absolute}, {}, "the loss has changed"),
        ({"estimand": 2.0}, {}, "estimand 'estimand' has changed"),
        ({"estimand": {"a": "mu"}}, {}, "estimand 'a' was added"),
        ({"estimators": {"picky": median}}, {}, r"estimator 'picky' has changed \(its code\)"),
        ({"model": partial(normal, mu=2.0)}, {}, "the model has changed"),
    ],
)
def test_a_changed_study_is_refused(tmp_path, design, run, named):
    study = {"model": normal, "estimators": [picky], "estimand": "mu", "grid": {"n": [10, 20]}}
    es.Study(**study).run(100, seed=1, store=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(es.StoreError, match=named):
        es.Study(**study | design).run(200, store=tmp_path, **{"seed": 1} | run)
    assert contents(tmp_path) == before


SCALE = np.ones(3)


def spread():
    return SCALE.sum()


def scaled(rng, n):
    return rng.normal(0, spread(), n)


def test_a_changed_global_is_refused(tmp_path, monkeypatch):
    study = es.Study(scaled, np.mean, 0, grid={"n": [10, 20]})
    study.run(100, seed=1, store=tmp_path / "run")
    result = study.run(100, seed=1)
    monkeypatch.setitem(globals(), "SCALE", np.array([1, 1, 1 + 1e-15]))
    # What counts is the value when it ran, not when it was saved.
    result.save(tmp_path / "saved")
    for name in ("run", "saved"):
        with pytest.raises(es.StoreError, match=r"model has changed \(the value of spread > SCALE"):
            study.run(100, seed=1, store=tmp_path / name)


def test_a_changed_global_of_a_grid_value_is_refused(tmp_path, monkeypatch):
    study = es.Study(lambda rng, law: law(rng, 3), np.mean, 0, grid={"law": [scaled]})
    study.run(100, seed=1, store=tmp_path)
    monkeypatch.setitem(globals(), "SCALE", np.ones(4))
    with pytest.raises(es.StoreError, match="grid value law=scaled"):
        study.run(100, seed=1, store=tmp_path)


def test_other_streams_are_never_mixed_in(tmp_path):
    sized(5).run(100, seed=1, store=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["versions"]["streams"] = "0"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(es.StoreError, match="random streams was '0'"):
        sized(5).run(200, seed=1, store=tmp_path)
    assert es.load(tmp_path).complete


def test_a_function_may_fill_a_cache_of_its_own(tmp_path):
    cache = {}

    def cached(x):
        return x.mean() * cache.setdefault(len(x), 1.0)

    for reps in (10, 20, 30):
        result = sized(5, estimators=[cached]).run(reps, seed=1, engine="python", store=tmp_path)
    assert result.complete


def test_a_mistake_can_be_put_right(tmp_path):
    for others in ({}, {"median": median}):
        name = f"new{len(others)}"
        with pytest.raises(AttributeError):
            es.simulate(normal, {name: lambda x: x.maen(), **others}, grid={"n": 5}, store=tmp_path)
        assert es.simulate(
            normal, {name: np.mean, **others}, grid={"n": 5}, store=tmp_path
        ).complete


def test_everything_kept_streams_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "KEPT_BYTES", 1 << 20)
    monkeypatch.setattr(session, "SAVE_BYTES", 1 << 20)
    study, reps = sized(5), 600_000
    study.run(10, seed=1, store=tmp_path)
    tracemalloc.start()
    stored = study.run(reps, seed=1, keep="all", store=tmp_path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    (outcome,) = stored.outcomes.values()
    assert held < 8 * reps
    assert not any(isinstance(one.box.columns, list) for one in outcome.kept_columns.stretches)
    assert_same(stored, study.run(reps, seed=1, keep="all"))


def test_a_result_outlives_its_folder(tmp_path):
    stored = sized(5).run(3000, seed=1, store=tmp_path / "a")
    loaded = es.load(tmp_path / "a")
    shutil.rmtree(tmp_path / "a")
    loaded.save(tmp_path / "b")
    for result in (stored, loaded, es.load(tmp_path / "b")):
        assert_same(result, sized(5).run(3000, seed=1))


def test_old_states_are_cleared_away(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "SAVE_SECONDS", 0.0)
    for reps in range(100, 1000, 100):
        sized(5).run(reps, seed=1, store=tmp_path)
    assert len(list(tmp_path.glob("*-*.parquet"))) == 4
