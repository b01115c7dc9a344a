"""Kept replications, which may be in memory or in a store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(eq=False)
class Box:
    """Some columns. Once a store has written them, it puts in a handle that reads them back."""

    columns: Sequence[Any]


class Stretch(NamedTuple):
    """The records of consecutive replications. A column is an array, or one number for all."""

    first: int
    size: int
    box: Box

    @classmethod
    def of(cls, first: int, size: int, columns: Sequence[Any]) -> "Stretch":
        return cls(first, size, Box(columns))

    @property
    def span(self) -> range:
        return range(self.first, self.first + self.size)

    def raw(self) -> tuple[int, int, list[Any]]:
        return self.first, self.size, list(self.box.columns)


def sliced(columns: Iterable[Any], start: int, stop: int) -> list[Any]:
    return [column if isinstance(column, float) else column[start:stop] for column in columns]


def within(stretches: Iterable[Stretch], span: range) -> list[Stretch]:
    """The parts of the stretches that are in the span, in order."""
    found = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.first):
        part = range(max(stretch.first, span.start), min(stretch.span.stop, span.stop))
        if part == stretch.span:
            found.append(stretch)
        elif part:
            cut = sliced(stretch.box.columns, part.start - stretch.first, part.stop - stretch.first)
            found.append(Stretch.of(part.start, len(part), cut))
    return found


def united(spans: Iterable[range]) -> list[range]:
    """As few ranges as hold the same numbers, in order."""
    found: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if found and span.start <= found[-1].stop:
            found[-1] = range(found[-1].start, max(found[-1].stop, span.stop))
        else:
            found.append(span)
    return found


def gaps(span: range, done: Iterable[range]) -> list[range]:
    """The parts of the span that are not done."""
    found, start = [], span.start
    for part in united(done):
        found.append(range(start, min(part.start, span.stop)))
        start = max(start, part.stop)
    return list(filter(None, [*found, range(start, span.stop)]))


class Joined(Sequence[Any]):
    """The columns of several stretches end to end, which are read when they are first used."""

    def __init__(self, stretches: list[Stretch], width: int) -> None:
        self.stretches, self.width = stretches, width
        self._columns: list[Any] | None = None

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, column: Any) -> Any:
        if self._columns is None:
            parts = [list(stretch.box.columns) for stretch in self.stretches]
            self._columns = [self._join([part[at] for part in parts]) for at in range(self.width)]
        return self._columns[column]

    def _join(self, parts: list[Any]) -> Any:
        if not parts:
            return float("nan")
        constant = all(isinstance(part, float) for part in parts)
        # By their bits, since one NaN stands for a value that a test left out.
        if constant and len(set(np.array(parts).view(np.int64).tolist())) == 1:
            return parts[0]
        sizes = (stretch.size for stretch in self.stretches)
        return np.concatenate(list(map(np.broadcast_to, parts, sizes)))
