"""Equal bits, equal engines, flat memory, and no crash or hang."""

import os
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estimand as es
from estimand import _core

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource")


def model(rng, n, effect=1.0):
    c = rng.binomial(1, 0.5, n)
    a = rng.binomial(1, np.where(c == 1, 0.8, 0.2))
    size = rng.poisson(np.exp(3.5 + c)) / 50 + rng.gamma(0.5 + c) + rng.beta(0.3, 2, n)
    return {"c": c, "a": a, "y": size + effect * a + rng.standard_t(4, n), "_size": size.mean()}


def welch(a, y):
    one, other = y[a == 1], y[a == 0]
    parts = [x.var(ddof=1) / len(x) for x in (one, other)]
    df = sum(parts) ** 2 / (parts[0] ** 2 / (len(one) - 1) + parts[1] ** 2 / (len(other) - 1))
    return es.Estimate(one.mean() - other.mean(), se=np.sqrt(sum(parts)), df=df)


def hinge(y):
    if y[0] > 6:
        raise es.EstimationError("too large")
    return np.log1p(np.exp(np.quantile(y, 0.25))) if y[1] > 1 else np.tanh(np.median(y))


def resampled(y, rng):
    return rng.choice(y, len(y)).max() ** 2


ESTIMANDS = {"effect": "effect", "size": "_size"}
STUDY = es.Study(model, [welch, hinge, resampled], ESTIMANDS, grid={"n": [40, 1100]})


def same(first, second):
    for table in ("summary", "replicates", "failures"):
        pd.testing.assert_frame_equal(
            getattr(first, table)(), getattr(second, table)(), check_exact=True
        )


@pytest.fixture(scope="module")
def reference():
    return STUDY.run(2100, seed=1, workers=1, engine="native")


@pytest.mark.parametrize("workers", [2, 7])
def test_any_number_of_workers_gives_the_same_bits(workers, reference):
    same(STUDY.run(2100, seed=1, workers=workers), reference)


@pytest.mark.parametrize("name", _core.instruction_sets()[1:])
def test_each_instruction_set_gives_the_same_bits(name, reference, monkeypatch):
    monkeypatch.setenv("ESTIMAND_SIMD", name)
    assert _core.instruction_set() == name
    same(STUDY.run(2100, seed=1), reference)


def test_an_unknown_instruction_set_is_an_error(monkeypatch):
    monkeypatch.setenv("ESTIMAND_SIMD", "mmx")
    with pytest.raises(ValueError, match=r"ESTIMAND_SIMD.*portable"):
        STUDY.run(10)


def test_other_scenarios_estimators_and_replications_change_no_draw(reference):
    grid = [{"n": 50}, {"n": 40.0}]
    fewer = es.simulate(model, [resampled, hinge], ESTIMANDS, grid=grid, reps=700, seed=1)
    keys = ["n", "estimator", "estimand", "rep"]
    shared = fewer.replicates().merge(reference.replicates(), on=keys)
    assert len(shared) == 4 * 700 and shared.value_x.equals(shared.value_y)


def test_common_random_numbers_leave_the_scenario_out(simulate):
    def noise(common):
        options = {"grid": {"mu": [0, 1]}, "common_random_numbers": common}
        table = simulate(lambda rng, mu: rng.normal(mu), lambda x: x, **options).replicates()
        return (table.value - table.mu).to_numpy().reshape(2, -1)

    assert np.allclose(*noise(True)) and not np.isclose(*noise(False)).any()


def test_native_is_python_replication_by_replication(reference):
    python = STUDY.run(600, seed=1, engine="python", workers=1).replicates()
    native = reference.replicates().query("rep < 600").reset_index(drop=True)
    assert python.value.isna().any()
    pd.testing.assert_frame_equal(native, python, rtol=1e-9, atol=1e-12)


def test_python_workers_need_no_main_guard_and_change_no_bit(script):
    printed = script("""
        import os, random, time, warnings
        warnings.simplefilter("ignore")
        GENERATOR = np.random.default_rng()

        def model():
            x = np.random.normal(size=3) + GENERATOR.random()
            return x + 100 if random.random() < 0.1 else x

        def slow(x):
            time.sleep(pause)
            if x[0] < 0:
                raise ValueError("negative")
            return x.mean() + random.random()

        results = []
        for workers, pause in [(1, 0), (2, 0.01)]:
            estimators = {"slow": slow, "process": lambda x: os.getpid()}
            results.append(es.simulate(model, estimators, reps=400, seed=1, workers=workers))
        one, two = (result.replicates().set_index("estimator").value for result in results)
        print(one["slow"].equals(two["slow"]), results[0].failures().equals(results[1].failures()))
        print(one["process"].nunique(), two["process"].nunique() > 1)
    """)
    assert printed.split() == ["True", "True", "1", "True"]


