"""A table's columns by their roles, as checked arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from estimand.errors import TooLargeError
from estimand.grid import MOST_SCENARIOS, Parameters
from estimand.outside.cells import Factor, decimal_mark, factor, numbers
from estimand.outside.source import Source, folded

# Every pair of estimators is compared, so the work grows as the square of their number.
MOST_ESTIMATORS = 200


@dataclass
class Columns:
    # By the names of an estimate's fields, and "truth".
    numbers: dict[str, NDArray[Any]]
    estimators: Factor
    reps: Factor | None
    # Its levels are dicts of parameters.
    scenarios: Factor
    place: Callable[[int], str]

    @classmethod
    def of(
        cls,
        source: Source,
        named: dict[str, str],
        constants: dict[str, float],
        estimator: str | None,
        rep: str | None,
        by: list[str],
        decimal: str | None,
    ) -> "Columns":
        decimal = decimal or decimal_mark(source, list(named.values()))
        arrays = {role: numbers(source, name, decimal) for role, name in named.items()}
        rows = len(next(iter(arrays.values())))
        for role, number in constants.items():
            if not (np.isfinite(number) if role == "truth" else number > 0):
                raise ValueError(f"{role} cannot be {number}")
            arrays[role] = np.broadcast_to(float(number), rows)
        if estimator is None:
            only = next(name for role, name in named.items() if role not in ("se", "df"))
            estimators = Factor(np.zeros(rows, np.int32), np.array([only], object))
        else:
            estimators = _complete(source, estimator, None)
        if (count := len(estimators.levels)) > MOST_ESTIMATORS:
            raise TooLargeError(
                f"column {estimator!r} names {count:,} estimators, and the limit is "
                f"{MOST_ESTIMATORS}"
            )
        reps = None if rep is None else _complete(source, rep, decimal)
        scenarios = _scenarios({name: factor(source, name, decimal) for name in by}, rows)
        columns = cls(arrays, estimators, reps, scenarios, source.place)
        columns._check_truth(named.get("truth"))
        columns._check_spellings()
        return columns

    def _check_spellings(self) -> None:
        """Names such as T and t are two estimators only if they share a data set."""
        names, reps = self.estimators.levels, self.reps
        first: dict[str, int] = {}
        for code, name in enumerate(names):
            other = first.setdefault(folded(name).rstrip("."), code)
            if other == code or reps is None:
                continue
            sets = self.scenarios.codes * len(reps.levels) + reps.codes
            own, others = (np.flatnonzero(self.estimators.codes == one) for one in (code, other))
            if not np.isin(sets[own], sets[others]).any():
                raise ValueError(
                    f"{names[other]!r} in {self.place(int(others[0]))} and {name!r} in "
                    f"{self.place(int(own[0]))} look like one estimator spelt in two ways. Spell "
                    "them alike, or tell them apart by more than case."
                )

    def _check_truth(self, name: str | None) -> None:
        if name is None:
            return
        unknown = np.flatnonzero(~np.isfinite(self.numbers["truth"]))
        results = (self.numbers.get(role) for role in ("value", "lower", "upper", "pvalue"))
        needed = np.any([~np.isnan(part[unknown]) for part in results if part is not None], axis=0)
        if needed.any():
            place = self.place(int(unknown[needed][0]))
            raise ValueError(f"column {name!r} has no finite truth for the estimate in {place}")


def _complete(source: Source, name: str, decimal: str | None) -> Factor:
    found = factor(source, name, decimal)
    if found.codes.min() < 0:
        raise ValueError(f"column {name!r} is empty in {source.place(int(found.codes.argmin()))}")
    if decimal and found.levels.dtype == object:
        # Identifiers may be words, but one word among numbers is a row of totals or a slip.
        words = np.isnan(pd.to_numeric(found.levels, errors="coerce"))
        if 0 < words.sum() <= len(words) // 2:
            row = int(words[found.codes].argmax())
            raise ValueError(
                f"column {name!r} has {found.levels[found.codes[row]]!r:.60} in "
                f"{source.place(row)}, where other rows have a number"
            )
    return found


def _scenarios(factors: dict[str, Factor], rows: int) -> Factor:
    codes = np.zeros(rows, np.int64)
    for name, one in factors.items():
        codes, distinct = pd.factorize(codes * (len(one.levels) + 1) + one.codes + 1, sort=True)
        if len(distinct) > MOST_SCENARIOS:
            raise TooLargeError(
                f"with column {name!r} there are {len(distinct):,} scenarios, and the limit is "
                f"{MOST_SCENARIOS:,}"
            )
    example = np.zeros(codes.max() + 1, np.int64)
    example[codes] = np.arange(rows)
    scenarios: list[Parameters] = [{} for _ in example]
    for name, one in factors.items():
        levels = one.levels.tolist()
        for parameters, code in zip(scenarios, one.codes[example], strict=True):
            if code >= 0:
                parameters[name] = levels[code]
    return Factor(codes, np.array(scenarios, object))
