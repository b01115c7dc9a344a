"""Applies a piece of graph, traced on placeholders, to real arguments: once, or to every row."""

from collections.abc import Sequence
from math import prod

from estimand.trace.graph import RANK, Ref, padded
from estimand.trace.iterate import placeholder
from estimand.trace.nodes import arguments, between, size_of, through
from estimand.trace.path import current, refuse


class Batch:
    """A node's new value has the shape (rows, its size), or (1, its size) if no row affects it."""

    def __init__(self, values: dict[int, Ref]) -> None:
        self.graph = current().graph
        self.values = dict(values)
        self.rows = max(ref.shape[0] for ref in values.values())

    def apply(self, outputs: Sequence[Ref]) -> list[Ref]:
        """Each output, with a leading axis of all the rows."""
        graph, roots = self.graph, [ref.node for ref in outputs]
        affected = between(graph, self.values, roots)
        states = [graph.nodes[node][1][0] for node in affected if graph.nodes[node][0] == "Iterate"]
        for state in states:
            # All the rows' states, then a flag for each row that is still going.
            size = size_of(graph, state)
            self.values[state] = Ref(
                placeholder((self.rows * (size + 1),)).node, 0, (self.rows, size), (size, 1)
            )
        for node in between(graph, self.values, roots) if states else affected:
            rows, made = self._node(node)
            self.values[node] = Ref.whole(made, (rows, size_of(graph, node)))
            if node in graph.bounds:
                graph.bounds.setdefault(made, graph.bounds[node])
        return [self._view(ref, self.rows) for ref in outputs]

    def total(self, ref: Ref) -> Ref:
        """The sum over the rows of an output that `apply` has made.

        The parts of a stacked array are summed where they lie, so that it is never built.
        """
        graph, size = self.graph, size_of(self.graph, ref.node)
        op, detail, dims, _ = graph.nodes[ref.node]
        if prod(ref.shape) >= size and (op == "Assemble" or (op, detail) == ("Map", "Copy")):
            parts = [self.total(part) for part in arguments(graph, ref.node)]
            node = graph.add(op, detail, dims, [part.view(part.strides) for part in parts])
            return through(ref, Ref.whole(node, (size,)))
        if prod(ref.shape) >= size and (op, detail) == ("Map", "Multiply"):
            factors = [self._view(part, self.rows) for part in arguments(graph, ref.node)]
            return through(ref, Ref.whole(graph.along("Reduce", "Dot", factors, 0, 1), (size,)))
        return Ref.whole(
            graph.along("Reduce", "Sum", [self._view(ref, self.rows)], 0, 1), ref.shape
        )

    def _view(self, ref: Ref, rows: int) -> Ref:
        value = self.values.get(ref.node, Ref(ref.node, 0, (1, 1), (0, 1)))
        across, step = value.strides[0] if value.shape[0] > 1 else 0, value.strides[1]
        return Ref(
            value.node,
            value.offset + step * ref.offset,
            (rows, *ref.shape),
            (across, *(step * stride for stride in ref.strides)),
        )

    def _node(self, node: int) -> tuple[int, int]:
        graph = self.graph
        op, detail, dims, _ = graph.nodes[node]
        old = arguments(graph, node)
        rows = max(self.values[ref.node].shape[0] for ref in old if ref.node in self.values)
        rows = self.rows if op == "Iterate" else rows
        refs = [self._view(ref, rows) for ref in old]
        if op == "Iterate":
            return rows, self._iterate(self.values[detail[0]], detail[1], *refs)
        if op == "Branch":
            return rows, graph.map("Select", refs[0].broadcast(refs[1].shape), *refs[1:]).node
        if op in ("Map", "Foreign"):
            return rows, graph.map(detail, *refs).node
        if rows == 1:
            return rows, graph.add(op, detail, dims, [ref.view(ref.strides[1:]) for ref in refs])
        if op == "Contract" and dims[0] == 1:
            views = [ref.view((ref.strides[0], *ref.strides[2:])) for ref in refs]
            return rows, graph.add(op, False, (rows, *dims[1:]), views)
        if op == "Assemble" and dims[RANK - 1] == 1:
            places = tuple(
                (padded((rows, *shape), 1), start, padded((prod(dims), *strides), 0))
                for shape, start, strides in detail
            )
            return rows, graph.add(
                op, places, (rows, *dims), [ref.view(ref.strides) for ref in refs]
            )
        if op in ("Contract", "Assemble", "Draw"):
            refuse("a function of one row works on arrays with too many axes")
        return rows, graph.along(op, detail, refs, 2, 3)

    def _iterate(self, state: Ref, limit: int, proceed: Ref, start: Ref, following: Ref) -> int:
        graph, (rows, size) = self.graph, state.shape
        going = Ref(state.node, rows * size, (rows,), (1,))
        wide = going._replace(shape=state.shape, strides=(1, 0))
        moved = graph.map("Select", wide, graph.grouped(following, 1), state)
        still = graph.map(
            "Select", going, graph.flat(proceed), graph.number(0.0).broadcast((rows,))
        )
        any_going = Ref(graph.along("Reduce", "Max", [still], 0, 1), 0, (), ())
        first = graph.joined([start, graph.number(1.0).broadcast((rows,))])
        views = [ref.view(ref.strides) for ref in (any_going, first, graph.joined([moved, still]))]
        return graph.add("Iterate", (state.node, limit), first.shape, views)