@posix
def test_memory_does_not_grow_with_reps(script):
    printed = script("""
        import os
        import resource

        # A new program inherits its parent's peak, and a fork does not.
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))

        def peak_after(reps, engine):
            def estimator(x):
                if engine == "python" and x < 0.5:
                    raise ValueError(x)
                return es.Estimate(x, se=1.0)

            es.simulate(lambda rng: rng.random(), estimator, 0.5, reps=reps, engine=engine,
                        workers=1, seed=1, keep=1000)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        print(*(peak_after(reps, "native") for reps in (2e5, 1e8)))
        print(*(peak_after(reps, "python") for reps in (1e5, 3e5)))
    """)
    megabytes = np.array(printed.split(), float) / (2**20 if sys.platform == "darwin" else 2**10)
    assert megabytes[1] - megabytes[0] < 5 and megabytes[3] - megabytes[2] < 5
    assert megabytes[1] < 400


@posix
def test_ctrl_c_stops_the_run_and_keeps_what_was_finished(script):
    printed = script("""
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        study = es.Study(lambda rng: rng.random(), {"one": lambda x: 1.0, "x": lambda x: x}, 0.5)
        study.run(10).summary()

        def interrupt_once_working():
            started = time.process_time()
            while time.process_time() < started + 0.3:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        for engine, workers in [("native", 2), ("python", 1)]:
            threading.Thread(target=interrupt_once_working).start()
            try:
                study.run(10**14, seed=1, engine=engine, workers=workers)
            except KeyboardInterrupt as interrupt:
                result = interrupt.result
            one, x = result.summary().itertuples()
            counted = abs(x.empirical_se / x.bias_mcse / x.reps**0.5 - 1) < 1e-9
            print(not result.complete, "Incomplete" in str(result), counted, one.mean_estimate == 1)
    """)
    assert printed.split() == ["True"] * 8


@posix
def test_a_forked_child_can_run_studies(script):
    printed = script("""
        import multiprocessing, threading
        study = es.Study(lambda rng: rng.random(5), np.mean)
        entered, forked = threading.Event(), threading.Event()

        def bias(engine):
            return study.run(3000, seed=1, workers=2, engine=engine).summary().mean_estimate[0]

        def waits(x):
            entered.set()
            return float(forked.wait())

        expected = [bias("native"), bias("python")]
        options = {"reps": 1, "engine": "python"}
        threading.Thread(target=es.simulate, args=(lambda: 0, waits), kwargs=options).start()
        entered.wait()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked.set()
            print(pool.map(bias, ["native", "python"]) == expected)
    """)
    assert printed.split() == ["True"]


def test_threads_may_run_studies_at_once(reference):
    def hidden(x):
        warnings.warn("noted", stacklevel=1)
        return x + source.random()

    source = random.Random(0)
    other = es.Study(lambda rng: rng.random(), hidden)
    jobs = [
        lambda: STUDY.run(2100, seed=1),
        *[lambda: other.run(1500, seed=1, engine="python", workers=1)] * 3,
    ]
    alone, before = jobs[1](), (warnings.showwarning, list(warnings.filters))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda job: job(), jobs))
    finally:
        sys.setswitchinterval(interval)
    for result, expected in zip(results, [reference, alone, alone, alone], strict=True):
        same(result, expected)
    assert (warnings.showwarning, warnings.filters) == before


def test_an_estimator_may_run_a_study_of_its_own():
    def calibrated(x):
        inner = es.simulate(lambda rng: x * rng.random(), abs, reps=2000, seed=1, level=0.5)
        return inner.summary().mean_estimate[0] / x

    result = es.simulate(lambda rng: 1 + rng.random(), calibrated, reps=3, engine="python")
    assert result.replicates().value.tolist() == pytest.approx([0.5] * 3, abs=0.03)


AWKWARD = st.sampled_from(
    [0, 1, -1, 2, 0.5, 1e-300, 5e-324, 1e18, 2**53, 1e308, np.inf, -np.inf, np.nan]
)
METHODS = {
    1: ["poisson", "geometric", "standard_t", "weibull", "pareto", "chisquare", "exponential"],
    2: ["normal", "uniform", "gamma", "beta", "binomial", "integers", "negative_binomial", "wald"],
    3: ["hypergeometric", "triangular", "noncentral_f"],
}


@settings(max_examples=250)
@given(st.lists(AWKWARD, min_size=1, max_size=3), st.data(), st.booleans())
@pytest.mark.filterwarnings("ignore::estimand.FallbackWarning")
def test_any_parameters_give_pythons_result_or_pythons_error(parameters, data, from_data):
    method = data.draw(st.sampled_from(METHODS[len(parameters)]))

    def awkward(rng):
        given = parameters
        if from_data:
            usual = rng.random() < 0.8
            given = [np.where(usual, 0.5 * (1 + at), value)[()] for at, value in enumerate(given)]
        return getattr(rng, method)(*given, size=3)

    def outcome(engine):
        try:
            result = es.simulate(awkward, np.max, reps=30, seed=1, engine=engine, workers=1)
        except (ValueError, OverflowError, TypeError) as error:
            return repr(error)
        return result.replicates().value.tolist()

    wanted = outcome("python")
    if not isinstance(wanted, str):
        wanted = pytest.approx(wanted, rel=1e-9, nan_ok=True)
    assert outcome("auto") == wanted


@pytest.mark.parametrize("size", [10**13, (10**7, 10**7), -1])
def test_an_impossible_size_is_refused_at_once(size):
    with pytest.raises((ValueError, es.TooLargeError)):
        es.simulate(lambda rng: rng.random(size), np.mean)
