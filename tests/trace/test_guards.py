"""What tracing could freeze into the graph, or do once instead of in every replication."""

import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import random
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from engines import assert_native, compare, simulate_unchecked
from scipy import stats

import estimand as es

LOG, TABLE, SEEN, QUEUE = [], {"calls": 0}, set(), collections.deque()
TOTALS, COLUMN, FRAME = np.zeros(2), pd.Series([1.0, 2.0]), pd.DataFrame({"a": [1.0, 2.0]})
NESTED, TICKETS, SOBOL = {"inner": [[]]}, itertools.count(), stats.qmc.Sobol(1, seed=0)
CALLS = 0


class Counter:
    shared = 0

    def __init__(self):
        self.count = 0

    def __call__(self, x):
        self.count += 1
        return x[0]


class Slotted:
    __slots__ = ("count",)


SLOTTED = Slotted()


def assigns_global(x):
    global CALLS
    CALLS += 1
    return x[0]


def remembers_in_default(x, seen=[]):  # noqa: B006
    seen.append(1)
    return x[0]


def assigns_class_attribute(x):
    Counter.shared += 1
    return x[0]


def assigns_own_attribute(x):
    assigns_own_attribute.last = 1
    return x[0]


def closure():
    calls = 0

    def counted(x):
        nonlocal calls
        calls += 1
        return x[0]

    return counted


def rarely_logs(x):
    if x[0] > 9:
        LOG.append(1)
    return x[0]


def writes_array(x):
    TOTALS[0] += 1
    return x[0]


def writes_through_a_reshape(x):
    TOTALS.reshape(1, 2).ravel()[:] = x[:2]
    return x[0]


def writes_column(x):
    COLUMN[COLUMN > 1] = 0.0
    return x[0]


def writes_frame(x):
    FRAME["b"] = x[:2]
    return x[0]


def writes_slot(x):
    SLOTTED.count = 1
    return x[0]


def takes_a_ticket(x):
    for ticket in TICKETS:
        return x[0] + ticket


EFFECTS = [
    assigns_global, assigns_class_attribute, assigns_own_attribute, closure(), Counter(),
    rarely_logs, writes_array, writes_through_a_reshape, writes_column, writes_frame, writes_slot,
    takes_a_ticket,
    lambda x: remembers_in_default(x),
    lambda x: LOG.append(x[0]) or 1.0,
    lambda x: TABLE.update(calls=1) or x[0],
    lambda x: SEEN.add(1) or x[0],
    lambda x: QUEUE.append(1) or x[0],
    lambda x: NESTED["inner"][0].append(1) or x[0],
    lambda x: TOTALS.fill(1) or x[0],
    lambda x: np.add(TOTALS, 1, out=TOTALS) + x[0],
    lambda x: next(TICKETS) + x[0],
    lambda x: SOBOL.random(1) + x[0],
    lambda x: time.time() + x[0],
    lambda x: print("here") or x[0],
    lambda x: random.betavariate(1, 2) + x[0],
]  # fmt: skip


@pytest.mark.parametrize("function", EFFECTS)
def test_effects_outside_the_function_are_refused_and_never_happen(function, capsys):
    def state():
        tickets = repr(TICKETS), SOBOL.num_generated, hasattr(SLOTTED, "count")
        tables = TOTALS.tolist(), COLUMN.tolist(), list(FRAME)
        return copy.deepcopy(
            [LOG, TABLE, SEEN, QUEUE, NESTED, CALLS, Counter.shared, tickets, tables]
        )

    before = state()
    share, why = compare(function)
    assert share == 0 and why
    assert state() == before
    assert capsys.readouterr().out == ""


def swallows_everything(x):
    try:
        return float(x.astype(np.uint8)[0])
    except:  # noqa: E722
        return 0.0


def catches_an_accident_of_tracing(x):
    try:
        return pd.Series(x).dropna(how="any").mean()
    except Exception:
        return 0.0


def suppresses_an_accident_of_tracing(x):
    result = 0.0
    with contextlib.suppress(TypeError):
        result = pd.Series(x).dropna(how="any").mean()
    return result


def catches_what_numpy_raises(x, rare):
    try:
        return x[rare].max()
    except ValueError:
        return np.float64(-9)


def imports_locally(x):
    import math

    from numpy import array

    return math.sqrt(abs(array([x[0], 1]).sum()))


def matches(x, i):
    match x[0] > 0, i:
        case True, _:
            return 1.0
        case _, 2:
            return 2.0
    return 3.0


def keeps_the_truth(x):
    positive = x[0] > 0
    return 1.0 if positive is np.True_ else 2.0


