"""Runs a function both ways, with no check before the run, and compares every replication."""

import inspect
import linecache
import math
import operator
import random
import statistics
import warnings
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import optimize, special, stats

import estimand as es
from estimand import _core
from estimand.randomness.generator import StreamGenerator
from estimand.randomness.routing import Router
from estimand.trace.dispatch import plain
from estimand.trace.explore import Explorer, Outputs
from estimand.trace.graph import Graph
from estimand.trace.path import LOGGED, Refusal, describe
from estimand.trace.sandbox import Sandbox
from estimand.trace.values import EITHER, Array, Selection, Traced, ref_of

DATA_KEY, OWN_KEY = (1, 2, 3), (4, 5, 6)
N = 12

# What an expression can read.
DATA = {
    "x": lambda rng: rng.normal(0.3, 1.5, N),
    "y": lambda rng: rng.normal(1, 1, N),
    "u": lambda rng: rng.random(N),
    "k": lambda rng: rng.integers(-4, 5, N),
    "g": lambda rng: rng.integers(0, 4, N),
    "b": lambda rng: rng.random(N) < 0.6,
    "rare": lambda rng: rng.random(N) < 0.1,
    "m": lambda rng: np.where(rng.random(N) < 0.08, np.nan, rng.normal(0, 1, N)),
    "odd": lambda rng: rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.5, -0.5], N),
    "X": lambda rng: rng.normal(0, 1, (N, 3)),
    "A": lambda rng: rng.normal(0, 1, (3, 3)),
    "K": lambda rng: rng.integers(-3, 4, (3, 4)),
    "T": lambda rng: rng.normal(0, 1, (2, 3, 4)),
    "long": lambda rng: rng.normal(0, 1, 70),
    # Python's own numbers.
    "s": lambda rng: rng.normal(),
    "p": lambda rng: rng.random(),
    "i": lambda rng: rng.binomial(5, 0.5),
}
MODULES = {
    "np": np, "pd": pd, "math": math, "stats": stats, "special": special, "linalg": scipy.linalg,
    "statistics": statistics, "operator": operator,
    "optimize": optimize, "random": random, "warnings": warnings,
}  # fmt: skip


def function_of(source):
    """Statements, then an expression, over the names in DATA and `rng`."""
    *statements, last = source.replace("; ", "\n").splitlines()
    used = compile(source.replace("; ", "\n"), "<row>", "exec")
    names = [name for name in [*DATA, "rng"] if name in _names(used)]
    lines = "".join(f"    {line}\n" for line in [*statements, f"return {last}"])
    namespace, text = dict(MODULES), f"def row({', '.join(names)}):\n{lines}"
    # As a notebook does for its cells, so that the source can be found.
    filename = f"<row {len(linecache.cache)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    exec(compile(text, filename, "exec"), namespace)
    return namespace["row"]


def _names(code):
    return set(code.co_names).union(*map(_names, filter(inspect.iscode, code.co_consts)))


def _data_key(name):
    return (*DATA_KEY[:2], list(DATA).index(name))


@cache
def _drawn(name, reps):
    rng, values = StreamGenerator(_data_key(name)), []
    for rep in range(reps):
        rng.streams.start(rep)
        values.append(DATA[name](rng))
    return values


def _leaves(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in _leaves(part)]
    is_table = type(result).__name__ in ("Series", "Frame", "DataFrame")
    return [result.to_numpy() if is_table else result]


def _form(value):
    """What must agree besides the numbers: the dtype, and whose scalar it is."""
    if isinstance(value, Array) and value.kind is EITHER:
        return None
    example = value.example() if isinstance(value, Traced) else value
    dtype = value.dtype if isinstance(value, Traced) else np.asarray(value).dtype
    return type(example), dtype


class Native(NamedTuple):
    status: np.ndarray
    errors: list
    forms: list
    values: dict
    causes: list


