"""Traces every way through a function that its budget allows, and joins them into one graph.

Which paths are recorded depends only on the code, the scenario and a fixed range of pilot
replications, so it is the same in every shard and for any number of workers.
"""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np

from estimand import _core
from estimand.trace.dispatch import OUTSIDE
from estimand.trace.graph import Graph, Ref, row_major
from estimand.trace.handlers import accident, origin, watch_exceptions
from estimand.trace.merging import Merger
from estimand.trace.path import (
    CURRENT,
    MOST_OPERATIONS,
    Path,
    Refusal,
    Untraceable,
    describe,
    first_status,
)
from estimand.trace.sandbox import Sandbox

# Paths that are explored before asking which ones replications take. Each later round adds as many.
PATHS_PER_ROUND = 8
MOST_PATHS = 256
# The operations of all the paths together, unless each path is long.
USUAL_OPERATIONS = 40_000
# Pilot replications: as many as fit this much work, within these limits.
PILOT_WORK, PILOT_RANGE = 1 << 24, (64, 2048)
# Past this share of replications, finishing them in Python costs more than the engine saves.
HOPELESS = 0.5
# With this many sides still open, a function that is faring badly is given up.
HOPELESS_SIDES = 64
# What is blamed for a path that was begun before any merging.
_UNMERGED = "unmerged"


class _StartAgain(Exception):
    """There has been a change in which branches are merged."""


@dataclass
class Outputs:
    """What a function gives on one path. Paths can be joined only if their `form`s are equal.

    An output that only other paths have is NaN.
    """

    refs: dict[Hashable, Ref]
    form: Any = None


@dataclass
class Trace:
    outputs: Outputs
    # 0, or a failure's code, or REPLAY; None if it is always 0.
    status: Ref | None
    # Why some replications may need Python.
    causes: list[Refusal]


@dataclass
class Node:
    """A place in the tree of decisions: a guard with two sides, a path's end, or unexplored."""

    script: tuple[bool, ...]
    guard: Ref | None = None
    sides: dict[bool, "Node"] = field(default_factory=dict)
    outputs: Outputs | None = None
    status: Ref | None = None


