"""Which replications a call asks for, and whether a result has them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from estimand import _core, grid
from estimand.errors import TooLargeError
from estimand.execution import until
from estimand.outcome import Outcome

MOST_REPS = 1 << 53
# Shards with this many blocks each end on whole blocks, which hardly unbalances them.
_BLOCKS_TO_ALIGN = 64
_MOST_NAMED = 5


@dataclass(frozen=True)
class Extent:
    reps: int
    until: dict[str, float] | None = None
    shard: tuple[int, int] | None = None

    @classmethod
    def of(cls, reps: Any, targets: Any, shard: Any) -> "Extent":
        if grid.count_of(reps, "reps") > MOST_REPS:
            raise TooLargeError(f"reps is {reps}, and the limit is 2**53")
        if shard is not None:
            if targets is not None:
                raise ValueError("until cannot go with shard, since no shard sees the others' work")
            if not isinstance(shard, tuple | list) or len(shard) != 2:
                raise TypeError(f"shard must be a pair (i, n), but is {shard!r}")
            shard = (
                grid.count_of(shard[0], "shard's i", least=0),
                grid.count_of(shard[1], "shard's n"),
            )
            if shard[0] >= shard[1]:
                raise ValueError(f"shard is {shard}, but i counts from 0 to n - 1 = {shard[1] - 1}")
        return cls(int(reps), None if targets is None else until.targets_of(targets), shard)

    @property
    def span(self) -> range:
        """The replications of each scenario, unless it stops early."""
        index, shards = self.shard or (0, 1)
        unit = _core.BLOCK if self.reps // shards >= _BLOCKS_TO_ALIGN * _core.BLOCK else 1

        def edge(index: int) -> int:
            return self.reps if index == shards else self.reps * index // shards // unit * unit

        return range(edge(index), edge(index + 1))

    def goal(self, least: int) -> int:
        """Where to pause next, from `least` on."""
        return min(self.reps, until.next_check(least)) if self.until else self.span.stop

    def finished(self, outcomes: Sequence[Outcome], strict: bool = False) -> list[bool]:
        """Whether each scenario may stop, given that it has no gaps."""
        full = [outcome.reps >= len(self.span) for outcome in outcomes]
        if not self.until:
            return full
        met = until.reached(outcomes, self.until, strict)
        return [
            is_full or (is_met and outcome.reps == self.goal(outcome.reps))
            for outcome, is_full, is_met in zip(outcomes, full, met, strict=True)
        ]

    def is_complete(self, outcomes: Sequence[Outcome], scenarios: int) -> bool:
        return not self.span or (len(outcomes) == scenarios and all(self.finished(outcomes)))

    def notes(self, outcomes: Sequence[Outcome]) -> tuple[str, ...]:
        if self.shard:
            return (f"This is shard {self.shard}; es.merge joins the shards into the whole study.",)
        if not self.until or not outcomes:
            return ()
        met = until.reached(outcomes, self.until)
        short = [one.parameters for one, is_met in zip(outcomes, met, strict=True) if not is_met]
        note = (
            f"{sum(met):,} of {len(met):,} scenarios reached the Monte Carlo SEs asked for "
            f"({until.in_words(self.until)}) within {self.reps:,} replications."
        )
        if any(short):
            named = "; ".join(map(grid.in_words, short[:_MOST_NAMED]))
            note += f" Not reached: {named}{'; ...' * (len(short) > _MOST_NAMED)}."
        return (note,)
