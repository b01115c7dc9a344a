"""Lays a table's rows out as replications' records, and tallies them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.estimate import FIELDS, alpha_of
from estimand.execution.options import KEPT_BYTES
from estimand.grid import Parameters, in_words, label, scenario_name
from estimand.outcome import Outcome
from estimand.outside.cells import Factor
from estimand.outside.columns import Columns
from estimand.record import Record

Rows = NDArray[Any]

_NO_ROW = "the table has no row for this replication"
# The first failure code after the engine's own.
_NO_ROW_CODE = len(_core.FAULTS) + 1
# Records are laid out about this many numbers at a time, which stay in cache.
_CHUNK = 1 << 18


def outcomes_of(columns: Columns, level: float) -> dict[str, Outcome]:
    scenarios, inner = columns.scenarios, columns.reps or columns.estimators
    order = np.argsort(scenarios.codes * len(inner.levels) + inner.codes, kind="stable")
    tallier = _Tallier(columns, _core.Level(alpha_of(level)))
    outcomes: dict[str, Outcome] = {}
    seen = set()
    for parameters, rows in zip(scenarios.levels, _split(order, scenarios), strict=True):
        if (name := scenario_name(parameters)) in seen:
            raise ValueError(
                f"two scenarios agree with {in_words(parameters)} to 12 digits, but are not "
                "equal. Round their columns."
            )
        seen.add(name)
        for index, part in enumerate([rows] if columns.reps else _unpaired(columns, rows)):
            outcomes[f"{name}-{index}" if index else name] = tallier.outcome(parameters, part)
    return outcomes


def _split(rows: Rows, factor: Factor) -> list[Rows]:
    return np.split(rows, np.flatnonzero(np.diff(factor.codes[rows])) + 1)


def _unpaired(columns: Columns, rows: Rows) -> list[Rows]:
    """Estimators can share an outcome only if they have the same truth and as many rows."""
    parts, truth = _split(rows, columns.estimators), columns.numbers.get("truth")
    alike = len(set(map(len, parts))) == 1 and (truth is None or np.ptp(truth[rows]) == 0)
    return [np.column_stack(parts).reshape(-1)] if alike else parts


class _Tallier:
    def __init__(self, columns: Columns, level: _core.Level) -> None:
        self.columns, self.level = columns, level
        self.names = [label(name) for name in columns.estimators.levels.tolist()]
        # An estimator with no value in any row is a test, or a bare interval.
        self.gives_values = np.zeros(len(self.names), bool)
        if "value" in columns.numbers:
            self.gives_values[columns.estimators.codes[~np.isnan(columns.numbers["value"])]] = True

    def outcome(self, parameters: Parameters, rows: Rows) -> Outcome:
        """`rows` are in the order of their replications."""
        slots, rep_numbers = self._replications(rows)
        codes = self.columns.estimators.codes[rows]
        rows_of = {}
        for code in np.flatnonzero(np.bincount(codes)):
            own = np.flatnonzero(codes == code)
            rows_of[code] = own_rows, own_slots = rows[own], slots[own]
            self._check_distinct(own_rows, own_slots)
        reps = len(rep_numbers)
        truths, aims = self._truths(rows_of, reps)
        record = Record(
            dict.fromkeys(truths, ()), {self.names[code]: {aims[code]: ()} for code in rows_of}
        )
        keep = min(
            _core.HEAD, KEPT_BYTES // (8 * record.width * len(self.columns.scenarios.levels))
        )
        tally = record.tally(self.level, keep)
        step = _core.BLOCK * max(1, _CHUNK // (_core.BLOCK * record.width))
        for first in range(0, reps, step):
            records = np.full((min(step, reps - first), record.width), np.nan)
            records[:, 0] = 0
            for name, truth in truths.items():
                records[:, record.truths[name].column] = truth[first : first + step]
            for code, (own_rows, own_slots) in rows_of.items():
                part = slice(*np.searchsorted(own_slots, [first, first + step]))
                self._write(record, code, records, own_slots[part] - first, own_rows[part])
            tally.add(first, records.reshape(-1))

        outcome = Outcome.of(parameters, record, tally, [_NO_ROW])
        if self.columns.reps is None:
            outcome.pairs = np.zeros_like(outcome.pairs)
        outcome.kept_runs = _runs(rep_numbers[:keep])
        outcome.messages = [replace(one, rep=int(rep_numbers[one.rep])) for one in outcome.messages]
        outcome.fixed_truths = {
            name: truth[:1].reshape(()).copy()
            for name, truth in truths.items()
            if truth.min() == truth.max()
        }
        return outcome

    def _replications(self, rows: Rows) -> tuple[Rows, Rows]:
        """Each row's place among the replications, and their numbers as the table has them."""
        reps = self.columns.reps
        if reps is None:
            across = np.count_nonzero(np.bincount(self.columns.estimators.codes[rows]))
            return np.arange(len(rows)) // across, np.arange(len(rows) // across)
        codes = reps.codes[rows]
        starts = np.concatenate([[True], codes[1:] != codes[:-1]])
        present = codes[starts]
        return np.cumsum(starts) - 1, reps.levels[present] if reps.are_counts else present

    def _check_distinct(self, rows: Rows, slots: Rows) -> None:
        if len(repeats := np.flatnonzero(slots[1:] == slots[:-1])):
            columns, (one, other) = self.columns, rows[repeats[0] :][:2].tolist()
            assert columns.reps is not None
            raise ValueError(
                f"estimator {self.names[columns.estimators.codes[one]]!r} has replication "
                f"{columns.reps.levels[columns.reps.codes[one]]} twice, in {columns.place(one)} "
                f"and {columns.place(other)}. Name the columns that tell such rows apart, as "
                "estimator= or by=."
            )

    def _truths(
        self, rows_of: dict[Any, tuple[Rows, Rows]], reps: int
    ) -> tuple[dict[str, NDArray[Any]], dict[Any, str]]:
        """Each estimand's truth in each replication, and each estimator's estimand.

        Estimators share an estimand unless their rows disagree about its truth.
        """
        if "truth" not in self.columns.numbers:
            return {}, dict.fromkeys(rows_of, "estimand")
        truths: dict[str, NDArray[Any]] = {}
        aims = {}
        for code, (rows, slots) in rows_of.items():
            own = np.full(reps, np.nan)
            own[slots] = self.columns.numbers["truth"][rows]
            own[np.isinf(own)] = np.nan
            agreeing = (name for name, truth in truths.items() if not (abs(truth - own) > 0).any())
            name = aims[code] = next(agreeing, f"estimand of {self.names[code]}")
            truths[name] = np.fmax(truths.get(name, own), own)
        if len(truths) == 1:
            return {"estimand": truths.popitem()[1]}, dict.fromkeys(rows_of, "estimand")
        return truths, aims

    def _write(
        self, record: Record, code: Any, records: NDArray[Any], slots: Rows, rows: Rows
    ) -> None:
        name = self.names[code]
        (cell,) = record.cells_of[name]
        where = slice(None) if len(slots) == len(records) else slots
        records[:, record.status[name]] = _NO_ROW_CODE
        records[where, record.status[name]] = 0
        for index, field in enumerate(FIELDS):
            if field in self.columns.numbers:
                records[where, cell.columns(index).start] = self.columns.numbers[field][rows]
        if not self.gives_values[code]:
            records[where, cell.columns(0).start] = _core.OMITTED


def _runs(numbers: Rows) -> list[tuple[int, int]]:
    starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    counts = np.diff(starts, append=len(numbers))
    return list(zip(numbers[starts].tolist(), counts.tolist(), strict=True))
