"""A fingerprint changes with a function's meaning, and with nothing else."""

import os
import subprocess
import sys
import textwrap

import pytest

import estimand as es
from estimand.fingerprint import changes, fingerprints_of

HEAD = """
import argparse, collections, dataclasses, enum, functools, logging, pathlib, threading
import numpy as np, pandas as pd
from scipy import interpolate, stats
import estimand as es
"""


def fingerprint(text):
    names = {"__name__": "a_study"}
    exec(compile(HEAD + textwrap.dedent(text), "a_study.py", "exec"), names)
    return fingerprints_of(es.Study(names["model"], abs).design)["model"]


READS = "\ndef model(rng): return THING"
CHANGES = [
    "def model(rng): return rng.normal() + {}",
    "def model(rng): return rng.normal(size=1, loc={})",
    "def model(rng, shift={}): return shift",
    "def model(rng, *, shift={}): return shift",
    "def model(rng): return [x + {} for x in rng.random(2)]",
    "def model(rng): return rng.random() in {{0, {}}}",
    "def outer(k): return lambda rng: k\nmodel = outer({})",
    "def helper(): return {}\ndef model(rng): return helper()",
    "def f(rng, k): return k\nmodel = functools.partial(f, k={})",
    "@functools.cache\ndef THING(): return {}" + READS,
    "@np.vectorize\ndef THING(x): return {}" + READS,
    "THING = np.r_[np.zeros(5000), {}, np.zeros(5000)]" + READS,
    "THING = [0] * 5000 + [{}]" + READS,
    "THING = np.ma.array([0, 0, 0], mask=np.arange(3) == {})" + READS,
    "THING = 1 + {}e-15" + READS,
    "THING = dict(a=[dict(b=({},))])" + READS,
    "THING = pd.DataFrame(dict(a=['x', 'y{}'], b=[1.0, 2.0]))" + READS,
    "THING = pd.Series([0.0], index=[{}])" + READS,
    "THING = stats.t(df={})" + READS,
    "THING = stats.multivariate_normal([0, 0], np.eye(2) * {})" + READS,
    "THING = stats.gaussian_kde([0, 4, {}])" + READS,
    "THING = stats.rv_discrete(values=([0, {}], [0.5, 0.5]))" + READS,
    "THING = stats.rv_histogram(([1, {}], [0, 1, 2]), density=False)" + READS,
    "THING = stats.Normal(mu={})" + READS,
    "THING = es.Model(lambda rng, a: rng.normal(a, {}), space=dict(a=(0, 1)))" + READS,
    "THING = interpolate.CubicSpline([0, 1, 2], [0, 0, {}])" + READS,
    "THING = pathlib.Path('data{}.csv')" + READS,
    "THING = es.losses.pinball({} / 4)" + READS,
    "THING = es.functional(lambda x: {})" + READS,
    "THING = collections.namedtuple('T', 'a')({})" + READS,
    "class THING(enum.Enum): A = {}" + READS,
    "class C:\n def __init__(self): self._k = {}\nTHING = C()" + READS,
    "class C:\n def get(self): return {}\nTHING = C()" + READS,
    "@dataclasses.dataclass(slots=True)\nclass C: k: int\nTHING = C({})" + READS,
    "class C:\n k = {}\n def __call__(self, rng): return self.k\nmodel = C()",
    "ARGS = argparse.Namespace(n={})\ndef model(rng): return ARGS.n",
    "THING = [{}]; THING.append(THING)" + READS,
]
NO_CHANGES = [
    "def model(rng):\n # comment {}\n return 1",
    "def model(rng):\n 'docstring {}'\n return 1",
    "UNREAD = {}\ndef model(rng): return 1",
    "THING = np.random.default_rng(); THING.random({})" + READS,
    "THING = logging.getLogger('a'); logging.getLogger('b{}')" + READS,
    "THING = [threading.Lock(), object(), {} * 0]" + READS,
    "THING = stats.norm(0, 1); THING.rvs({})" + READS,
    "THING = es.Model(lambda rng, a: rng.normal(a, 1, 3), space=dict(a=(-9, 9)))\n"
    "[THING.fit(np.ones(3)) for _ in range({} - 1)]" + READS,
    "ARGS = argparse.Namespace(n=5, shard={})\ndef model(rng): return ARGS.n",
]


@pytest.mark.parametrize("text", CHANGES)
def test_a_change_is_noticed(text):
    assert fingerprint(text.format(1)) == fingerprint(text.format(1))
    assert changes(fingerprint(text.format(1)), fingerprint(text.format(2)))


@pytest.mark.parametrize("text", NO_CHANGES)
def test_what_has_no_effect_is_not(text):
    assert fingerprint(text.format(1)) == fingerprint(text.format(2))


def test_layout_does_not_count():
    tidy = '\n\ndef model(rng):\n "Text."\n return np.add(\n  1,\n  2,\n )'
    assert fingerprint(tidy) == fingerprint("def model(rng): return np.add(1, 2)")


def test_keywords_count():
    text = "def model(rng): return rng.normal({}=2)"
    assert fingerprint(text.format("loc")) != fingerprint(text.format("scale"))


def test_the_last_bit_is_told_from_a_real_change():
    one, near, far = (
        fingerprint(f"THING = np.array([{x}])" + READS) for x in (1.0, 1 - 1e-16, 1.001)
    )
    assert changes(one, near) and not changes(one, near, roughly=True)
    assert changes(one, far, roughly=True)


@pytest.mark.parametrize(
    "text",
    ["import {0}\ndef model(rng): return {0}.f()", "def model(rng):\n import {0}\n return {0}.f()"],
)
def test_a_helper_in_another_file_counts(tmp_path, monkeypatch, text):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = []
    for body in ("1", "1  # one", "2"):
        (tmp_path / "own_helpers.py").write_text(f"def f(): return {body}")
        found.append(fingerprint(text.format("own_helpers")))
        sys.modules.pop("own_helpers", None)
    assert found[0] == found[1] != found[2]


def test_it_is_the_same_in_every_process():
    script = (
        "import estimand as es\nfrom estimand.fingerprint import fingerprints_of\n"
        "NAMES = {'a', 'b', 'c', 'd'}\n"
        "def model(rng): return NAMES, rng in {'e', 'f', 'g', 'h'}, lambda: 1\n"
        "print(fingerprints_of(es.Study(model, abs).design))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1
