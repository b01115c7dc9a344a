"""Some of a scenario's replications, in the form that travels between processes and to disk."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from estimand.execution.log import Log
from estimand.kept import Box, Stretch


@dataclass
class Piece:
    # The sums of whole blocks, as `Tally.trees` gives them.
    trees: list[Any] = field(default_factory=list)
    # Records that are in no sums yet, because their block is not whole.
    waiting: list[Stretch] = field(default_factory=list)
    # The kept replications of whole blocks.
    kept: list[Stretch] = field(default_factory=list)
    # The errors behind the medians, each box with an array for each row. Once they are all in,
    # their order statistics take their place.
    errors: list[Box] = field(default_factory=list)
    order: NDArray[Any] | None = None
    log: Log = field(default_factory=Log)
    # The text of each failure code after `LOGGED`.
    causes: list[str] = field(default_factory=list)
    # The functions that always ran as Python.
    refused: frozenset[str] = frozenset()