def run_natively(function, reps):
    graph, names = Graph(), list(inspect.signature(function).parameters)

    def trace(key, call):
        sandbox = Sandbox(key)

        def run():
            refs, forms = {}, []
            for index, leaf in enumerate(_leaves(call(sandbox))):
                if isinstance(leaf, Selection):
                    refs[index], refs[index, "mask"] = leaf.content.ref, leaf.mask.ref
                else:
                    refs[index] = ref_of(leaf)
                forms.append((_form(leaf), getattr(leaf, "axis", None), plain(leaf)))
            kinds[:] = [(leaf.dtype, leaf.kind) for *_, leaf in forms if type(leaf) is Array]
            return Outputs(refs, [form[:2] for form in forms])

        return Explorer(graph, sandbox, run, may_fail=True).trace(can_pilot=True)

    kinds, data = [], {}
    for name in (name for name in names if name != "rng"):
        drawn = trace(_data_key(name), lambda sandbox, f=DATA[name]: sandbox(f)(sandbox.rng))
        data[name] = (drawn.outputs.refs[0], *kinds[0])

    def call(sandbox):
        arguments = [sandbox.rng if name == "rng" else Array.of(*data[name]) for name in names]
        return sandbox(function)(*arguments)

    traced = trace(OWN_KEY, call)
    if isinstance(traced, Refusal):
        return traced
    refs = traced.outputs.refs
    flat = [traced.status or graph.number(0.0), *map(graph.flat, refs.values())]
    starts = np.cumsum([0, *(math.prod(ref.shape) for ref in flat)]).tolist()
    records = np.zeros((reps, starts[-1]))
    graph.plan(list(zip(starts, flat, strict=False))).evaluate(0, records)
    status, *columns = np.split(records, starts[1:-1], axis=1)
    values = {
        key: column.reshape(reps, *ref.shape)
        for (key, ref), column in zip(refs.items(), columns, strict=True)
    }
    return Native(status[:, 0], graph.errors, traced.outputs.form, values, traced.causes)


def run_in_python(function, reps, real=False):
    """With `real`, it draws from NumPy's own generators."""
    rng, results = StreamGenerator(OWN_KEY), []
    routed, names = Router(rng)(function), list(inspect.signature(function).parameters)
    routed, own = (function, np.random.default_rng(0)) if real else (routed, rng)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for rep in range(reps):
            rng.streams.start(rep)
            given = [own if name == "rng" else _drawn(name, reps)[rep] for name in names]
            try:
                results.append(routed(*(x.copy() if type(x) is np.ndarray else x for x in given)))
            except Exception as error:
                results.append(error)
    return results


def compare(function, reps=40, tolerance=1e-9, types=True):
    """Fails on any other answer. Returns the share that ran natively, and why the rest did not."""
    function = function_of(function) if isinstance(function, str) else function
    native = run_natively(function, reps)
    if isinstance(native, Refusal):
        return 0.0, str(native)
    for rep, expected in enumerate(run_in_python(function, reps)):
        status = native.status[rep]
        if status == _core.REPLAY:
            continue
        if status or isinstance(expected, Exception):
            failure = native.errors[int(status) - LOGGED - 1] if status else "no failure"
            wanted = describe(expected) if isinstance(expected, Exception) else "no failure"
            assert failure == wanted, f"rep {rep}: {failure}, not {wanted}"
            continue
        leaves = _leaves(expected)
        assert len(leaves) == len(native.forms), f"rep {rep}: another number of results"
        for index, (leaf, (form, axis)) in enumerate(zip(leaves, native.forms, strict=True)):
            got = native.values[index][rep]
            if axis is not None:
                got = np.compress(native.values[index, "mask"][rep], got, axis)
            place = f"rep {rep}, result {index}"
            same_type = not types or form in (None, _form(leaf))
            assert same_type, f"{place}: {form}, not {_form(leaf)}"
            assert got.shape == np.shape(leaf), f"{place}: {got.shape}, not {np.shape(leaf)}"
            close = np.allclose(got, np.asarray(leaf, float), tolerance, tolerance, equal_nan=True)
            assert close, f"{place}: {got}, not {leaf}"
    return np.mean(native.status != _core.REPLAY), "; ".join(map(str, native.causes))


def assert_native(function, least=0.9, **options):
    share, why = compare(function, **options)
    assert share >= least, f"only {share:.0%} ran natively: {why}"


def simulate_unchecked(model, estimators, *, reps, rtol=1e-8, **options):
    """A study's native result, once each of its replications has agreed with Python's."""
    settings = {"reps": reps, "seed": 7, "workers": 1, **options}
    with (
        mock.patch("estimand.execution.compile._disagreeing", return_value=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        ours = es.simulate(model, estimators, **settings)
        theirs = es.simulate(model, estimators, engine="python", **settings)
    fields = ["value", "se", "lower", "upper", "pvalue"]
    tables = [result.replicates()[fields].to_numpy() for result in (ours, theirs)]
    np.testing.assert_allclose(*tables, rtol=rtol, atol=rtol / 100)
    assert ours.summary()["failed"].tolist() == theirs.summary()["failed"].tolist()
    return ours
