"""The six statements that say which number a study estimates, and which one it should."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.grid import in_words, label
from estimand.keys import describe
from estimand.measures import truth_spread
from estimand.theory.functional import Functional

if TYPE_CHECKING:
    import pandas as pd

    from estimand.result import Result

# The rows that stand for numbers, and the estimands' names that mean the same.
_NUMERIC = {
    "observed_estimand": ("observed_estimand", "observed"),
    "scientific_target": ("scientific_target", "target"),
}
_HEADINGS = (
    "Model",
    "Parameter",
    "Observed-data estimand",
    "Scientific target",
    "Bridging assumptions",
    "What would break it",
)
_MOST_SENTENCES = 24


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _words(entry: Any) -> str:
    if isinstance(entry, list | tuple) and all(isinstance(item, str) for item in entry):
        return "; ".join(entry)
    return "" if entry is None else label(entry)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ledger:
    """What to state before computing anything. All six rows are required.

    `observed_estimand` and `scientific_target` may each be words, the name of one of the study's
    estimands, anything that can be an estimand, or a pair `(words, estimand)`. Where both stand for
    numbers, a result splits each estimator's error into the gap between them and its own bias.

    Args:
        model: the family of distributions that the data are taken to come from.
        parameter: what indexes that family.
        observed_estimand: the feature of the observed data's law that the estimators aim at.
        scientific_target: the number that the question is about.
        bridging_assumptions: what makes those two equal.
        what_would_break_it: a concrete event that would make them differ.
    """

    model: Any
    parameter: Any
    observed_estimand: Any
    scientific_target: Any
    bridging_assumptions: Any
    what_would_break_it: Any

    def __post_init__(self) -> None:
        for row in fields(self):
            if not self._text(row.name).strip():
                raise ValueError(f"a ledger needs all six rows, and {row.name} is empty")

    def _text(self, row: str) -> str:
        entry = getattr(self, row)
        return _words(entry[0] if row in _NUMERIC and _is_pair(entry) else entry)

    def rows(self) -> list[tuple[str, str]]:
        """Each row's heading and text."""
        texts = (self._text(row.name) for row in fields(self))
        return list(zip(_HEADINGS, texts, strict=True))

    def __repr__(self) -> str:
        width = max(map(len, _HEADINGS))
        return "\n".join(f"{heading:{width}}  {text}" for heading, text in self.rows())

    def tied(
        self, estimands: dict[str, Any], parameters: Collection[str]
    ) -> tuple["Ledger", dict[str, Any]]:
        """A ledger of text whose two numbers are `(words, name)`, and the estimands so named."""
        estimands, names = dict(estimands), {}
        for row in _NUMERIC:
            entry = getattr(self, row)
            value = entry[1] if _is_pair(entry) else entry
            if isinstance(value, str) and value in estimands:
                names[row] = value
            elif value is not None and (
                not isinstance(value, str)
                or _is_pair(entry)
                or value in parameters
                or re.fullmatch(r"_\w+", value)
            ):
                same = (name for name, known in estimands.items() if _same(known, value))
                names[row] = next(same, row)
                if not _same(estimands.setdefault(names[row], value), value):
                    raise ValueError(f"the ledger and the study give different values for {row}")
        for row in _NUMERIC:
            if row not in names and (name := self._described(row, estimands, names.values())):
                names[row] = name
        # With one of the two known, the study's only other estimand is the second.
        spare = [name for name in estimands if name not in names.values()]
        if len(names) == 1 and len(spare) == 1:
            names = dict.fromkeys(_NUMERIC, spare[0]) | names
        texts: dict[str, Any] = {row.name: self._text(row.name) for row in fields(self)}
        pairs = {row: (texts[row], names.get(row)) for row in _NUMERIC}
        return replace(self, **texts | pairs), estimands

    def _described(self, row: str, estimands: dict[str, Any], taken: Collection[str]) -> str | None:
        """The one estimand that a row of words can be told to mean."""
        free = [name for name in estimands if name not in taken]

        def mentions(where: str, name: str) -> bool:
            return bool(re.search(rf"\b{re.escape(name)}\b", self._text(where), re.IGNORECASE))

        clues = (
            [name for name in free if name in _NUMERIC[row]],
            [
                name
                for name in free
                if name != "estimand"
                and [where for where in _NUMERIC if mentions(where, name)] == [row]
            ],
            [
                name
                for name in free
                if row == "observed_estimand" and isinstance(estimands[name], Functional)
            ],
        )
        return next((found[0] for found in clues if len(found) == 1), None)

    def _pairs(self, result: "Result") -> list[tuple[int, int]]:
        """The summary's rows for the observed-data estimand, each with its row for the target."""
        observed, target = (
            entry[1] if _is_pair(entry) else entry
            for entry in (self.observed_estimand, self.scientific_target)
        )
        places: dict[tuple[Any, ...], int] = {
            (id(row.outcome), row.cell.estimator, row.component, row.cell.estimand): index
            for index, row in enumerate(result.measured[0])
            if row.component is not None
        }
        return [
            (index, places[(*key, target)])
            for (*key, name), index in places.items()
            if name == observed and (*key, target) in places
        ]

    def _columns(self, result: "Result") -> tuple[list[Any], dict[str, Any]]:
        rows, columns = result.measured
        observed, target = np.array((result.ledger or self)._pairs(result), int).reshape(-1, 2).T
        truth, noise = columns["truth"], columns["truth_mcse"]
        spread = truth_spread(rows)
        # A truth that varies is averaged over the replications; the two may be correlated.
        gap_mcse = np.hypot(
            np.hypot(noise[observed], noise[target]), spread[observed] + spread[target]
        )
        return [rows[index] for index in observed], {
            "estimator": columns["estimator"][observed],
            "estimand": columns["estimand"][observed],
            "observed_estimand": truth[observed],
            "scientific_target": truth[target],
            "gap": truth[observed] - truth[target],
            "gap_mcse": np.where(observed == target, 0.0, gap_mcse),
            "bias": columns["bias"][observed],
            "bias_mcse": columns["bias_mcse"][observed],
            "error": columns["bias"][target],
            "error_mcse": columns["bias_mcse"][target],
        }

    def split(self, result: "Result") -> "pd.DataFrame":
        """Each estimator's mean `error` against the target, as the `gap` plus its `bias`."""
        from estimand.theory.findings import Findings

        rows, columns = self._columns(result)
        return Findings.of(result.table((row.outcome.parameters for row in rows), columns))

    def explain(self, result: "Result") -> list[str]:
        """`split` in sentences."""
        from estimand.report.display import with_error

        rows, columns = self._columns(result)
        if not rows:
            return [
                "To split each error into the gap and the bias, give observed_estimand and "
                "scientific_target as (words, estimand), and score an estimator against both."
            ]
        lines = [
            "Mean error against the scientific target = the gap from it to the observed-data "
            "estimand, which no sample size closes, + the bias for that estimand."
        ]
        # An estimator that gives only an interval has no error to split.
        known = np.flatnonzero(~np.isnan(columns["error"]))
        for index in known[:_MOST_SENTENCES]:
            error, gap, bias = (
                with_error(columns[name][index], columns[f"{name}_mcse"][index])
                for name in ("error", "gap", "bias")
            )
            row, parameters = rows[index], rows[index].outcome.parameters
            who = row.cell.estimator + row.estimand.removeprefix(row.cell.estimand)
            where = f" at {in_words(parameters)}" if parameters else ""
            lines.append(f"{who}{where}: error {error} = gap {gap} + bias {bias}.")
        if len(known) > _MOST_SENTENCES:
            lines.append(f"... and {len(known) - _MOST_SENTENCES:,} more in ledger.split(result).")
        return lines


def _same(a: Any, b: Any) -> bool:
    if callable(a) or callable(b) or isinstance(a, Functional) or isinstance(b, Functional):
        return a is b
    return describe(a) == describe(b)
