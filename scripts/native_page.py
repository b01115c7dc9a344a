"""Writes docs/native.md from the tracer's rule tables. Run it after adding a rule."""

import builtins
import importlib
import textwrap
from pathlib import Path

import numpy as np

from estimand.randomness import generator, legacy
from estimand.trace import dispatch

PAGE = Path(__file__).parent.parent / "docs" / "native.md"
MODULES = [
    "numpy", "numpy.linalg", "numpy.lib.stride_tricks", "numpy.polynomial.polynomial",
    "scipy.special", "scipy.linalg",
    "scipy.optimize", "scipy.stats", "pandas", "math", "statistics", "warnings",
]  # fmt: skip

INTRODUCTION = """\
# What runs natively

A function runs natively when everything that it does to the data is on this page. Calls that do
not involve the data, such as `stats.t.ppf(0.975, n - 1)`, can use any function of NumPy or SciPy,
and are made once for each scenario. [Fallback](fallback.md) says what to do when a function runs
as Python. An option that a rule does not support sends the function to Python.

`scripts/native_page.py` generates this page from the tracer's rule tables.

## The language

- **Numbers:** `bool`, `int64` and `float64` arrays and scalars, and Python's own. Integers must
  stay below 2^53.
- **Indexing:** slices, masks and integer arrays, to read and to assign; views; in-place operators.
- **Selections** such as `x[mask]`: arithmetic, reductions, sorting, positions, matrix products and
  regressions; and all pairs from two of them, as in `np.mean(x[a][:, None] > x[b])`.
- **Branches:** `if`, `and`, `or` and early `return` on the data. A side costs nothing in a block
  of replications that do not take it. In a loop over observations both sides are run, and
  [merged](fallback.md#branches-in-a-loop).
- **Loops to convergence,** with `while` or `break`. The rare replication that needs more rounds
  than were traced runs as Python.
- **Exceptions:** an estimator's own `raise`, and `try`. A replication in which a library would
  raise reaches the handler in Python.
- **Your own code:** helpers, closures, `functools.partial`, classes, dataclasses and named tuples.
- **Regressions:** estimand's [estimators](estimation.md), and common fits from statsmodels.
"""


def section(title, names, note=""):
    listed = textwrap.fill(", ".join(f"`{name}`" for name in sorted(set(names))), 100)
    return "\n\n".join(filter(None, [f"## {title}", textwrap.fill(note, 100), listed])) + "\n"


def ruled(module):
    """Its functions that have a rule, each under its own name and not its aliases."""
    ids = set(map(id, dispatch.RULES))
    found = {name: thing for name, thing in vars(module).items() if id(thing) in ids}
    exported = getattr(module, "__all__", found)
    return [name for name, thing in found.items() if name in exported and thing.__name__ == name]


def public(*classes):
    from estimand.trace.values import Traced

    internal = {"assign_where", "column", "data", "filtered", "frozen", "labels", "mapped", "rows"}
    internal |= {"taken", "with_columns", *dir(Traced)}
    return {name for cls in classes for name in dir(cls) if name[0] != "_"} - internal


def page():
    modules = [importlib.import_module(name) for name in MODULES]
    dispatch.load_rules()
    from estimand.trace.rules import distributions, frames, groups

    notes = {
        "numpy": "Also `np.c_`, `np.r_`, `np.add.at`, and a ufunc's `outer`, `reduce` and "
        "`accumulate`. Of `partition`, only the elements at `kth` can be read.",
        "numpy.linalg": "`eigvals` is native up to 2 × 2, and `svd` for the values alone. A "
        "replication with a singular or nearly singular matrix runs as Python.",
        "scipy.special": "Any ufunc of up to four real arguments runs natively, by its own "
        "compiled loop. These have rules of their own:",
        "scipy.stats": "A one-sample `kstest` has a native p-value only when it is one-sided.",
    }
    draws = {name for name in dir(np.random.Generator) if name[0] != "_"}
    draws -= {*generator.BY_NUMPY, "bit_generator"}
    standard = ", ".join(f"`{name}`" for name in legacy.STANDARD)
    sections = [
        section(
            "Random draws",
            draws,
            "These methods of `rng`, their twins in `np.random` and `RandomState`, and a "
            f"module-level generator. From Python's `random`: {standard}.",
        ),
        section("Array methods", [*dispatch.METHODS, *dispatch.ATTRIBUTES]),
        *(section(f"`{x.__name__}`", ruled(x), notes.get(x.__name__, "")) for x in modules),
        section(
            "`scipy.stats` distributions",
            distributions.METHODS,
            "These methods, frozen or not, with parameters that may depend on the data. They cover "
            "the distributions whose formulas SciPy writes in NumPy and `scipy.special`, such as "
            "`norm`, `t`, `chi2`, `f`, `beta`, `gamma`, `binom` and `poisson`. "
            "`multivariate_normal` has `rvs`, `pdf` and `logpdf`, and `norm` has `fit`; "
            "`multivariate_t` and `dirichlet` have `rvs`.",
        ),
        section("A pandas DataFrame", public(frames.Frame), "Its columns must be numbers."),
        section("A pandas Series", public(frames.Series)),
        section(
            "pandas groups",
            [*groups.SUMMARIES, *public(groups.Groups)],
            "The keys must be booleans or small integers.",
        ),
        section("Builtins", ruled(builtins), "Also those that only iterate, such as `zip`."),
    ]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
