"""The records of enumerated data sets: the estimates once, the rest for each scenario."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.data import DataSet
from estimand.execution.collector import critical_values
from estimand.execution.compile import compile_scenario
from estimand.execution.log import MOST_MESSAGES, OTHER, Log
from estimand.execution.probe import Probe
from estimand.execution.routine import Routine
from estimand.execution.scenario import LOSS_FORM, MODEL, Scenario
from estimand.record import Record, Shape
from estimand.theory.enumeration import Halt, Halting, NotEnumerableError
from estimand.trace.functions import supplied_data, trace_value
from estimand.trace.graph import Graph
from estimand.trace.path import LOGGED, Refusal

# Python is done with fewer data sets than this before tracing would pay.
_WORTH_TRACING = 500
_BATCH = 4096
# The outcomes on which a traced loss is compared with the plain one.
_CHECKED = 16
# The tally's own failure codes end here.
_FIRST_CODE = len(_core.FAULTS) + 1


class _Forbidden(Halting):
    def _draw(self, *_: Any, **__: Any) -> Any:
        self.halt(None)

    _fresh_bits = _draw


def _without_draws(routine: Routine) -> Routine:
    fresh = Routine(routine.name, routine.function, routine.binding, routine.key)
    fresh.rng = _Forbidden()
    return fresh


@contextmanager
def _refusing_draws(routines: Iterable[Any]) -> Iterator[None]:
    """For routines from `_without_draws`."""
    with suppress(Halt):
        yield
    for routine in routines:
        if routine.rng.halted or routine._hidden.in_use:
            raise NotEnumerableError(f"{routine.name!r} draws random numbers of its own")


@dataclass
class _ErrorLog(Log):
    """Keeps each outcome's error, since they do not count equally."""

    errors: list[tuple[str, str, int]] = field(default_factory=list)

    def add(self, function: str, kind: str, message: str, replication: int, count: int = 1) -> None:
        if kind == "error":
            self.errors.append((function, message, replication))


class Estimates:
    """Remembers the records of the last data sets that it was given."""

    def __init__(self) -> None:
        # What the failure codes past the tally's own mean.
        self.errors: list[str | None] = [None]
        self.interpreted: set[str] = set()
        self._layout: Any = None
        self._places: dict[Any, int] = {}
        self._records = np.zeros((0, 0))

    def of(self, probed: Probe, sets: dict[Any, DataSet]) -> tuple[Scenario, NDArray[Any]]:
        """The scenario with a weighted record, and records from which failed results are erased."""
        plain = probed.scenario.record
        truths = {name: truth.shape for name, truth in plain.truths.items()}
        cells = {
            name: {cell.estimand: cell.shape for cell in own}
            for name, own in plain.cells_of.items()
        }
        record = Record(truths, cells, probed.scenario.loss is not None, weighted=True)
        scenario = replace(probed.scenario, record=record)
        if any(data.form != scenario.form for data in sets.values()):
            raise TypeError("the model must return the same names for every outcome")
        if self._layout != (truths, cells):
            self._layout, self._places = (truths, cells), {}
            self._records = np.zeros((0, record.width))
        places = np.array([self._places.get(key, -1) for key in sets])
        records, known = scenario.blank(len(sets)), places >= 0
        records[known] = self._records[places[known]]
        if missing := [data for data, old in zip(sets.values(), known, strict=True) if not old]:
            probed = replace(probed, scenario=replace(scenario, loss=None))
            records[~known] = self._run(probed, missing)
        self._places, self._records = dict(zip(sets, range(len(sets)), strict=True)), records
        return scenario, records

    def _run(self, probed: Probe, sets: list[DataSet]) -> NDArray[Any]:
        scenario = probed.scenario
        if len(sets) >= _WORTH_TRACING:
            compile_scenario(probed, barred={MODEL: Refusal("its outcomes are enumerated")})
            if scenario.graph and any(node[0] == "Draw" for node in scenario.graph.nodes):
                scenario.graph = None
        scenario.estimators = {
            name: _without_draws(routine) for name, routine in scenario.estimators.items()
        }
        records = scenario.blank(len(sets))
        for start in range(0, len(sets), _BATCH):
            part, batch, log = (
                records[start : start + _BATCH],
                sets[start : start + _BATCH],
                _ErrorLog(),
            )
            with _refusing_draws(scenario.estimators.values()):
                scenario.run_engine(range(len(part)), part, log, batch)
                scenario.finish(range(len(part)), part, log, batch)
            self.interpreted |= {
                name for name, count in log.interpreted.items() if count > len(part) / 100
            }
            self._recode(scenario, part, log)
            part[:, scenario.record.weight] = 1.0
            tally = scenario.record.tally(critical_values(scenario.level), len(part))
            tally.add(0, part.reshape(-1))
            for column, values in enumerate(tally.take_kept()[1]):
                part[:, column] = values
        return records

    def _recode(self, scenario: Scenario, records: NDArray[Any], log: _ErrorLog) -> None:
        """Gives the engine's errors and Python's the codes of one list."""
        for column in scenario.record.status.values():
            codes = records[:, column].copy()
            for code in np.unique(codes[codes > LOGGED]):
                assert scenario.graph is not None
                text = scenario.graph.errors[int(code - LOGGED) - 1]
                records[codes == code, column] = self._code(text)
        for name, text, row in log.errors:
            records[row, scenario.record.status[name]] = self._code(text)

    def _code(self, text: str) -> int:
        if text not in self.errors and len(self.errors) > MOST_MESSAGES:
            text = OTHER
        if text not in self.errors:
            self.errors.append(text)
        return _FIRST_CODE + self.errors.index(text)


