"""The rows of a summary that a plot draws, and how they fall into panels."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from estimand.grid import label
from estimand.keys import describe
from estimand.measures import Row
from estimand.signatures import suggestion

if TYPE_CHECKING:
    from estimand.result import Result


def is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


def short(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6g}"
    text = label(value)
    return text if len(text) <= 40 else text[:39] + "…"


@dataclass(frozen=True)
class Entry:
    """One row of the summary."""

    index: int
    row: Row
    # Text that is equal for equal values, by parameter; and likewise the estimator and estimand.
    keys: Mapping[str, str]
    estimator: str
    estimand: str

    def value(self, parameter: str) -> Any:
        return self.row.outcome.parameters.get(parameter)

    def key(self, parameters: Iterable[str]) -> tuple[str | None, ...]:
        return tuple(map(self.keys.get, parameters))


@dataclass(frozen=True)
class Selection:
    result: "Result"
    entries: list[Entry]

    @classmethod
    def of(cls, result: "Result", where: Mapping[str, Any]) -> "Selection":
        """`where` gives one value or a list, for a parameter, "estimator" or "estimand"."""
        keys = {
            id(outcome): {name: describe(value) for name, value in outcome.parameters.items()}
            for outcome in result.outcomes.values()
        }
        entries = [
            Entry(index, row, keys[id(row.outcome)], row.cell.estimator, row.estimand)
            for index, row in enumerate(result.measured[0])
        ]
        selection = cls(result, entries).having(lambda _: True, "this result has no replications")
        for name, wanted in where.items():
            selection = selection._narrowed(name, wanted)
        return selection

    def _narrowed(self, name: str, wanted: Any) -> "Selection":
        parameter = None if name in ("estimator", "estimand") else self.parameter(name)

        def names(entry: Entry) -> list[str]:
            if parameter is not None:
                return [entry.keys.get(parameter, ""), describe(label(entry.value(parameter)))]
            if name == "estimator":
                return [describe(entry.estimator)]
            return [describe(entry.estimand), describe(entry.row.cell.estimand)]

        def shown(entry: Entry) -> str:
            return getattr(entry, name) if parameter is None else short(entry.value(parameter))

        known = {text for entry in self.entries for text in names(entry)}
        is_list = isinstance(wanted, list | tuple | range | np.ndarray) and len(wanted)
        values = wanted if is_list and describe(wanted) not in known else [wanted]
        for value in values:
            if describe(value) not in known:
                there = list(dict.fromkeys(map(shown, self.entries)))
                listed = ", ".join(there[:20]) + ", ..." * (len(there) > 20)
                raise ValueError(f"nothing has {name}={short(value)}; there are {listed}")
        chosen = set(map(describe, values))
        return self.having(lambda entry: not chosen.isdisjoint(names(entry)))

    def parameter(self, name: str) -> str:
        """The prefix `param_` reaches a parameter whose name a plot's own argument has taken."""
        known = self.result.parameter_columns
        for candidate in (name, name.removeprefix("param_")):
            if candidate in known:
                return candidate
        raise ValueError(f"there is no parameter {name!r}.{suggestion(name, known)}")

    def having(self, test: Callable[[Entry], Any], otherwise: str | None = None) -> "Selection":
        """`otherwise` is the error where nothing passes."""
        entries = list(filter(test, self.entries))
        if otherwise and not entries:
            raise ValueError(otherwise)
        return replace(self, entries=entries)

    def split(self, key: Callable[[Entry], Hashable]) -> list["Selection"]:
        groups: dict[Hashable, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(key(entry), []).append(entry)
        return [replace(self, entries=entries) for entries in groups.values()]

    def panels(self, parameters: Sequence[str]) -> list["Selection"]:
        """One for each estimand, at each setting of these parameters."""
        return [
            panel
            for estimand in self.split(lambda entry: entry.estimand)
            for panel in estimand.split(lambda entry: entry.key(parameters))
        ]

    def by_estimator(self) -> list["Selection"]:
        return self.split(lambda entry: entry.estimator)

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def estimators(self) -> list[str]:
        return list(dict.fromkeys(entry.estimator for entry in self.entries))

    def column(self, name: str) -> NDArray[Any]:
        return self.result.measured[1][name][[entry.index for entry in self.entries]]

    def levels(self, parameter: str) -> dict[str | None, Any]:
        """Its values by their keys: numbers in order, and anything else as the grid had it."""
        found = {entry.keys.get(parameter): entry.value(parameter) for entry in self.entries}
        if all(map(is_number, found.values())):
            return dict(sorted(found.items(), key=lambda item: item[1]))
        return found

    def is_numeric(self, parameter: str) -> bool:
        return all(map(is_number, self.levels(parameter).values()))

    def varying(self) -> list[str]:
        return [name for name in self.result.parameter_columns if len(self.levels(name)) > 1]

    def axis(self) -> str | None:
        """The parameter that makes the best horizontal axis."""
        return max(
            self.varying(),
            key=lambda name: (self.is_numeric(name), len(self.levels(name))),
            default=None,
        )

    def others(self, over: str) -> list[str]:
        """The parameters that make panels: not those that merely move along with `over`."""
        count = len(self.levels(over))
        return [
            name
            for name in self.varying()
            if len({entry.key([over, name]) for entry in self.entries}) > count
        ]

    def heading(self, parameters: Sequence[str], estimand: bool = True) -> str:
        """Names the first entry."""
        first = self.first
        parts = [
            f"{name} = {short(first.value(name))}" for name in parameters if name in first.keys
        ]
        if estimand and first.estimand != "estimand":
            parts.insert(0, first.estimand)
        return ", ".join(parts)

    def cautions(self) -> list[str]:
        result, lines = self.result, []
        failing = self.having(lambda entry: entry.row.outcome.failed[entry.estimator]).estimators
        if failing:
            lines.append(f"Failed replications are left out ({', '.join(failing)}).")
        if not result.complete:
            lines.append("The run is incomplete.")
        return lines
