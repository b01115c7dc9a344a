"""One run of a function under the tracer: the branches it took, and the checks it must pass."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from estimand import _core
from estimand.source import is_user_file
from estimand.trace.graph import Graph, Ref

# A status: Python ran the function and logged its exception. The graph's own errors come after.
LOGGED = len(_core.FAULTS) + 1

# An endless loop is cut off here. At about 10 µs each, tracing more would rarely pay.
MOST_OPERATIONS = 200_000
# The engine runs nested branches by recursion.
MOST_DECISIONS = 200
# A path that meets this many new branches is one of too many to explore.
CROWDED = 5


@dataclass(frozen=True)
class Refusal:
    """Why something runs as Python."""

    cause: str
    place: str = ""

    def __str__(self) -> str:
        return f"{self.cause} ({self.place})" if self.place else self.cause


class Untraceable(BaseException):
    """Abandons a path. It is not an `Exception`, so that users' handlers let it through."""


class Side(NamedTuple):
    """One side of an `if` whose sides are both run, to be merged afterwards."""

    site: Any
    # True in the replications that really come this way.
    active: Ref
    # Whether it stands for many runs of the same code, which must then change nothing.
    is_repeated: bool = False


def user_place() -> str:
    """The line of the user's code that is being traced."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_code.co_name != "_run_path":
        if is_user_file(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        frame = frame.f_back
    return ""


class Path:
    def __init__(self, graph: Graph, script: Sequence[bool] = ()) -> None:
        self.graph = graph
        # The first decisions are dictated, so that the path reaches ground not yet explored.
        self.script = script
        self.decisions: list[tuple[Ref, bool]] = []
        # 0 for replications that pass every check; else the code of the first that failed.
        self.status: Ref | None = None
        self.flags: list[tuple[Ref, str, Callable[[], object] | None]] = []
        self.replay_causes: list[Refusal] = []
        self.refusal: Refusal | None = None
        self.has_handler: Callable[[], bool] = lambda: False
        # How many calls it has made, how often it has written to an array, and asked of the data.
        self.operations = self.writes = self.questions = 0
        # Float arrays from this node on may hold integers in some replications.
        self.doubtful_from = sys.maxsize
        # The function's own generator, and how many draws it has made.
        self.generator: Any = None
        self.draws = 0
        # The number of the last placeholder that it made.
        self.placeholders = 0
        self.branch_place = ""
        self.on_crowded: Callable[[], None] = lambda: None
        # The innermost side being run, and the `if` whose merging made the path fail.
        self.side: Side | None = None
        self.blamed: Any = None
        self.merger: Any = None
        self._settled: dict[Ref, bool] = {}
        self._last_answer: dict[Any, bool] = {}

    def refuse(self, cause: str, place: str = "") -> NoReturn:
        # Remembered, since a bare `except:` would swallow the exception.
        self.void(Refusal(cause, place or user_place()))
        raise Untraceable

    def void(self, refusal: Refusal) -> None:
        if self.refusal is None:
            self.refusal = refusal
            self.blamed = self.blamed or (self.side and self.side.site)

    def count_operation(self) -> None:
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            self.refuse(f"it takes over {MOST_OPERATIONS:,} array operations")

    def known(self, flag: Ref) -> bool | None:
        """Its truth, if that is the same in all the replications that come this way."""
        low, high = self.graph.bounds.get(flag.node, (0, 1))
        return bool(low) if low == high else self._settled.get(flag)

    def decide(self, guard: Ref) -> bool:
        """Takes one side of a branch on data. The other is left for a later path."""
        self.questions += 1
        if (known := self.known(guard)) is not None:
            return known
        if self.side:
            self.refuse("it branches within a merged branch")
        if len(self.decisions) == len(self.script) + CROWDED - 1:
            self.on_crowded()
        if len(self.decisions) >= MOST_DECISIONS:
            self.refuse(f"it branches on the data over {MOST_DECISIONS} times")
        frame: Any = sys._getframe(1)
        while frame.f_back and not is_user_file(frame.f_code.co_filename):
            frame = frame.f_back
        site, depth = (frame.f_code, frame.f_lasti), len(self.decisions)
        self.branch_place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
        # Changing the answer at a place already seen is what leaves a loop.
        free = not self._last_answer.get(site, False)
        answer = self.script[depth] if depth < len(self.script) else free
        self._last_answer[site] = self._settled[guard] = answer
        self.decisions.append((guard, answer))
        return answer

    def code_of(self, message: str) -> float:
        errors = self.graph.errors
        if message not in errors:
            errors.append(message)
        return float(LOGGED + 1 + errors.index(message))

    def _code_provoked(self, provoke: Callable[[], object]) -> float:
        known = self.graph.calls
        if provoke not in known:
            known[provoke] = _core.REPLAY
            try:
                provoke()
            except Exception as error:
                known[provoke] = self.code_of(describe(error))
        return known[provoke]

    def flag(self, bad: Ref, cause: str, provoke: Callable[[], object] | None = None) -> None:
        """Sends the replications where `bad` is true to Python.

        Where `provoke` raises what NumPy would, and nothing could catch it, they just fail.
        """
        self.flags.append((bad, cause, provoke))
        if self.known(bad) is False:
            return
        if self.side:
            bad = self.graph.map("Select", self.side.active, bad, self.graph.number(0.0))
        self._settled[bad] = False
        code = _core.REPLAY
        if provoke is not None and not self.has_handler():
            code = self._code_provoked(provoke)
        if code == _core.REPLAY and len(self.replay_causes) < 3:
            self.replay_causes.append(Refusal(cause, user_place()))
        graph = self.graph
        self.status = self.ending_in(
            graph.map("Select", bad, graph.number(code), graph.number(0.0))
        )

    def ending_in(self, status: Ref) -> Ref:
        return first_status(self.graph, self.status, status)


def first_status(graph: Graph, earlier: Ref | None, later: Ref) -> Ref:
    return later if earlier is None else graph.map("Select", earlier, earlier, later)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


CURRENT: ContextVar[Path] = ContextVar("path")
current = CURRENT.get


def refuse(cause: str) -> NoReturn:
    current().refuse(cause)
