"""Branches on the data inside loops, which have far too many paths to explore one by one."""

import math
from unittest import mock

import numpy as np
import pytest
from engines import assert_native, compare
from scipy import optimize

from estimand.trace.explore import Explorer
from estimand.trace.rewrite import rewritten

NATIVE, EITHER_ENGINE = [], []


def native(function):
    NATIVE.append(function)
    return function


def either_engine(function):
    EITHER_ENGINE.append(function)
    return function


@native
def counts(long):
    above = 0
    total = 0
    for value in long:
        if value > 0:
            above += 1
            total += value
    return above, total / above


@native
def fills_arrays(long):
    out, signs, pairs = np.zeros(70), np.empty(70, int), np.ones((70, 2))
    for i in range(70):
        if long[i] > 1:
            out[i], signs[i] = 1.0, 1
            pairs[i] *= long[i]
        elif long[i] < -1:
            out[i], signs[i] = -1.0, -1
            pairs[i, :1] = 0
        else:
            out[i], signs[i] = long[i], 0
    return out, signs, pairs


@native
def same_number_of_draws(rng):
    values = []
    for _ in range(30):
        if rng.random() < 0.2:
            values.append(rng.normal(0, 5))
        else:
            values.append(rng.exponential())
    return np.array(values), rng.random()


@native
def metropolis(x, rng):
    def log_density(theta):
        if theta[1] <= 0:
            return -np.inf
        return -len(x) * math.log(theta[1]) - np.sum((x - theta[0]) ** 2) / (2 * theta[1] ** 2)

    theta, chain, accepted = np.array([0.0, 1.0]), np.empty((40, 2)), 0
    for step in range(40):
        proposal = theta + rng.normal(0, 0.7, 2)
        if np.log(rng.random()) < log_density(proposal) - log_density(theta):
            theta = proposal
            accepted += 1
        chain[step] = theta
    return chain, accepted / 40


@native
def splits_into_lists(long):
    high, low = [], []
    for i in range(len(long)):
        if long[i] > 0:
            high.append(long[i])
        else:
            low.append(-long[i])
    mean = sum(high) / len(high)
    return mean, np.median(low), sum((v - mean) ** 2 for v in high), max(low), high[0], low[-1]


@native
def comprehensions(long):
    kept = [math.sqrt(v) for v in long if v > 0 if v < 2]
    clipped = [v if -1 < v < 1 else 0.0 for v in long]
    return np.array(kept), np.array(clipped), sum(1 for v in long if not v > 0 or v > 2)


@native
def skips(long):
    total = 0.0
    for v in long:
        if v < 0:
            continue
        root = math.sqrt(v)
        if root > 1 and math.log(root - 1) > -1:
            continue
        total += root
    return total


@native
def loops_over_a_selection(long):
    last, total = -1.0, 0.0
    for last in long[long > 0]:
        total = total / 2 + (last if last > 1 else 0)
    return last, total


@native
def lists_and_dicts(long):
    bins, state = [0, 0], {"run": 0, "longest": 0}
    for v in long:
        if v > 0:
            bins[0] += 1
            state["run"] += 1
            state["longest"] = max(state["longest"], state["run"])
        else:
            bins[1] += 1
            state["run"] = 0
    return bins, state


@native
def lists_and_dicts_indexed_by_data(g, k):
    counts, prices, table = [0] * 4, {0: 1.5, 1: 2, 2: 0.5, 3: -1}, [[1.0, 2.0], [3.0, 4.0]]
    total = 0
    for group, value in zip(g, k, strict=True):
        if value > 0:
            counts[group] += 1
        total += prices[group] * table[group % 2][value % 2] + counts[value % 8 - 4]
    return counts, total


