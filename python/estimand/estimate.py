"""What an estimator returns: a value, with its standard error, interval or p-value."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

# The level of the study that is running.
LEVEL: ContextVar[float] = ContextVar("level", default=0.95)


@contextmanager
def at_level(level: float) -> Iterator[None]:
    token = LEVEL.set(level)
    try:
        yield
    finally:
        LEVEL.reset(token)


def checked_level(level: float | None) -> float:
    """`level`, or else the running study's, or 0.95 outside one."""
    if level is None:
        return LEVEL.get()
    if not isinstance(level, float | np.floating) or not 0 < level <= 1 - 1e-12:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, but is {level!r}")
    return float(level)


def alpha_of(level: float) -> float:
    """1 − level as it would be written, so that p = 0.1 rejects at level 0.9."""
    return round(1 - level, 15)


class Fields(NamedTuple):
    """An estimate as it was given, in the order of the engine's columns."""

    value: Any
    se: Any
    df: Any
    lower: Any
    upper: Any
    pvalue: Any


FIELDS = Fields._fields


def _either(given: Any, otherwise: Any) -> Any:
    if given is None or otherwise is None:
        return otherwise if given is None else given
    return np.where(np.isnan(given), otherwise, given)[()]


class Estimate:
    """An estimate, a test, or both. Each field is a number, or an array of one per component.

    With `se`, a missing interval is `value ± q·se` and a missing p-value is two-sided against 0,
    from the t distribution with `df` degrees of freedom or, without `df`, the normal. One bound
    alone is a one-sided interval.

    >>> Estimate(1.0, se=0.5).test(0.2, alternative="greater").pvalue.round(4)
    np.float64(0.0548)
    """

    __slots__ = ("given", "level")

    def __init__(
        self,
        value: Any = None,
        *,
        se: Any = None,
        df: Any = None,
        lower: Any = None,
        upper: Any = None,
        pvalue: Any = None,
    ) -> None:
        self.given = Fields(value, se, df, lower, upper, pvalue)
        self.level = LEVEL.get()

    @property
    def value(self) -> Any:
        return self.given.value

    @property
    def se(self) -> Any:
        return self.given.se

    @property
    def df(self) -> Any:
        return self.given.df

    @property
    def lower(self) -> Any:
        return self._bound(self.given.lower, self.given.upper, -1)

    @property
    def upper(self) -> Any:
        return self._bound(self.given.upper, self.given.lower, 1)

    @property
    def pvalue(self) -> Any:
        implied = None if self.value is None or self.se is None else self._pvalue(0.0, "two-sided")
        return _either(self.given.pvalue, implied)

    def test(self, null: Any = 0.0, alternative: str = "two-sided") -> "Estimate":
        """The same estimate, with the p-value of a Wald test against `null`."""
        if self.value is None or self.se is None:
            raise ValueError("a test needs the estimate's value and its se")
        return self._with(pvalue=self._pvalue(null, alternative))

    def at_level(self, level: float | None) -> "Estimate":
        """The same estimate, with the interval that its SE gives at another level."""
        if level is None:
            return self
        other = self._with(lower=None, upper=None)
        other.level = checked_level(level)
        return other._with(lower=other.lower, upper=other.upper)

    def _with(self, **fields: Any) -> "Estimate":
        other = Estimate(**self.given._replace(**fields)._asdict())
        other.level = self.level
        return other

    def _bound(self, own: Any, other: Any, side: int) -> Any:
        from scipy import special

        implied = None
        if self.value is not None and self.se is not None:
            tail = alpha_of(self.level) / 2
            df = self.df
            lowest = (
                special.ndtri(tail) if df is None else special.stdtrit(_either(df, np.inf), tail)
            )
            implied = np.subtract(self.value, side * lowest * np.multiply(self.se, 1.0))
        if other is not None:
            implied = np.where(np.isnan(other), _either(implied, np.nan), side * np.inf)[()]
        return _either(own, implied)

    def _pvalue(self, null: Any, alternative: str) -> Any:
        from scipy import special

        distance = np.subtract(self.value, null)
        with np.errstate(divide="ignore", invalid="ignore"):
            # An estimate of exactly null ± 0 is no evidence against the null.
            t = np.where((distance == 0) & np.equal(self.se, 0), 0.0, distance / self.se)
        sides = {"two-sided": -np.abs(t), "less": t, "greater": -t}
        if alternative not in sides:
            raise ValueError(f"alternative must be one of {list(sides)}, but is {alternative!r}")
        t = sides[alternative]
        tail = special.ndtr(t) if self.df is None else special.stdtr(_either(self.df, np.inf), t)
        return 2 * tail if alternative == "two-sided" else tail

    def __repr__(self) -> str:
        def text(number: Any) -> str:
            return np.array2string(np.asarray(number), formatter={"float_kind": "{:.6g}".format})

        fields = ((name, getattr(self, name)) for name in FIELDS)
        shown = (f"{name}={text(number)}" for name, number in fields if number is not None)
        return f"Estimate({', '.join(shown)})"
