"""What remains of one scenario once it has run: its sums, kept replications and failures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.execution.piece import Piece
from estimand.grid import Parameters
from estimand.record import Record

# The lengths of a set of moments, and of a row's order statistics, as the engine exports them.
MOMENTS, ORDER_STATISTICS = 9, 6


@dataclass(frozen=True)
class Message:
    function: str
    # "error" or "warning".
    kind: str
    text: str
    count: float
    rep: int


@dataclass
class Outcome:
    parameters: Parameters
    record: Record
    reps: int
    # A row for each component of each cell.
    sums: NDArray[Any]
    order: NDArray[Any]
    # A row of moments for each cell, and for each of the record's pairs.
    losses: NDArray[Any]
    pairs: NDArray[Any]
    failed: dict[str, float]
    messages: list[Message]
    # The kept replications as (first, count), and their columns: arrays, or one number for all.
    kept_runs: list[tuple[int, int]] = field(default_factory=list)
    kept_columns: Sequence[Any] = ()
    # The functions that ran as Python in more than 1% of replications.
    interpreted: frozenset[str] = frozenset()
    # The estimands that are the same in every replication.
    fixed_truths: dict[str, NDArray[Any]] = field(default_factory=dict)
    # The Monte Carlo SEs of those that were themselves simulated.
    truth_mcse: dict[str, NDArray[Any]] = field(default_factory=dict)
    # The replications that were run; empty where they were enumerated or came from a table.
    done: list[range] = field(default_factory=list)
    # Those below this were kept.
    keep: int = 0
    # What a store needs in order to add to them, where that was cheap to hold.
    piece: Piece | None = None

    @classmethod
    def of(
        cls, parameters: Parameters, record: Record, tally: _core.Tally, errors: list[str | None]
    ) -> "Outcome":
        """`errors` explains the failure codes past the engine's own; None where they are logged."""
        order = tally.order_statistics().reshape(-1, ORDER_STATISTICS)
        outcome = cls.of_sums(parameters, record, tally, errors, order)
        outcome.kept_runs, outcome.kept_columns = tally.take_kept()
        return outcome

    @classmethod
    def of_sums(
        cls,
        parameters: Parameters,
        record: Record,
        tally: _core.Tally,
        errors: list[str | None],
        order: NDArray[Any],
    ) -> "Outcome":
        """Without the kept replications, so the tally is left as it was."""
        reps, sums, losses, pairs, failures = tally.sums()
        names, texts = list(record.status), ["", *_core.FAULTS, *errors]
        failed, messages = dict.fromkeys(names, 0.0), []
        for estimator, code, count, rep in failures:
            failed[names[estimator]] += count
            if (text := texts[code]) is not None:
                messages.append(
                    Message(
                        names[estimator], "error", text, count if record.weight else int(count), rep
                    )
                )
        moments = losses.reshape(-1, MOMENTS), pairs.reshape(-1, MOMENTS)
        return cls(
            parameters,
            record,
            reps,
            sums.reshape(len(order), -1),
            order,
            *moments,
            failed,
            messages,
        )

    def grouped_messages(self) -> list[Message]:
        """The engine and Python may both have met the same error."""
        groups: dict[tuple[str, str, str], list[Message]] = {}
        for message in self.messages:
            groups.setdefault((message.function, message.kind, message.text), []).append(message)
        counted = (
            Message(*key, sum(one.count for one in group), min(one.rep for one in group))
            for key, group in groups.items()
        )
        return sorted(
            counted,
            key=lambda message: (message.function, message.kind, -message.count, message.rep),
        )

    @property
    def total(self) -> float:
        """What the counts are out of: the replications, or a probability of 1 where enumerated."""
        return self.reps if self.record.weight is None else 1.0

    @property
    def kept_reps(self) -> NDArray[Any]:
        return np.concatenate(
            [
                np.zeros(0, int),
                *(np.arange(first, first + count) for first, count in self.kept_runs),
            ]
        )

    def kept(self, column: int) -> NDArray[Any]:
        return np.broadcast_to(self.kept_columns[column], sum(count for _, count in self.kept_runs))
