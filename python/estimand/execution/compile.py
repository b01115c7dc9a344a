"""Gives a scenario its graph: traces each function, and distrusts the result until checked."""

from typing import Any

import numpy as np

from estimand import _core
from estimand.errors import TooLargeError
from estimand.execution import transfer
from estimand.execution.log import Log
from estimand.execution.probe import Probe
from estimand.execution.routine import Raised, Routine, exclusive
from estimand.execution.scenario import LARGEST_TRANSFER, LOSS, LOSS_FORM, MODEL, Scenario
from estimand.record import Cell
from estimand.trace.explore import Trace
from estimand.trace.functions import (
    Item,
    TracedData,
    supplied_data,
    trace_estimator,
    trace_model,
    trace_value,
)
from estimand.trace.graph import Graph, Ref
from estimand.trace.path import Refusal, first_status
from estimand.trace.values import ARRAY, FLOAT, SCALAR

# Rounding differs between the engines, and an ill-conditioned step magnifies it.
TOLERANCE = 1e-6
_DISAGREES = Refusal("its traced form did not agree with Python on the first replications")


def compile_scenario(
    probe: Probe, check: bool = True, barred: dict[str, Refusal] | None = None
) -> None:
    """The `barred` functions run as Python, for the reasons given."""
    scenario, barred = probe.scenario, dict(barred or {})
    while True:
        try:
            with exclusive():
                _Compiler(probe, barred).compile()
            wrong = _disagreeing(probe) if check else []
            scenario.plan  # noqa: B018  (it may be too large)
        except TooLargeError as error:
            scenario.graph = None
            scenario.refusals = dict.fromkeys([MODEL, *scenario.estimators], Refusal(str(error)))
            return
        if not wrong:
            return
        barred |= dict.fromkeys(wrong, _DISAGREES)


class _Compiler:
    def __init__(self, probe: Probe, barred: dict[str, Refusal]) -> None:
        self.probe, self.scenario = probe, probe.scenario
        self.graph = self.scenario.graph = Graph()
        self.refusals = self.scenario.refusals = dict(barred)
        self.outputs: list[tuple[int, Ref]] = []
        self.scenario.outputs, self.scenario.data_outputs = self.outputs, []
        self.truths: dict[str, Ref] = {}
        for cached in ("plan", "data_plan"):
            vars(self.scenario).pop(cached, None)

    def _accept(self, name: str, trace: Trace | Refusal) -> Trace | None:
        if isinstance(trace, Refusal):
            self.refusals[name] = trace
            return None
        self.scenario.causes[name] = trace.causes
        return trace

    def compile(self) -> None:
        scenario, graph = self.scenario, self.graph
        data, model_status = self._model()
        scenario.data, status = data, model_status
        for name, truth in scenario.truths.items():
            own = self._truth(name, truth, data)
            status = first_status(graph, status, own) if own else status
        self.outputs.append((0, status or graph.number(0.0)))
        if scenario.loss is not None and len(self.truths) < len(scenario.truths):
            self.refusals.setdefault(LOSS, Refusal("an estimand runs as Python"))
        for routine in scenario.estimators.values():
            if routine.name not in self.refusals:
                self._estimator(routine, data)
        filtered_frame = data.form.container == "frame" and any(item.mask for item in data.items)
        if (
            MODEL not in self.refusals
            and transfer.size_of(data) <= LARGEST_TRANSFER
            and not filtered_frame
        ):
            scenario.data_outputs = transfer.data_outputs(graph, data, model_status)
        graph.finish()

    @property
    def _can_pilot(self) -> bool:
        return MODEL not in self.refusals

    def _model(self) -> tuple[TracedData, Ref | None]:
        model, sets = self.scenario.model, self.probe.sets
        traced = self.refusals.get(MODEL) or trace_model(
            self.graph, model.key, model.function, model.binding
        )
        if not isinstance(traced, Refusal) and traced[1].form == self.scenario.form:
            self._accept(MODEL, traced[0])
            return traced[1], traced[0].status
        self.refusals[MODEL] = traced if isinstance(traced, Refusal) else _DISAGREES
        data = supplied_data(self.graph, sets[0], self.scenario.parameters)
        if not transfer.pack(data, sets)[1].all():
            cause = Refusal("the model runs as Python, and its data change in size or type")
            data = TracedData(data.form, (Item(known=cause),) * len(data.items))
        return data, None

    def _truth(self, name: str, truth: Any, data: TracedData) -> Ref | None:
        """Returns its status."""
        place, status = self.scenario.record.truths[name], None
        if isinstance(truth, Routine):
            traced = self.refusals.get(truth.name) or trace_value(
                self.graph,
                truth.key,
                truth.function,
                truth.binding,
                data,
                place.shape,
                self._can_pilot,
            )
            if (trace := self._accept(truth.name, traced)) is None:
                return None
            self.truths[name], status = trace.outputs.refs[0], trace.status
        else:
            self.truths[name] = self.graph.constant(truth.reshape(-1))
        self.outputs.append((place.column, self.truths[name]))
        return status

    def _estimator(self, routine: Routine, data: TracedData) -> None:
        record, graph = self.scenario.record, self.graph
        cells = record.cells_of[routine.name]
        traced = trace_estimator(
            graph, routine.key, routine.function, routine.binding, data, cells, self._can_pilot
        )
        if (trace := self._accept(routine.name, traced)) is None:
            return
        refs: Any = trace.outputs.refs
        self.outputs += [(column, ref) for (column, _), ref in refs.items()]
        status = trace.status
        for cell in cells:
            if own := self._loss(cell, refs[cell.first, 0]):
                status = first_status(graph, status, own)
        self.outputs.append((record.status[routine.name], status or graph.number(0.0)))

    def _loss(self, cell: Cell, value: Ref) -> Ref | None:
        """Returns its status."""
        loss = self.scenario.loss
        if loss is None or cell.loss is None or LOSS in self.refusals:
            return None

        def item(flat: Ref) -> Item:
            ref = self.graph.copy(flat)
            return Item(
                FLOAT,
                ARRAY if cell.shape else SCALAR,
                Ref.whole(ref.node, cell.shape)._replace(offset=ref.offset),
            )

        pair = TracedData(LOSS_FORM, (item(value), item(self.truths[cell.estimand])))
        trace = self._accept(
            LOSS,
            trace_value(
                self.graph, loss.key, loss.function, loss.binding, pair, (), self._can_pilot
            ),
        )
        if trace is None:
            return None
        self.outputs.append((cell.loss, trace.outputs.refs[0]))
        return trace.status


