"""One scenario, ready to give the record of any replication by whichever engines it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.data import NUMBERS, DataSet, DataSets, Form
from estimand.estimate import at_level
from estimand.execution import transfer
from estimand.execution.log import Log
from estimand.execution.routine import Raised, Routine
from estimand.grid import Parameters, in_words
from estimand.record import Cell, Record
from estimand.trace.functions import TracedData
from estimand.trace.graph import Graph, Ref
from estimand.trace.path import LOGGED, Refusal, describe

MODEL, LOSS = "model", "loss"
LOSS_FORM = Form("tuple", (0, 1))

# The data sets that are held at once: few enough to stay in cache.
BATCH_BYTES, LARGEST_BATCH = 1 << 20, 4096
# Larger data sets are drawn as quickly by the model itself as by eight lanes at a time.
LARGEST_TRANSFER = 1 << 16


def stop(raised: Raised, what: str, replication: int, parameters: Parameters) -> Exception:
    """The user's own exception, with where to find it again."""
    where = f" of the scenario {in_words(parameters)}" if parameters else ""
    raised.error.add_note(f"Raised by {what} in rep={replication}{where}.")
    return raised.error


def _retry_with_counts(model: Routine, replication: int) -> bool:
    """Turns parameters such as n=1e3 into integers, as few as will let the model run."""
    original = model.function
    if type(original) is not partial:
        return False
    counts = {
        name: int(value)
        for name, value in original.keywords.items()
        if isinstance(value, float) and value.is_integer()
    }

    def runs_with(counts: Parameters) -> bool:
        model.become(partial(original, **counts))
        return type(model.run([replication], (), Log())[0]) is not Raised

    if not (works := bool(counts) and runs_with(counts)):
        counts = {}
    for name in list(counts):
        fewer = {other: count for other, count in counts.items() if other != name}
        if fewer and runs_with(fewer):
            counts = fewer
    model.become(partial(original, **counts))
    return works


def draw(
    model: Routine,
    replications: Sequence[int],
    parameters: Parameters,
    log: Log,
    keep: Any = DataSet.of,
) -> list[Any]:
    """What the model returns, passed through `keep` if there is one."""
    returned = model.run(replications, (), log)
    if Raised in (kinds := list(map(type, returned))):
        raised, replication = returned[kinds.index(Raised)], replications[kinds.index(Raised)]
        if isinstance(raised.error, TypeError) and _retry_with_counts(model, replication):
            return draw(model, replications, parameters, log, keep)
        raise stop(raised, "the model", replication, parameters)
    return list(map(keep, returned)) if keep else returned


