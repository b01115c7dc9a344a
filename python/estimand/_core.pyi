from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

BLOCK: int
HEAD: int
FAULTS: list[str]
OMITTED: float
REPLAY: float
STREAM_VERSION: int

class TooLargeError(MemoryError): ...

def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def usable_cores() -> int: ...

_View = tuple[int, int, tuple[int, ...]]

class Plan:
    """Nodes are (operation, detail, dims, views); outputs are (column, length, view)."""

    def __init__(
        self,
        nodes: Sequence[tuple[str, Any, tuple[int, ...], tuple[_View, ...]]],
        outputs: Sequence[tuple[int, int, _View]],
    ) -> None: ...
    @property
    def work(self) -> int: ...
    @property
    def bytes(self) -> int: ...
    def evaluate(
        self, first: int, records: NDArray[Any], inputs: NDArray[Any] | None = None
    ) -> None: ...

class Streams:
    ordinal: int
    def __init__(self, key: tuple[int, ...]) -> None: ...
    @property
    def replication(self) -> int: ...
    def start(self, replication: int) -> None: ...
    def number(self, law: str, parameters: tuple[Any, ...]) -> float: ...
    def fill(self, law: str, parameters: tuple[Any, ...], out: NDArray[Any]) -> None: ...

def check_parameters(law: str, parameters: tuple[Any, ...]) -> None: ...
def shuffled(picks: NDArray[Any]) -> NDArray[Any]: ...

class Level:
    def __init__(self, alpha: float) -> None: ...

_Sums = tuple[int, NDArray[Any], NDArray[Any], NDArray[Any], list[tuple[int, int, float, int]]]

class Tally:
    """An estimator is (status column, cells); a cell is (first column, size, truth, loss)."""

    def __init__(
        self,
        width: int,
        estimators: Sequence[tuple[int, Sequence[tuple[int, int, int | None, int | None]]]],
        pairs: Sequence[tuple[int, int]],
        weight: int | None,
        level: Level,
        keep: int,
    ) -> None: ...
    def add(self, first: int, records: NDArray[Any]) -> None: ...
    def sums(self) -> _Sums: ...
    def order_statistics(self) -> NDArray[Any]: ...
    def take_kept(self) -> tuple[list[tuple[int, int]], list[float | NDArray[Any]]]: ...

def run(
    jobs: Sequence[tuple[Plan, Tally, int, int]],
    workers: int,
    progress: Callable[[int], object],
    replay: Callable[[int, list[int], NDArray[Any]], object],
) -> None: ...