def _close(a: Any, b: Any, scale: float, nans_alike: bool = True) -> bool:
    with np.errstate(invalid="ignore"):
        near = np.abs(a - b) <= TOLERANCE * np.abs(b) + 1e-9 * scale
    same = (a == b) | ((a != a) & (b != b)) if nans_alike else a.view(int) == b.view(int)
    return bool((near | same).all())


def _disagreeing(probe: Probe) -> list[str]:
    """The functions whose native results differ from Python's on the probed replications."""
    scenario, sets = probe.scenario, probe.sets
    record, replications = scenario.record, range(len(sets))
    native, python = scenario.blank(len(sets)), scenario.blank(len(sets))
    scenario.run_engine(replications, native, Log(), sets)
    for name, returned in probe.returned.items():
        rows = [row for row, result in enumerate(returned) if not isinstance(result, Raised)]
        record.write(name, [returned[row] for row in rows], python, rows)
        python[:, record.status[name]] = [isinstance(result, Raised) for result in returned]
    scenario.score(replications, python, sets)
    python[:, 0] = 0
    if not scenario.refusals and _close(native, python, 0.0, nans_alike=False):
        return []
    ran, scale, wrong = native[:, 0] == 0, _scale(sets[0]), []
    for name, truth in scenario.truths.items():
        columns = record.truths[name].columns
        if (
            isinstance(truth, Routine)
            and truth.name not in scenario.refusals
            and not _close(native[ran, columns], python[ran, columns], scale)
        ):
            wrong.append(truth.name)
    for name, cells in record.cells_of.items():
        status = record.status[name]
        rows = ran & (native[:, status] != _core.REPLAY)
        failed = [_failed(records, status, cells) for records in (native, python)]
        both = rows & ~failed[0]
        if (failed[0] != failed[1])[rows].any() or not all(
            _close(native[both, cell.all_columns], python[both, cell.all_columns], scale)
            for cell in cells
        ):
            wrong.append(name)
        elif (
            (losses := [cell.loss for cell in cells if cell.loss])
            and LOSS not in scenario.refusals
            and not _close(native[both][:, losses], python[both][:, losses], scale)
        ):
            wrong.append(LOSS)
    if (
        MODEL not in scenario.refusals
        and (wrong or scenario.refusals)
        and not _model_agrees(scenario, probe, scale)
    ):
        return [MODEL]
    return wrong


def _failed(records: Any, status: int, cells: list[Cell]) -> Any:
    values = np.hstack([records[:, cell.columns(0)] for cell in cells])
    omitted = values.view(np.int64) == np.float64(_core.OMITTED).view(np.int64)
    return (records[:, status] != 0) | ~(np.isfinite(values) | omitted).all(axis=1)


def _scale(data: Any) -> float:
    """The size of the data, below whose rounding two results count as equal."""
    samples = (
        np.abs(np.asarray(value).flat[:100])
        for value in data.values
        if isinstance(value, float) or getattr(value, "dtype", None) == np.float64
    )
    return max(
        [1e-3, *(np.max(sample, where=np.isfinite(sample), initial=0) for sample in samples)]
    )


def _model_agrees(scenario: Scenario, probe: Probe, scale: float) -> bool:
    if not scenario.data_outputs or scenario.data is None:
        return True
    drawn = transfer.unpack(scenario.data, scenario.data_plan, 0, len(probe.sets))
    pairs = (
        pair
        for ours, theirs in zip(drawn, probe.sets, strict=True)
        if ours is not None
        for pair in zip(ours.values, theirs.values, strict=True)
    )
    return all(
        np.shape(a) == np.shape(b)
        and (_close(a, b, scale) if np.asarray(b).dtype.kind == "f" else np.array_equal(a, b))
        for a, b in pairs
    )
