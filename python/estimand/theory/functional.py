"""An estimand that is a feature of the law of the data, found by simulating large data sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from estimand.grid import Parameters, count_of, in_words
from estimand.source import name_of


@dataclass(frozen=True, eq=False)
class Functional:
    function: Callable[..., Any]
    at: Parameters
    reps: int

    def __str__(self) -> str:
        where = f" with {in_words(self.at)}" if self.at else ""
        return f"the mean of {name_of(self.function)} over {self.reps:,} data sets{where}"


def functional(
    f: Callable[..., Any], at: Mapping[str, Any] | None = None, reps: float = 32
) -> Functional:
    """The estimand that `f` tends to: its mean over `reps` data sets.

    Its Monte Carlo SE is the summary's `truth_mcse`, and is part of `bias_mcse`.

    Args:
        f: a function of the data, written like an estimator.
        at: parameters to override when drawing those data sets, such as `{"n": 10**6}`. By
            default `n` is 10**6.
    """
    if not callable(f):
        raise TypeError(f"es.functional needs a function of the data, but got {f!r}")
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must be a dict such as {{'n': 10**6}}, but is {at!r}")
    return Functional(f, {"n": 10**6} if at is None else dict(at), count_of(reps, "reps", least=2))