@dataclass
class Scenario:
    parameters: Parameters
    level: float
    form: Form
    record: Record
    model: Routine
    estimators: dict[str, Routine]
    # Each estimand is a constant, or a function of the data.
    truths: dict[str, Any]
    loss: Routine | None
    data_bytes: int
    # The Monte Carlo SEs of the constant estimands that were themselves simulated.
    truth_mcse: dict[str, NDArray[Any]] = field(default_factory=dict)

    # What the engine does. Without a graph, everything runs as Python.
    graph: Graph | None = None
    data: TracedData | None = None
    outputs: list[tuple[int, Ref]] = field(default_factory=list)
    data_outputs: list[tuple[int, Ref]] = field(default_factory=list)
    # Why each function that always runs as Python does.
    refusals: dict[str, Refusal] = field(default_factory=dict)
    # Why the others might, in some replications.
    causes: dict[str, list[Refusal]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if not isinstance(value, _core.Plan)
        }

    @cached_property
    def plan(self) -> _core.Plan:
        assert self.graph is not None
        return self.graph.plan(self.outputs)

    @cached_property
    def data_plan(self) -> _core.Plan:
        assert self.graph is not None
        return self.graph.plan(self.data_outputs)

    @property
    def is_native(self) -> bool:
        """Whether the engine can run it alone, calling on Python only for odd replications."""
        return self.graph is not None and not self.refusals

    @property
    def fixed_truths(self) -> dict[str, NDArray[Any]]:
        return {
            name: truth for name, truth in self.truths.items() if not isinstance(truth, Routine)
        }

    def _batch(self) -> int:
        return max(1, min(LARGEST_BATCH, BATCH_BYTES // self.data_bytes))

    def blank(self, count: int) -> NDArray[Any]:
        """Records in which everything is still to be done."""
        return self._blank.repeat(count, axis=0)

    @cached_property
    def _blank(self) -> NDArray[Any]:
        record = np.full((1, self.record.width), np.nan)
        for column in (0, *self.record.status.values()):
            record[0, column] = _core.REPLAY
        return record

    def records(self, first: int, count: int, log: Log) -> NDArray[Any]:
        records = self.blank(count)
        step = self._batch()
        for start in range(0, count, step):
            part = records[start : start + step]
            replications = range(first + start, first + start + len(part))
            sets = self.run_engine(replications, part, log)
            self.finish(replications, part, log, sets)
        return records

    def run_engine(
        self, replications: range, records: NDArray[Any], log: Log, sets: Any = None
    ) -> Any:
        """Fills in what runs natively. Returns whichever data sets are at hand."""
        if self.graph is None or self.data is None:
            return sets
        if MODEL in self.refusals:
            sets = sets or self.draw(replications, log)
            inputs, fits = transfer.pack(self.data, sets)
            self.plan.evaluate(replications.start, records, inputs)
            records[~fits] = self.blank(1)
            return sets
        self.plan.evaluate(replications.start, records)
        if self.data_outputs and sets is None:
            return transfer.unpack(self.data, self.data_plan, replications.start, len(replications))
        return sets

    def draw(self, replications: Sequence[int], log: Log) -> Sequence[DataSet]:
        returned = draw(self.model, replications, self.parameters, log, keep=None)
        if (plain := DataSets.of(self.form, returned)) is not None:
            return plain
        sets = []
        for replication, one in zip(replications, map(DataSet.of, returned), strict=True):
            if (arranged := one.in_form(self.form)) is None:
                raise TypeError(
                    "the model must return the same names in every replication, but it gave "
                    f"{self.form.names} in rep=0 and {one.form.names} in rep={replication}"
                )
            sets.append(arranged)
        return sets

    def replay(self, replications: Sequence[int], records: NDArray[Any], log: Log) -> None:
        """Finishes scattered replications that the engine could not."""
        step = self._batch()
        for start in range(0, len(records), step):
            self.finish(replications[start : start + step], records[start : start + step], log)

    def finish(
        self, replications: Sequence[int], records: NDArray[Any], log: Log, sets: Any = None
    ) -> None:
        """Runs as Python whatever has the status REPLAY, or cannot run natively at all."""
        with at_level(self.level):
            _Batch(self, replications, records, log, sets).finish()

    def score(self, replications: Sequence[int], records: NDArray[Any], sets: Any) -> None:
        """Adds the truths and the losses, by Python, to records that have their estimates."""
        batch = _Batch(self, replications, records, Log(), sets)
        everything = np.ones(len(records), bool)
        for name, truth in self.truths.items():
            batch.truth(name, truth, everything)
        for cell in self.record.cells if self.loss else ():
            batch.loss(cell, records[:, self.record.status[cell.estimator]] == 0)


@dataclass
class _Batch:
    scenario: Scenario
    replications: Sequence[int]
    records: NDArray[Any]
    log: Log
    # None, for all or in the place of some, until they are drawn.
    sets: Any
    # Whether they were drawn here, so that nothing else will read them.
    owns_sets: bool = False

    def finish(self) -> None:
        scenario, records = self.scenario, self.records
        everything = np.ones(len(records), bool)
        redone = records[:, 0] == _core.REPLAY
        records[:, 0] = 0
        self._draw(np.flatnonzero(redone), self.log)
        for name, truth in scenario.truths.items():
            refused = isinstance(truth, Routine) and truth.name in scenario.refusals
            self.truth(name, truth, everything if refused else redone)
        for name, routine in scenario.estimators.items():
            status = records[:, scenario.record.status[name]]
            asked = redone | (status == _core.REPLAY)
            self._estimate(name, routine, asked)
            if scenario.loss is not None:
                for cell in scenario.record.cells_of[name]:
                    self.loss(
                        cell, (everything if LOSS in scenario.refusals else asked) & (status == 0)
                    )

    def _at(self, items: Any, rows: NDArray[Any]) -> Any:
        return items if len(rows) == len(self.records) else [items[row] for row in rows.tolist()]

    def _draw(self, rows: NDArray[Any], log: Log) -> None:
        if isinstance(self.sets, DataSets) or not len(rows):
            return
        if self.sets is None and len(rows) == len(self.records):
            self.sets, self.owns_sets = self.scenario.draw(self.replications, log), True
            return
        self.sets = self.sets or [None] * len(self.records)
        if missing := [row for row in rows.tolist() if self.sets[row] is None]:
            drawn = self.scenario.draw([self.replications[row] for row in missing], log)
            for row, one in zip(missing, drawn, strict=True):
                self.sets[row] = one

    def _run(self, routine: Routine, rows: NDArray[Any], sets: Any = None) -> list[Any]:
        if sets is None:
            # Drawing again for an estimator's sake does not make the model any less native.
            self._draw(rows, Log())
            sets = self._at(self.sets, rows)
        replications = self._at(self.replications, rows)
        is_last = self.owns_sets and routine is next(reversed(self.scenario.estimators.values()))
        spare = is_last and isinstance(sets, DataSets)
        redraw = partial(self.scenario.draw, replications, Log()) if spare else None
        return routine.run(replications, sets, self.log, redraw)

    def _numbers(
        self, routine: Routine, rows: NDArray[Any], shape: tuple[int, ...], sets: Any = None
    ) -> NDArray[Any]:
        results = self._run(routine, rows, sets)
        if shape or not NUMBERS.issuperset(map(type, results)):
            for replication, result in zip(self._at(self.replications, rows), results, strict=True):
                if type(result) is Raised:
                    raise stop(result, f"the {routine.name}", replication, self.scenario.parameters)
                numbers = np.asarray(result)
                if numbers.shape != shape or numbers.dtype.kind not in "biuf":
                    wanted = f"numbers of shape {shape}" if shape else "one number"
                    raise TypeError(
                        f"the {routine.name} must be {wanted}, but is {result!r:.60} "
                        f"in rep={replication}"
                    )
        return np.array(results, float).reshape(len(rows), -1)

    def truth(self, name: str, truth: Any, asked: NDArray[Any]) -> None:
        place, rows = self.scenario.record.truths[name], np.flatnonzero(asked)
        if len(rows):
            varies = isinstance(truth, Routine)
            values = self._numbers(truth, rows, place.shape) if varies else truth.reshape(-1)
            self.records[rows, place.columns] = values

    def _estimate(self, name: str, routine: Routine, asked: NDArray[Any]) -> None:
        if not asked.any():
            return
        record, rows = self.scenario.record, np.flatnonzero(asked)
        results = self._run(routine, rows)
        self.records[rows, record.status[name]] = 0
        if Raised in set(map(type, results)):
            raised = np.array([type(result) is Raised for result in results])
            for index in np.flatnonzero(raised):
                self.log.add(
                    name, "error", describe(results[index].error), self.replications[rows[index]]
                )
            self.records[rows[raised], record.status[name]] = LOGGED
            rows, results = rows[~raised], list(compress(results, ~raised))
        record.write(name, results, self.records, rows)

    def loss(self, cell: Cell, asked: NDArray[Any]) -> None:
        loss = self.scenario.loss
        if loss is None or cell.truth is None:
            return
        self.records[asked, cell.loss] = np.nan
        pairs = self.records[:, cell.columns(0)], self.records[:, cell.truth.columns]
        rows = np.flatnonzero(asked & np.isfinite(pairs).all(axis=(0, 2)))
        if len(rows):
            sets = DataSets(LOSS_FORM, [part[rows].reshape(-1, *cell.shape) for part in pairs])
            self.records[rows, cell.loss] = self._numbers(loss, rows, (), sets)[:, 0]
