"""Gathers a scenario's replications, wherever and in whatever order they were run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.estimate import alpha_of
from estimand.execution.log import Log
from estimand.execution.options import affordable
from estimand.execution.piece import Piece
from estimand.execution.scenario import Scenario
from estimand.grid import Parameters
from estimand.kept import Box, Joined, Stretch, within
from estimand.outcome import ORDER_STATISTICS, Message, Outcome
from estimand.record import Record
from estimand.trace.path import LOGGED

# A function that needs Python more often than this is reported as running in Python.
NATIVE_SHARE = 0.01
# The end of the last block that the medians draw on.
_HEAD_END = -(-_core.HEAD // _core.BLOCK) * _core.BLOCK


@lru_cache(maxsize=16)
def critical_values(level: float) -> _core.Level:
    return _core.Level(alpha_of(level))


@dataclass(eq=False)
class Collector:
    parameters: Parameters
    record: Record
    level: float
    # Replications below this are kept.
    keep: int
    # The text of each failure code after `LOGGED`.
    causes: list[str] = field(default_factory=list)
    # The functions that always run as Python.
    refused: frozenset[str] = frozenset()
    fixed_truths: dict[str, NDArray[Any]] = field(default_factory=dict)
    truth_mcse: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tally = self.record.tally(critical_values(self.level), self.keep)
        self.log = Log()
        self._kept: list[Stretch] = []
        # The errors that earlier pieces gave out, and how many of each row's those are.
        self._errors: list[Box] = []
        self._given = [0] * sum(cell.size for cell in self.record.cells)
        self._order: NDArray[Any] | None = None
        self._order_is_final = False

    @classmethod
    def of(cls, scenario: Scenario, keep: int) -> "Collector":
        return cls(
            scenario.parameters,
            scenario.record,
            scenario.level,
            keep,
            list(scenario.graph.errors) if scenario.graph else [],
            frozenset(scenario.refusals),
            scenario.fixed_truths,
            scenario.truth_mcse,
        )

    @property
    def done(self) -> list[range]:
        return [range(*pair) for pair in self.tally.done()]

    def add(self, piece: Piece) -> None:
        is_first = not self.tally.done()
        piece = self._recoded(piece)
        self.tally.add_trees(piece.trees, [])
        for box in piece.errors:
            errors = list(box.columns)
            self.tally.add_trees([], errors)
            if is_first:
                self._give(box, errors)
        for stretch in piece.waiting:
            self.tally.add_columns(stretch.raw())
        self._kept += piece.kept
        self.log.absorb(piece.log)
        self.refused |= piece.refused
        if piece.order is not None:
            self._order, self._order_is_final = piece.order, True

    def _give(self, box: Box, errors: list[NDArray[Any]]) -> None:
        self._errors.append(box)
        self._given = [count + len(row) for count, row in zip(self._given, errors, strict=True)]

    def _recoded(self, piece: Piece) -> Piece:
        """Another trace of the same functions may have numbered its failures otherwise."""
        self.causes += [cause for cause in piece.causes if cause not in self.causes]
        if self.causes[: len(piece.causes)] == piece.causes:
            return piece
        codes = np.array(
            [*range(LOGGED + 1), *(LOGGED + 1 + self.causes.index(one) for one in piece.causes)]
        )

        def recode_tree(first: int, height: int, sums: Any) -> Any:
            failures = [(who, int(codes[code]), *rest) for who, code, *rest in sums[-1]]
            return first, height, (*sums[:-1], failures)

        def recode_records(first: int, size: int, columns: list[Any]) -> Stretch:
            for status in self.record.status.values():
                columns[status] = codes[np.broadcast_to(columns[status], size).astype(int)] * 1.0
            return Stretch.of(first, size, columns)

        return replace(
            piece,
            trees=[recode_tree(*tree) for tree in piece.trees],
            waiting=[recode_records(*stretch.raw()) for stretch in piece.waiting],
        )

    def _has_whole_head(self) -> bool:
        return any(start == 0 and stop >= _HEAD_END for start, stop in self.tally.done()[:1])

    def piece(self) -> Piece:
        """Everything so far. Later pieces share its boxes, so a store writes each only once."""
        self._take_kept()
        if self._order_is_final:
            self._errors = []
        elif any(map(len, errors := self.tally.errors(self._given))):
            self._give(Box(errors), errors)
        log = Log()
        log.absorb(self.log)
        return Piece(
            self.tally.trees(),
            self._waiting(),
            list(self._kept),
            list(self._errors),
            self._order if self._order_is_final else None,
            log,
            list(self.causes),
            self.refused,
        )

    def _take_kept(self) -> None:
        self._kept += [Stretch.of(*raw) for raw in self.tally.take_kept_blocks()]

    def _waiting(self) -> list[Stretch]:
        return [Stretch.of(*raw) for raw in self.tally.waiting()]

    @staticmethod
    def outcomes(collectors: Sequence["Collector"], workers: int) -> list[Outcome]:
        """What each comes to so far, without its kept replications."""
        unranked = [one for one in collectors if not one._order_is_final]
        orders = _core.order_statistics([one.tally for one in unranked], workers)
        for one, order in zip(unranked, orders, strict=True):
            one._order = order.reshape(-1, ORDER_STATISTICS)
            one._order_is_final = one._has_whole_head()
        return [one._outcome() for one in collectors]

    def _outcome(self) -> Outcome:
        assert self._order is not None
        errors = [None, *self.causes]
        outcome = Outcome.of_sums(self.parameters, self.record, self.tally, errors, self._order)
        outcome.messages += [Message(*key, *entry) for key, entry in self.log.messages.items()]
        outcome.interpreted = self.refused | {
            function
            for function, count in self.log.interpreted.items()
            if count > NATIVE_SHARE * outcome.reps
        }
        outcome.done, outcome.keep = self.done, self.keep
        outcome.fixed_truths, outcome.truth_mcse = self.fixed_truths, self.truth_mcse
        return outcome

    def hand_over_piece(self, outcome: Outcome, scenarios: int, always: bool = False) -> None:
        """Lets the outcome be merged or extended once it is saved, if that takes little memory."""
        has_room = affordable(scenarios, self.record.width) >= _core.BLOCK
        if always or (self._order_is_final and has_room):
            outcome.piece = replace(self.piece(), kept=[])

    def hand_over_kept(self, outcome: Outcome, lazily: bool = False) -> None:
        if not self._kept:
            outcome.kept_runs, outcome.kept_columns = self.tally.take_kept()
            return
        self._take_kept()
        attach_kept(outcome, [*self._kept, *self._waiting()], self.keep, lazily)


def attach_kept(outcome: Outcome, stretches: list[Stretch], keep: int, lazily: bool) -> None:
    stretches = within(stretches, range(keep))
    columns = Joined(stretches, outcome.record.width)
    outcome.keep, outcome.kept_runs = keep, [(stretch.first, stretch.size) for stretch in stretches]
    outcome.kept_columns = columns if lazily else list(columns)