class Scorer:
    """The loss is traced once for each shape, with the estimate and the truth as its inputs."""

    def __init__(self) -> None:
        self._plans: dict[Shape, _core.Plan | None] = {}

    def score(self, scenario: Scenario, records: NDArray[Any], sets: list[DataSet]) -> None:
        fixed = scenario.fixed_truths
        for name, truth in fixed.items():
            records[:, scenario.record.truths[name].columns] = truth.reshape(-1)
        if len(fixed) < len(scenario.truths):
            self._by_python(replace(scenario, loss=None), records, sets)
        if scenario.loss is None:
            return
        fresh = {cell.shape for cell in scenario.record.cells} - self._plans.keys()
        self._plans |= {shape: _traced(scenario.loss, shape) for shape in fresh}
        if self._natively(scenario, records) and fresh:
            rows = np.linspace(0, len(records) - 1, _CHECKED).astype(int)
            plain = records[rows]
            self._by_python(scenario, plain, [sets[row] for row in rows])
            if not np.allclose(plain, records[rows], rtol=1e-9, atol=1e-14, equal_nan=True):
                self._plans |= dict.fromkeys(fresh)
        if None in self._plans.values():
            self._by_python(scenario, records, sets)

    @staticmethod
    def _by_python(scenario: Scenario, records: NDArray[Any], sets: list[DataSet]) -> None:
        routines = {
            name: _without_draws(truth)
            for name, truth in scenario.truths.items()
            if isinstance(truth, Routine)
        }
        loss = scenario.loss and _without_draws(scenario.loss)
        scenario = replace(scenario, truths=scenario.truths | routines, loss=loss)
        with _refusing_draws([*routines.values(), *filter(None, [loss])]):
            scenario.score(range(len(records)), records, sets)

    def _natively(self, scenario: Scenario, records: NDArray[Any]) -> bool:
        """A loss that needs Python for any outcome loses its plan."""
        for cell in scenario.record.cells:
            if (plan := self._plans[cell.shape]) is None or cell.truth is None:
                return False
            inputs = np.hstack([records[:, cell.columns(0)], records[:, cell.truth.columns]])
            usable, results = np.isfinite(inputs).all(axis=1), np.empty((len(records), 2))
            plan.evaluate(0, results, np.ascontiguousarray(inputs))
            if results[usable, 0].any():
                self._plans[cell.shape] = None
                return False
            records[:, cell.loss] = np.where(usable, results[:, 1], np.nan)
        return True


def _traced(loss: Routine, shape: Shape) -> _core.Plan | None:
    graph = Graph()
    pair = supplied_data(graph, DataSet(LOSS_FORM, [np.zeros(shape)[()]] * 2), {})
    trace = trace_value(graph, loss.key, loss.function, loss.binding, pair, (), False)
    if isinstance(trace, Refusal) or any(node[0] == "Draw" for node in graph.nodes):
        return None
    return graph.plan([(0, trace.status or graph.number(0.0)), (1, trace.outputs.refs[0])])
