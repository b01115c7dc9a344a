"""Reads nodes back out of a graph, for the passes that make new nodes from old."""

from collections.abc import Iterable
from math import prod

from estimand.trace.graph import Graph, Ref, Shape


def result_shape(graph: Graph, node: int) -> Shape:
    op, detail, dims, _ = graph.nodes[node]
    a, n, b, _ = dims
    if op == "Scatter":
        return a, detail[0], b
    shapes = {
        "Reduce": (a, 1, b),
        "Contract": (a, n, b),
        "Solve": (a, n * b + n + 1),
        "Eigenvalues": (a, n),
    }
    return shapes.get(op, dims)


def size_of(graph: Graph, node: int) -> int:
    return prod(result_shape(graph, node))


def arguments(graph: Graph, node: int) -> list[Ref]:
    """Each with the four dims through which the node reads it."""
    op, detail, dims, views = graph.nodes[node]
    a, n, b, _ = dims
    shapes = [piece[0] for piece in detail] if op == "Assemble" else [dims] * len(views)
    if op in ("Gather", "Scatter", "Solve"):
        shapes[0] = (
            (a, n, n, 1) if op == "Solve" else (a, detail if op == "Gather" else detail[0], b, 1)
        )
    elif op in ("Branch", "Iterate"):
        shapes[0] = (1, 1, 1, 1)
    return [
        Ref(source, offset, shape, strides)
        for (source, offset, strides), shape in zip(views, shapes, strict=True)
    ]


def needed(graph: Graph, roots: Iterable[int], earliest: int = 0) -> list[int]:
    """The roots and what they read, in order, back as far as the node `earliest`."""
    found: set[int] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) >= earliest and node not in found:
            found.add(node)
            pending += (view[0] for view in graph.nodes[node][3])
    return sorted(found)


def between(graph: Graph, sources: Iterable[int], roots: Iterable[int]) -> list[int]:
    """The nodes that the roots need and that depend on a source, in order, less the sources."""
    affected, found = set(sources), []
    for node in needed(graph, roots, min(affected)):
        if node not in affected and any(view[0] in affected for view in graph.nodes[node][3]):
            affected.add(node)
            found.append(node)
    return found


def through(view: Ref, flat: Ref) -> Ref:
    """The same view of another array, which is laid out like the view's own node."""
    (step,) = flat.strides
    return Ref(
        flat.node,
        flat.offset + step * view.offset,
        view.shape,
        tuple(step * stride for stride in view.strides),
    )
