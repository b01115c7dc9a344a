"""`scipy.stats` distributions, frozen or not.

The rules handle location, scale, support and invalid parameters, and leave the formulas to the
hooks that SciPy documents for subclasses (`_cdf`, `_rvs` and so on), run on traced values.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from estimand.trace.dispatch import ALWAYS, BOUND, RULES, StandIn, call, is_symbolic, plain, wrap
from estimand.trace.draws import TracingGenerator
from estimand.trace.path import current, refuse
from estimand.trace.rules.elementwise import astype
from estimand.trace.values import FLOAT, Selection, flag, operand, python_scalar


def _truncated_normal_quantile(q: Any, a: Any, b: Any) -> Any:
    """From the nearer tail, so that no digits are lost."""
    flag((a > 30) | (b < -30), "a normal is truncated far out in a tail")
    below, above = (
        (1 - q) * special.ndtr(sign * a) + q * special.ndtr(sign * b) for sign in (1, -1)
    )
    return special.ndtri(np.minimum(below, above)) * np.where(below < above, 1.0, -1.0)


# The hooks that SciPy writes with code that cannot be traced.
_HOOKS: dict[tuple[str, str], Any] = {
    ("t", "logpdf"): lambda x, df: (
        np.log(special.poch(df / 2, 0.5))
        - 0.5 * np.log(df * np.pi)
        - (df + 1) / 2 * np.log1p(x * x / df)
    ),
    ("lognorm", "logpdf"): lambda x, s: (
        -(np.log(x) ** 2) / (2 * s**2) - np.log(s * x * np.sqrt(2 * np.pi))
    ),
    ("cauchy", "logpdf"): lambda x: -np.log(np.pi) - np.log1p(x * x),
    ("t", "logcdf"): lambda x, df: np.log(special.stdtr(df, x)),
    ("t", "logsf"): lambda x, df: np.log(special.stdtr(df, -x)),
    ("truncnorm", "ppf"): _truncated_normal_quantile,
    ("genpareto", "ppf"): lambda q, c: -special.boxcox1p(-q, -c),
    ("genextreme", "ppf"): lambda q, c: -special.boxcox(-np.log(q), c),
    ("norm", "logcdf"): special.log_ndtr,
}
_HOOKS |= {
    (name, "pdf"): lambda *args, _log=log: np.exp(_log(*args))
    for (name, hook), log in _HOOKS.items()
    if hook == "logpdf"
}

# The mean and the variance, by the shapes.
_MOMENTS: dict[str, Any] = {
    "norm": lambda: (0.0, 1.0),
    "expon": lambda: (1.0, 1.0),
    "uniform": lambda: (0.5, 1 / 12),
    "gamma": lambda a: (a * 1.0, a * 1.0),
    "poisson": lambda mu: (mu * 1.0, mu * 1.0),
    "beta": lambda a, b: (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1.0))),
    "binom": lambda n, p: (n * 1.0 * p, n * p * (1.0 - p)),
}

# Each function's value below the support and above it.
_OUTSIDE = {
    "cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-np.inf, 0.0), "logsf": (0.0, -np.inf),
    "pdf": (0.0, 0.0), "pmf": (0.0, 0.0),
    "logpdf": (-np.inf, -np.inf), "logpmf": (-np.inf, -np.inf),
}  # fmt: skip


_OPEN_SUPPORT = stats.rv_continuous._open_support_mask


def _value(x: Any) -> Any:
    if isinstance(x, list | tuple) or is_symbolic(x):
        x = operand(x)
        # As NumPy's own scalars, which do not raise where Python's would.
        return x if x.ndim else astype(x, x.dtype)[()]
    return np.asarray(plain(x))[()]


class Law:
    """A distribution with its parameters."""

    symbolic = True

    def __init__(self, family: Any, *args: Any, **options: Any) -> None:
        shapes, loc, scale = family._parse_args(*args, **options)
        self.family, self.shapes = family, [_value(shape) for shape in shapes]
        self.loc, self.scale = _value(loc), _value(scale)
        self.is_discrete = isinstance(family, stats.rv_discrete)

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS:
            refuse(f"a distribution's {name!r} is not native")
        return lambda *args, **options: call(METHODS[name], (self, *args), options)

    def hook(self, name: str, x: Any) -> Any:
        function = _HOOKS.get((self.family.name, name)) or getattr(self.family, f"_{name}")
        return function(x, *self.shapes)

    def valid(self) -> Any:
        own = type(self.family)._argcheck
        if own in (stats.rv_continuous._argcheck, stats.rv_discrete._argcheck):
            checks = [shape > 0 for shape in self.shapes]
        else:
            checks = [self.family._argcheck(*self.shapes)]
        valid = self.scale > 0
        for check in checks:
            valid = np.logical_and(valid, check)
        return valid

    def unless_invalid(self, values: Any) -> Any:
        valid = self.valid()
        result = _replace(values, np.logical_not(valid), np.nan)
        return result if np.ndim(result) else result[()]


def _replace(values: Any, where: Any, by: Any) -> Any:
    return values if not is_symbolic(where) and not np.any(where) else np.where(where, by, values)


def _is(number: Any, value: float) -> bool:
    return not is_symbolic(number) and np.ndim(number) == 0 and number == value


def evaluate(name: str, law: Law, x: Any) -> Any:
    x = _value(x)
    z = x if _is(law.loc, 0) else x - law.loc
    z = astype(z, FLOAT) if _is(law.scale, 1) else z / law.scale
    low, high = law.family._get_support(*law.shapes)
    values, is_density = law.hook(name, z), name.endswith(("pdf", "pmf"))
    below, above = _OUTSIDE[name]
    if is_density and not _is(law.scale, 1):
        values = values - np.log(law.scale) if name.startswith("log") else values / law.scale
    is_open = getattr(type(law.family), "_support_mask", None) is _OPEN_SUPPORT
    has_ends = is_density and not is_open
    # The normal's hooks are right at the infinities too.
    if law.family.name != "norm":
        values = _replace(values, z < low if has_ends or law.is_discrete else z <= low, below)
        values = _replace(values, z > high if has_ends else z >= high, above)
        if is_density and law.is_discrete:
            values = _replace(values, np.floor(z) < z, below)
        values = _replace(values, np.isnan(z), np.nan)
    return law.unless_invalid(values)


def quantile(name: str, law: Law, q: Any) -> Any:
    q = _value(q)
    low, high = law.family._get_support(*law.shapes)
    ends = (low - 1 if law.is_discrete else low, high)[:: 1 if name == "ppf" else -1]
    # Some hooks raise at the ends, where SciPy never calls them.
    z = law.hook(name, _replace(q, ~((q > 0) & (q < 1)), 0.5))
    z = _replace(_replace(z, q == 0, ends[0]), q == 1, ends[1])
    return law.unless_invalid(_replace(z, ~((q >= 0) & (q <= 1)), np.nan) * law.scale + law.loc)


def interval(law: Law, confidence: Any) -> Any:
    flag((_value(confidence) > 1) | (_value(confidence) < 0), "a confidence is outside [0, 1]")
    return tuple(quantile("ppf", law, (1.0 + side) / 2) for side in (-confidence, confidence))


def moment(order: int, law: Law) -> Any:
    """The mean or the variance."""
    if law.family.name not in _MOMENTS:
        refuse(f"the moments of {law.family.name} are not native")
    value = _MOMENTS[law.family.name](*law.shapes)[order - 1]
    return law.unless_invalid(value * law.scale + law.loc if order == 1 else value * law.scale**2)


def generator_for(random_state: Any) -> Any:
    return current().generator if random_state is None else random_state


def rvs(law: Law, size: Any = None, random_state: Any = None) -> Any:
    rng = generator_for(random_state)
    if not isinstance(getattr(rng, "rng", rng), TracingGenerator):
        refuse("rvs is native only with the function's own generator")
    flag(np.logical_not(law.valid()), "a distribution has an invalid parameter, or no scale")
    parameters = [*law.shapes, law.loc, law.scale]
    if size is None:
        ragged = [x.shape for x in parameters if isinstance(x, Selection)]
        size = ragged[0] if ragged else np.broadcast_shapes(*map(np.shape, parameters))
    if law.family.name == "geom":
        values = rng.geometric(*law.shapes, size)
    elif type(law.family)._rvs is stats.rv_continuous._rvs:
        values = law.hook("ppf", rng.uniform(size=size))
    else:
        values = law.family._rvs(*law.shapes, size=size, random_state=rng)
    values = values if _is(law.scale, 1) and law.is_discrete else values * law.scale
    values = values if _is(law.loc, 0) else values + law.loc
    if law.is_discrete:
        values = astype(values, int)
        return values if values.ndim else python_scalar(values)
    return values if values.ndim else values[()]


METHODS: dict[str, Any] = {
    **{name: partial(evaluate, name) for name in _OUTSIDE},
    **{name: partial(quantile, name) for name in ("ppf", "isf")},
    "interval": interval,
    "rvs": rvs,
}
# These take only the parameters.
_SUMMARIES: dict[str, Any] = {
    "mean": partial(moment, 1),
    "var": partial(moment, 2),
    "std": lambda law: np.sqrt(moment(2, law)),
    "median": lambda law: quantile("ppf", law, 0.5),
}
METHODS |= _SUMMARIES


def _of_family(name: str, family: Any, *args: Any, **options: Any) -> Any:
    """The first argument may come by name, and the rest are the parameters."""
    if name in _SUMMARIES:
        return METHODS[name](Law(family, *args, **options))
    if args:
        return METHODS[name](Law(family, *args[1:], **options), args[0])
    first = options.pop(next(key for key in ("x", "q", "k", "confidence") if key in options))
    return METHODS[name](Law(family, **options), first)


def has_own_seed(random_state: Any) -> bool:
    return isinstance(random_state, int | np.integer | StandIn)


def _family_rvs(family: Any, *args: Any, random_state: Any = None, **options: Any) -> Any:
    if has_own_seed(random_state) and not is_symbolic((args, options)):
        return wrap(family.rvs(*plain(args), random_state=plain(random_state), **plain(options)))
    count = family.numargs + (1 if isinstance(family, stats.rv_discrete) else 2)
    size = args[count] if len(args) > count else options.pop("size", None)
    return rvs(Law(family, *args[:count], **options), size, random_state)


def _frozen_rvs(frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    return _family_rvs(
        frozen.dist, *frozen.args, size=size, random_state=random_state, **frozen.kwds
    )


_FROZEN = type(stats.norm()).__mro__[1]
for _name, _method in METHODS.items():
    RULES[_method] = _method
    BOUND[_FROZEN, _name] = lambda frozen, *args, _method=_method, **options: _method(
        Law(frozen.dist, *frozen.args, **frozen.kwds), *args, *options.values()
    )
    for _family in (stats.rv_continuous, stats.rv_discrete):
        BOUND[_family, _name] = _family_rvs if _name == "rvs" else partial(_of_family, _name)
        BOUND[_family, "__call__"] = Law
BOUND[_FROZEN, "rvs"] = _frozen_rvs
ALWAYS.update([_family_rvs, _frozen_rvs])


def _fit_normal(_: Any, data: Any) -> Any:
    flag(~np.isfinite(operand(data)), "a distribution is fitted to numbers that are not finite")
    return np.mean(operand(data)), np.std(operand(data))


BOUND[type(stats.norm), "fit"] = _fit_normal