@either_engine
def row_of_a_list_indexed_by_data(g):
    table = [[0, 0], [0, 0]]
    for group in g[:6]:
        row = table[group % 2]
        row[0] += 1
        table[group // 2][1] += 1
    return table


@either_engine
def root_finder_with_side_effects(s):
    calls = [0]

    def equation(t):
        calls[0] += 1
        return t**3 - s

    return optimize.brentq(equation, -9, 9), calls[0] > 5


class Queue:
    def __init__(self):
        self.__free_at, self.waited = 0.0, 0

    def arrive(self, time, service):
        if time < self.__free_at:
            self.waited += 1
            self.__free_at += service
        else:
            self.__free_at = time + service
        return self.__free_at


@native
def objects(long):
    queue = Queue()
    ends = [queue.arrive(float(t), abs(v)) if v > -1 else 0.0 for t, v in enumerate(long)]
    return np.array(ends), queue.waited


@native
def fails_only_where_the_side_is_taken(long):
    total = 0.0
    for v in long.tolist():
        if v > 0:
            total += 1 / int(v < 2.7)
    return total


@native
def an_unmergeable_branch_among_mergeable_ones(long, s):
    label = "wide" if s > 0 else "narrow"
    total = 0.0
    for v in long:
        if abs(v) < (2 if label == "wide" else 1):
            total += v
    if total > 12:
        raise ValueError("too large")
    return total


@either_engine
def draws_on_one_side(x, rng):
    total = 0.0
    for v in x:
        if v > 0:
            total += rng.random()
    return total


@either_engine
def list_with_another_name(x):
    kept = []
    same = kept
    for v in x:
        if v > 0:
            kept.append(v)
    return len(same)


@either_engine
def list_read_before_it_is_finished(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v)
    same = kept
    kept.append(1.0)
    return len(same)


@either_engine
def list_arithmetic(x):
    kept = [v for v in x if v > 0]
    return len(kept * 2), len(kept + kept), kept == []


@either_engine
def other_list_methods(x):
    stack, seen = list(range(20)), set()
    for i, v in enumerate(x):
        if v > 0:
            stack.pop()
        if v > 1:
            seen.add(i)
    return len(stack), len(seen)


@either_engine
def extends_in_place(x):
    items = [0]
    same = items
    for v in x:
        if v > 0:
            items += [1]
    return len(same)


@either_engine
def none_until_found(x):
    first = None
    for v in x:
        if first is None and v > 0:
            first = v
    return -1.0 if first is None else float(first)


@either_engine
def unset_until_found(x):
    for v in x:
        if v > 2:
            found = v
    return found


@either_engine
def merged_array_keeps_its_aliases(x, y, u):
    for v in x[:6]:
        best = y if v > 0 else u
        best[0] += 1
    return y, u


@either_engine
def source_of_a_merged_array_changes(x, y, u):
    for v in x[:6]:
        best = y if v > 0 else u
    y[0] = 9
    return best


@either_engine
def known_array_sorted_in_place(x):
    order = np.array([3.0, 1.0, 2.0])
    for v in x:
        if v > 3:
            order.sort()
    return order


@either_engine
def closure_counts(x):
    calls = 0

    def note():
        nonlocal calls
        calls += 1

    for v in x:
        if v > 0:
            note()
    return calls


@either_engine
def seeded_generator(x):
    own = np.random.default_rng(0)
    for v in x:
        if v > 0:
            own.random()
    return own.random()


@either_engine
def iterator(x):
    tickets = iter(range(20))
    for v in x:
        if v > 0:
            next(tickets)
    return next(tickets)


@either_engine
def iterator_summed(x):
    tickets, total = iter(range(20)), 0
    for v in x:
        if v > 3:
            total += sum(tickets)
    return total


@either_engine
def raises_through_a_side(x):
    def check(v):
        if v > -9:
            raise ValueError

    count = 0
    for v in x:
        try:
            if v > 0:
                check(v)
        except ValueError:
            count += 1
    return count


@pytest.mark.parametrize("function", NATIVE)
def test_is_merged(function):
    assert_native(function, least=0.95, reps=60)


@pytest.mark.parametrize("function", EITHER_ENGINE)
def test_what_cannot_be_merged_keeps_its_meaning(function):
    share, why = compare(function, reps=60)
    assert share == 1 or why


def test_source_that_has_changed_is_not_used(tmp_path, load_module):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return 1 if x else 2\n")
    function = load_module(path).f
    path.write_text("def f(x):\n    return 3 if x else 4\n")
    assert rewritten(function.__code__) is None


def test_a_function_with_too_many_paths_is_given_up_after_few_of_them():
    def zero_inflated(rng):
        counts = np.zeros(40)
        for i in range(40):
            if rng.random() < 0.3:
                counts[i] = rng.poisson(3)
        return counts

    with mock.patch.object(Explorer, "_extend", autospec=True, side_effect=Explorer._extend) as run:
        assert "too many ways" in compare(zero_inflated)[1]
    assert run.call_count <= 12
