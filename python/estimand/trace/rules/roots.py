"""`scipy.optimize.brentq`, step for step, so that it finds the same one of several roots."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from estimand.trace.dispatch import is_symbolic, plain, rule
from estimand.trace.iterate import repeat
from estimand.trace.path import Side, current, refuse
from estimand.trace.rules.python import to_float
from estimand.trace.values import flag

_SITE = "brentq"


class _Bracket(NamedTuple):
    """Brent (1973), chapter 4: the last two points, the far end, and the last two steps."""

    x: Any
    f: Any
    previous: Any
    f_previous: Any
    far: Any
    f_far: Any
    step: Any
    earlier_step: Any
    done: Any


class _ReadsDataError(Exception):
    pass


def _known_value(function: Any, *args: Any) -> Any:
    if is_symbolic(value := function(*args)):
        raise _ReadsDataError
    return plain(value)


def _either(condition: Any, yes: Any, no: Any) -> list[Any]:
    return [np.where(condition, *pair)[()] for pair in zip(yes, no, strict=True)]


def _advance(state: _Bracket, function: Any, xtol: float, rtol: float) -> tuple[_Bracket, Any]:
    x, f, previous, f_previous, *rest, _ = state
    crossed = np.sign(f) * np.sign(f_previous) < 0
    anew = (previous, f_previous, x - previous, x - previous)
    far, f_far, step, earlier = _either(crossed, anew, rest)
    x, f, previous, f_previous, far, f_far = _either(
        np.abs(f_far) < np.abs(f),
        (far, f_far, x, f, x, f),
        (x, f, previous, f_previous, far, f_far),
    )
    least, half = (xtol + rtol * np.abs(x)) / 2, (far - x) / 2
    done = (f == 0) | (np.abs(half) < least)

    near_slope, far_slope = (f_previous - f) / (previous - x), (f_far - f) / (far - x)
    secant = -f * (x - previous) / (f - f_previous)
    quadratic = -f * (f_far * far_slope - f_previous * near_slope)
    quadratic /= far_slope * near_slope * (f_far - f_previous)
    trial = np.where(previous == far, secant, quadratic)
    is_good = (np.abs(earlier) > least) & (np.abs(f) < np.abs(f_previous))
    is_good &= 2 * np.abs(trial) < np.minimum(np.abs(earlier), 3 * np.abs(half) - least)
    earlier, step = _either(is_good, (step, trial), (half, half))
    move = np.where(np.abs(step) > least, step, np.where(half > 0, least, -least))
    new = np.where(done, x, x + move)[()]
    return _Bracket(new, function(new), x, f, far, f_far, step, earlier, done), ~done


@rule(optimize.brentq, always=True)
def brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 2.0**-50,
    maxiter: int = 100,
) -> Any:
    path, args = current(), args if isinstance(args, tuple) else (args,)
    if not is_symbolic((a, b, args)):
        # With nothing from the data, as when a design is calibrated, SciPy itself solves it.
        with suppress(_ReadsDataError):
            return optimize.brentq(
                partial(_known_value, f), plain(a), plain(b), args, xtol, rtol, maxiter
            )
    # The function is traced once for all the steps. Rewritten code refuses its side effects.
    path.on_crowded()
    if _SITE in path.merger.unmergeable or xtol <= 0 or rtol < 2.0**-50:
        refuse("brentq is native only for a simple function that changes nothing")
    outer, draws = path.side, path.draws
    path.side = Side(_SITE, outer.active if outer else path.graph.number(1.0), is_repeated=True)

    def function(x: Any) -> Any:
        value = np.add(to_float(path.merger.callee(f)(to_float(x), *args)), 0.0)
        flag(np.isnan(value), "brentq meets a NaN")
        return value

    ends = function(a), function(b)
    flag(np.sign(ends[0]) * np.sign(ends[1]) >= 0, "brentq's ends do not bracket a root")
    start = _Bracket(b, ends[1], a, ends[0], 0.0, 0.0, 0.0, 0.0, 0.0)
    found = repeat(lambda state: _advance(state, function, xtol, rtol), start, maxiter)
    flag(found.done == 0, "brentq does not converge")
    if path.draws != draws:
        refuse("brentq's function draws random numbers")
    path.side = outer
    return to_float(found.x)
