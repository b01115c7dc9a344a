"""Programs put together at random from the rule tables agree with NumPy, or are refused."""

import re

import pytest
from engines import compare
from hypothesis import given, settings
from hypothesis import strategies as st

from estimand.trace.rules.reductions import REDUCTIONS
from estimand.trace.rules.ufuncs import UFUNCS

UNARY = [f"np.{ufunc.__name__}({{0}})" for ufunc in UFUNCS if ufunc.nin == 1]
BINARY = [f"np.{ufunc.__name__}({{0}}, {{1}})" for ufunc in UFUNCS if ufunc.nin == 2]
# The sign of a NaN is not defined.
BINARY.remove("np.copysign({0}, {1})")
OPERATORS = [
    f"({{0}} {sign} {{1}})"
    for sign in ["+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=", "&", "|"]
]
SUMMARIES = [
    f"np.{nan}{name}({{0}})"
    for name in [*REDUCTIONS, "median"]
    for nan in ("", "nan")
    if "cum" not in name
]

# By what they give: "n" a number, "v" a vector of 12, "s" a selection. Then what they take.
FORMS = {
    "n": [
        (UNARY, "n"), (BINARY, "nn"), (OPERATORS, "nn"), (SUMMARIES, "v"), (SUMMARIES, "s"),
        (["len({0})", "{0}[0]", "{0}[-1]", "sum({0})", "max({0})", "np.quantile({0}, 0.3)"], "s"),
        (["{0}[i]", "{0}[k[0]]", "np.any({0})", "np.count_nonzero({0})"], "v"),
        (["float({0})", "int({0})", "round({0})", "abs({0})", "(-{0})", "(not {0})"], "n"),
        (["max({0}, {1})", "min({0}, {1})", "({0} or {1})", "({0} if b[0] else {1})"], "nn"),
    ],
    "v": [
        (UNARY, "v"), (BINARY, "vv"), (OPERATORS, "vv"), (OPERATORS, "vn"), (OPERATORS, "nv"),
        (["np.cumsum({0})", "np.sort({0})", "{0}[::-1]", "{0}[g]", "np.roll({0}, 1)"], "v"),
        (["{0}.astype(int)", "{0}.astype(bool)", "np.maximum.accumulate({0})"], "v"),
        (["np.where({0}, {1}, {2})", "np.clip({0}, {1}, {2})"], "vvn"),
        (["np.full(12, {0})"], "n"),
    ],
    "s": [
        (["{0}[b]", "{0}[rare]", "{0}[:i]", "{0}[i:]"], "v"),
        (["np.flatnonzero({0})", "np.unique({0})"], "v"),
        (UNARY, "s"), (OPERATORS, "sn"), (["np.append({0}, {1})"], "sn"),
        (["np.sort({0})", "np.cumsum({0})", "np.diff({0})"], "s"),
        (["{0}[1:]", "{0}[::-1]", "{0}[::2]"], "s"),
        (["{0}[{0} > 0]", "np.argsort({0}, kind='stable')", "({0} * {0}[::-1])"], "s"),
        (["np.concatenate([{0}, {1}])"], "ss"),
    ],
}  # fmt: skip
# Eighths, so that sums are exact and rounding decides no comparison.
PRELUDE = "x = np.round(x * 8) / 8; m = np.round(m * 8) / 8; s = round(s * 8) / 8; z = x.copy()"
LEAVES = {
    "n": ["s", "i", "2", "0", "-1.5", "True", "x[0]", "k[0]", "b[0]", "odd[0]"],
    "v": ["x", "z", "m", "k", "g", "b", "odd"],
    "s": ["x[b]", "k[b]", "m[rare]", "rare[b]"],
}
STATEMENTS = [
    ("z[b] = {0}", "n"), ("z[i] = {0}", "n"), ("z[2:5] += {0}", "n"), ("z[i:] *= {0}", "n"),
    ("z += {0}", "v"), ("z[g] = {0}", "v"), ("k[rare] = {0}[rare]", "v"), ("x = z[::-1]", ""),
    ("k[:] = {0}", "v"), ("z[1:] -= z[:-1]", ""), ("b[0] = {0}", "n"),
]  # fmt: skip


def expression(choose, kind, depth):
    if depth == 0:
        return choose(LEAVES[kind])
    templates, takes = choose(FORMS[kind])
    parts = [expression(choose, taken, choose(range(depth))) for taken in takes]
    return choose(templates).format(*parts)


def program(choose):
    lines = [PRELUDE]
    for _ in range(choose(range(3))):
        template, takes = choose(STATEMENTS)
        lines.append(template.format(*(expression(choose, kind, 1) for kind in takes)))
    return "; ".join([*lines, expression(choose, choose("nvs"), 3) + ", z"])


def native_share(source):
    # Python's own choices give an integer in some replications and a float in others.
    one_type = not re.search(r"(?<![.\w])(max|min|sum|or|if)\b", source)
    return compare(source, reps=24, tolerance=1e-7, types=one_type)[0]


TESTS = ["v > 0", "a < v", "n % 2", "not b[j]", "-1 < v < a", "v > 0 and k[j]", "n > 2 or m[j] > 0"]
VALUES = [
    "v", "a + v", "a / 2", "0", "1.5", "z[j - 1]", "max(a, v)", "n", "(a if k[j] else -v)",
    "math.floor(v)", "1 / int(k[j] + 3)", "cells[g[j]]", "w[0]", "len(kept)", "z[g[j]]",
]  # fmt: skip
EFFECTS = [
    "a = {0}", "a += {0}", "n += 1", "n = 0", "z[j] = {0}", "z[g[j]] += {0}", "z[:2] = {0}",
    "kept.append(float({0}))", "cells[1] = {0}", "cells[g[j]] += {0}", "w = w + {0}", "w = z[:2]",
    "w[1] = {0}", "z[b] = {0}", "a, v = v, a", "continue", "a = rng.integers(3)",
]  # fmt: skip


def block(choose, depth):
    lines = []
    for _ in range(choose([1, 2])):
        if depth and choose([True, True, False]):
            lines += [f"if {choose(TESTS)}:", *block(choose, depth - 1)]
            lines += ["else:", *block(choose, depth - 1)] if choose([True, False]) else []
        else:
            lines.append(choose(EFFECTS).format(choose(VALUES)))
    return ["    " + line for line in lines]


def loop(choose):
    start = "a = 0; n = 0; kept = []; cells = [0, 1, 2.0, 3]; w = np.zeros(2)"
    lines = [PRELUDE, start, "for j, v in enumerate(x[:8]):", *block(choose, 2)]
    return "\n".join([*lines, "np.array([a, n, sum(kept), len(kept), *cells], float), z, w + 0"])


@pytest.mark.parametrize(("build", "examples"), [(program, 400), (loop, 50)])
def test_random_programs_agree(build, examples):
    shares = []

    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        source = build(lambda options: data.draw(st.sampled_from(options)))
        shares.append(native_share(source))

    check()
    # Many programs are errors in NumPy too, but the test must not pass by refusing them all.
    assert sum(shares) / len(shares) > 0.5