def compares_identity(s):
    flag, yes = s > 0, True
    return 1.0 if flag is yes else 2.0


@functools.cache
def cached(value):
    return value * 2


@pytest.mark.parametrize(
    "function",
    [
        swallows_everything, catches_an_accident_of_tracing, suppresses_an_accident_of_tracing,
        catches_what_numpy_raises, imports_locally, matches, keeps_the_truth, compares_identity,
        lambda s: float(hash(s) % 2),
        lambda s: float(type(s).__name__ == "float"),
        lambda s: float(s.__class__ is float),
        lambda s: float(len(str(s))),
        lambda i: cached(i),
        lambda k: len(set(k)),
        lambda x: getattr(x[0], "size", 0) + getattr(float(x[0]), "size", 5),
        lambda x: x.flags.c_contiguous,
        lambda s, p: np.mean(list({"a": s, "b": p}.values())),
        lambda s, p: np.array(collections.deque([s, p])),
    ],
)  # fmt: skip
def test_what_rebinding_misses_is_refused_or_right(function):
    share, why = compare(function, reps=100)
    assert share == 1 or why


@dataclasses.dataclass
class Shrinker:
    weight: float

    @property
    def rest(self):
        return 1 - self.weight

    @staticmethod
    def centre(x):
        return np.array([x.min(), x.max()]).mean()

    def __call__(self, x):
        return self.weight * self.centre(x) + self.rest * x.mean()


class Doubled(Shrinker):
    def __call__(self, x):
        return 2 * super().__call__(x)


class Moments(NamedTuple):
    mean: float
    spread: float

    def ratio(self):
        return float(self.mean) / self.spread


def quietly(x):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("ignore", category=RuntimeWarning)
        return np.log(x)


def with_fixed_design(x):
    return np.random.default_rng(0).normal(size=12) @ x + np.random.RandomState(1).rand()


@pytest.mark.parametrize(
    "function",
    [
        Shrinker(0.3), Doubled(0.5), quietly, with_fixed_design, imports_locally,
        lambda x: Doubled(float(x[0]))(x),
        lambda x: Moments(x.mean(), x.std()).ratio(),
        lambda x: functools.partial(np.quantile, q=0.2)(x),
        lambda x: functools.reduce(max, itertools.accumulate(x)),
        lambda x: cached(3) * copy.deepcopy(x),
        lambda x: TOTALS + FRAME["a"].to_numpy() * x[:2],
    ],
)  # fmt: skip
def test_classes_helpers_and_constants_are_native(function):
    assert_native(function, least=1)


def test_a_debugger_is_left_in_place():
    def debugger(*_):
        return None

    previous = sys.gettrace()
    sys.settrace(debugger)
    try:
        compare(catches_what_numpy_raises)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)


def test_an_endless_loop_is_cut_off(monkeypatch):
    def endless(s):
        while True:
            s = s / 2

    monkeypatch.setattr("estimand.trace.path.MOST_OPERATIONS", 1000)
    assert "array operations" in compare(endless)[1]


MODULE_GENERATOR = np.random.default_rng(5)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),
        lambda: MODULE_GENERATOR.random(),
        lambda: random.random(),
        lambda: random.betavariate(1, 1),
        lambda: stats.uniform.rvs(),
        lambda: stats.dirichlet.rvs([1, 1])[0, 0],
        lambda: pd.Series(np.arange(0.0005, 1, 0.001)).sample().iloc[0],
    ],
)
def test_randomness_around_rng_differs_in_every_replication(draw):
    def model():
        return 1.0 if draw() < 0.1 else 0.0

    result = simulate_unchecked(model, {"drawn": lambda x: x}, reps=600)
    assert abs(result.replicates()["value"].mean() - 0.1) < 4.5 * np.sqrt(0.09 / 600)


def test_a_wrong_trace_is_caught_before_the_run(monkeypatch):
    from estimand.trace.dispatch import RULES, load_rules

    load_rules()
    monkeypatch.setitem(RULES, np.ptp, np.max)
    with pytest.warns(es.EstimandWarning, match="did not agree"):
        result = es.simulate(lambda rng: rng.random(5), {"range": lambda x: np.ptp(x)}, reps=8)
    assert result.engines == {"model": "native", "range": "python"}


def test_the_warning_names_the_function_the_line_and_the_cause():
    def spectrum(x):
        return np.abs(np.fft.fft(x))[1]

    line = spectrum.__code__.co_firstlineno + 1
    with pytest.warns(es.EstimandWarning, match=f"'spectrum'.*fft is not native.*line {line}"):
        es.simulate(lambda rng: rng.random(5), spectrum, reps=8)