class Explorer:
    def __init__(
        self, graph: Graph, sandbox: Sandbox, run: Callable[[], Outputs], may_fail: bool
    ) -> None:
        self.graph, self.sandbox, self.run, self.may_fail = graph, sandbox, run, may_fail
        self._start()

    def _start(self) -> None:
        self.root = Node(())
        self.first: Outputs | None = None
        self.causes: list[Refusal] = []
        self.checks: list[Refusal] = []
        self.paths = self.operations = self.longest = 0
        self.branch_place = ""

    def trace(self, can_pilot: bool) -> Trace | Refusal:
        while True:
            try:
                return self._explore(can_pilot)
            except _StartAgain:
                self._start()

    def _explore(self, can_pilot: bool) -> Trace | Refusal:
        pending = deque([self.root])
        while pending and self._has_budget():
            for _ in range(max(PATHS_PER_ROUND, self.paths // 2)):
                if pending and self._has_budget():
                    pending.extend(self._extend(pending.popleft()))
                    if self.sandbox.obstacle or self.sandbox.was_changed():
                        return self.sandbox.obstacle or Refusal(OUTSIDE)
                    if self.first is None and len(pending) > HOPELESS_SIDES:
                        return (self.causes or [self._too_many_paths()])[0]
            if pending and can_pilot and self.first:
                taken, share = self._pilot()
                is_wide = len(taken) > 3 * PATHS_PER_ROUND or len(pending) > HOPELESS_SIDES
                if share > HOPELESS and (is_wide or not self._has_budget()):
                    return self._too_many_paths()
                pending = deque(taken)
        if self.first is None:
            return self.causes[0] if self.causes else Refusal("it raises on every path")
        if self._unexplored(self.root):
            self.causes.append(self._too_many_paths())
        refs, status = self._join(lambda _: _core.REPLAY)
        outputs = Outputs(refs, self.first.form)
        return Trace(outputs, status, list(dict.fromkeys(self.causes + self.checks)))

    def _has_budget(self) -> bool:
        allowed = min(max(USUAL_OPERATIONS, 2 * PATHS_PER_ROUND * self.longest), MOST_OPERATIONS)
        return self.paths < MOST_PATHS and self.operations < allowed

    def _too_many_paths(self) -> Refusal:
        return Refusal("it branches on the data in too many ways", self.branch_place)

    def _extend(self, node: Node) -> list[Node]:
        """Runs one path through `node`, and returns the sides that it did not take."""
        path = Path(self.graph, node.script)
        path.generator = self.sandbox.rng
        path.has_handler = lambda: self.sandbox.has_handler or not self.may_fail
        path.on_crowded = partial(self._start_merging, path)
        path.merger = Merger(path, self.sandbox.unmergeable, self.sandbox.rewritten)
        outputs, code = self._run_path(path)
        self.paths, self.operations = self.paths + 1, self.operations + path.operations
        self.longest = max(self.longest, path.operations)
        self.checks += path.replay_causes
        self.branch_place = path.branch_place or self.branch_place
        others = []
        for guard, answer in path.decisions[len(node.script) :]:
            node.guard = guard
            node.sides = {side: Node((*node.script, side)) for side in (True, False)}
            others.append(node.sides[not answer])
            node = node.sides[answer]
        if outputs is not None and self.first is not None and not _compatible(outputs, self.first):
            self.causes.append(Refusal("its branches return different kinds of result"))
            outputs, code = None, _core.REPLAY
        self.first = self.first or outputs
        node.outputs = outputs
        node.status = path.status if outputs else path.ending_in(self.graph.number(code))
        return others

    def _run_path(self, path: Path) -> tuple[Outputs | None, float]:
        """The outputs, or else the status of the replications that come this way."""
        token, debugger = CURRENT.set(path), sys.gettrace()
        outputs, code = None, _core.REPLAY
        try:
            if self.sandbox.catches:
                watch_exceptions()
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                outputs = self.run()
        except Untraceable:
            pass
        except Exception as error:
            place, deliberate = origin(error)
            if deliberate and self.may_fail and not path.refusal:
                code = self._code_of(path, error)
            else:
                path.void(accident(error, place))
        finally:
            CURRENT.reset(token)
            if sys.gettrace() is not debugger:
                sys.settrace(debugger)
        # A side that is still open was left by an exception.
        if blamed := path.blamed or (path.side and path.side.site):
            if blamed not in self.sandbox.unmergeable:
                self.sandbox.unmergeable.add(blamed)
                raise _StartAgain
            path.void(self._too_many_paths())
        if path.refusal:
            self.causes.append(path.refusal)
            return None, _core.REPLAY
        return outputs, code

    def _start_merging(self, path: Path) -> None:
        if self.sandbox.start_merging():
            path.blamed = _UNMERGED
            path.refuse("it is traced again")

    @staticmethod
    def _code_of(path: Path, error: Exception) -> float:
        try:
            return path.code_of(describe(error))
        except Untraceable:
            return _core.REPLAY

    def _unexplored(self, node: Node) -> list[Node]:
        if node.guard is None:
            return [] if node.outputs or node.status else [node]
        return [found for side in node.sides.values() for found in self._unexplored(side)]

    def _pilot(self) -> tuple[list[Node], float]:
        """The unexplored places that pilot replications reach, and the share that reach one."""
        places = self._unexplored(self.root)
        codes = {id(place): -2.0 - index for index, place in enumerate(places)}
        _, status = self._join(lambda place: codes[id(place)], only_status=True)
        assert status is not None
        plan = self.graph.plan([(0, status)])
        statuses = np.zeros((int(np.clip(PILOT_WORK // plan.work, *PILOT_RANGE)), 1))
        plan.evaluate(0, statuses)
        reached = -2 - statuses[statuses <= -2].astype(int)
        return [places[index] for index in np.unique(reached)], len(reached) / len(statuses)

    def _join(
        self, code: Callable[[Node], float], only_status: bool = False
    ) -> tuple[dict[Hashable, Ref], Ref | None]:
        if self.root.outputs is not None:
            return self.root.outputs.refs, self.root.status
        graph = self.graph
        leaves = [leaf.refs for leaf in _leaves(self.root)]
        shapes = (
            {} if only_status else {key: ref.shape for refs in leaves for key, ref in refs.items()}
        )
        shared = {
            key: leaves[0][key]
            for key in shapes
            if all(key in refs and refs[key] == leaves[0][key] for refs in leaves)
        }
        # Even equal outputs of several paths stay on their sides: they may be costly and rare.
        shared = {
            key: ref
            for key, ref in shared.items()
            if len(leaves) == 1 or graph.nodes[ref.node][0] in ("Const", "Draw")
        }
        varying = {key: shape for key, shape in shapes.items() if key not in shared}
        zero = graph.number(0.0)

        def joined(node: Node) -> tuple[Ref | None, Ref | None]:
            """The node's status and varying outputs in one row, if any path from it succeeds;
            and the status that its dead ends impose."""
            if node.outputs is not None:
                refs = node.outputs.refs
                filled = [
                    refs.get(key) or graph.number(np.nan).broadcast(shape)
                    for key, shape in varying.items()
                ]
                return graph.joined([node.status or zero, *filled]), None
            if node.guard is None:
                return None, node.status or graph.number(code(node))
            (yes, yes_dead), (no, no_dead) = joined(node.sides[True]), joined(node.sides[False])
            if yes and no:
                yes, no = (
                    _with_status(graph, row, dead) for row, dead in [(yes, yes_dead), (no, no_dead)]
                )
                return graph.branch(node.guard, yes, no), None
            return yes or no, graph.map("Select", node.guard, yes_dead or zero, no_dead or zero)

        row, dead = joined(self.root)
        assert row is not None
        start = 1
        for key, shape in varying.items():
            shared[key] = Ref(row.node, start, shape, row_major(shape))
            sources = [refs[key].node for refs in leaves if key in refs]
            if len(sources) == len(leaves) and all(source in graph.bounds for source in sources):
                # Bounds belong to a whole node, and the row holds other things too.
                shared[key] = graph.map("Copy", shared[key])
                graph.inherit_bounds(shared[key].node, sources)
            start += prod(shape)
        return shared, first_status(graph, dead, Ref(row.node, 0, (), ()))


def _with_status(graph: Graph, row: Ref, dead: Ref | None) -> Ref:
    if dead is None:
        return row
    return graph.assemble(
        row.shape, [(0, row), (0, first_status(graph, dead, Ref(row.node, 0, (), ())))]
    )


def _leaves(node: Node) -> list[Outputs]:
    if node.guard is None:
        return [node.outputs] if node.outputs else []
    return [leaf for side in node.sides.values() for leaf in _leaves(side)]


def _compatible(a: Outputs, b: Outputs) -> bool:
    return a.form == b.form and all(
        a.refs[key].shape == b.refs[key].shape for key in a.refs.keys() & b.refs.keys()
    )
