"""Reads a likelihood off a model's draws.

Each returned value is followed back to a draw through steps that can be undone, given the
parameters and the values before it. That gives the draw's value, and so its density. Anything
else is refused, so that no likelihood is silently wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.estimators.arrays import numbers
from estimand.models.densities import DENSITIES, WHOLE_PARAMETERS, Count, Density, Terms
from estimand.models.recording import Draw, Recording
from estimand.trace.derivatives import as_array
from estimand.trace.dispatch import is_symbolic
from estimand.trace.graph import Ref, positions
from estimand.trace.nodes import arguments, between, needed, size_of
from estimand.trace.path import current, refuse
from estimand.trace.values import FLOAT, Array, array

Places = NDArray[Any]


def _log_size(value: Any) -> Any:
    """ln |value|, with no corner for the solver to worry about."""
    return 0.5 * np.log(value * value)


# For a function and which of its arguments is unknown: from the result and the other argument,
# that unknown and the logarithm of its derivative.
_INVERSES: dict[tuple[str, int], Callable[..., tuple[Any, Any]]] = {
    **{("Add", slot): lambda r, other: (r - other, 0.0) for slot in (0, 1)},
    **{
        ("Multiply", slot): lambda r, other: (r * (1 / other), -_log_size(other)) for slot in (0, 1)
    },
    ("Subtract", 0): lambda r, other: (r + other, 0.0),
    ("Subtract", 1): lambda r, other: (other - r, 0.0),
    ("Divide", 0): lambda r, other: (r * other, _log_size(other)),
    ("Divide", 1): lambda r, other: (other / r, _log_size(other) - 2 * _log_size(r)),
    ("Copy", 0): lambda r: (r, 0.0),
    ("Negative", 0): lambda r: (-r, 0.0),
    ("Exp", 0): lambda r: (np.log(r), -np.log(r)),
    ("Log", 0): lambda r: (np.exp(r), r),
}


@dataclass
class Factor:
    """The densities of some draws of one law."""

    shape: tuple[int, ...]
    terms: Terms

    def _products(self, summed: bool) -> Iterator[Any]:
        for coefficient, statistic in self.terms:
            values = statistic.values if isinstance(statistic, Count) else statistic
            is_constant = summed and not np.ndim(coefficient)
            values = _total(values, self.shape) if is_constant else values
            product = coefficient * values
            product = (
                np.where(values == 0, 0.0, product) if isinstance(statistic, Count) else product
            )
            yield _total(product, self.shape) if summed and not is_constant else product

    def total(self) -> Any:
        return sum(self._products(summed=True), 0.0)

    def by_row(self) -> Any:
        each = np.broadcast_to(sum(self._products(summed=False), 0.0), self.shape)
        return np.sum(each.reshape(self.shape[0] if self.shape else 1, -1), axis=1)


def _total(values: Any, shape: tuple[int, ...]) -> Any:
    return (
        np.sum(values) * (prod(shape) / np.size(values))
        if np.size(values) < prod(shape)
        else np.sum(values)
    )


@dataclass
class Reading:
    factors: list[Factor] = field(default_factory=list)
    # Each must be at least 0. The first kind depends on the data alone.
    fixed_slacks: list[Any] = field(default_factory=list)
    moving_slacks: list[Any] = field(default_factory=list)
    # A starting value for some elements of theta.
    starts: dict[int, Any] = field(default_factory=dict)


class Reader:
    def __init__(self, recording: Recording, data: dict[Any, Any], theta: Ref) -> None:
        self.graph, self.draws, self.theta = current().graph, dict(recording.draws), theta
        roots = [ref.node for ref in recording.observed.values()]
        roots += [ref.node for draw in self.draws.values() for ref in draw.parameters or () if ref]
        self.random = (
            {*self.draws, *between(self.graph, self.draws, roots)} if self.draws else set()
        )
        # For each node: where the value of each element is, or −1.
        self.known: dict[int, Places] = {}
        # The elements that some returned value has been traced to.
        self.claimed: dict[int, Places] = {}
        self.rebuilt: dict[int, int] = {}
        self.jacobians: dict[int, list[tuple[Places, Any]]] = defaultdict(list)
        self.thresholds: list[tuple[Any, Any]] = []
        leaves = [
            leaf
            for index, ref in recording.observed.items()
            for leaf in self._leaves(
                ref.node, positions(ref).ravel(), array(data[index]).reshape(-1)
            )
        ]
        for node, places, values in sorted(leaves, key=lambda leaf: leaf[0]):
            self._observe(node, places, values)

    def _moves(self, value: Any) -> bool:
        """Whether it depends on the parameters."""
        node = value.ref.node if is_symbolic(value) else None
        return node is not None and (
            node == self.theta.node or bool(between(self.graph, [self.theta.node], [node]))
        )

    def _sources(self, node: int) -> tuple[Places, Places] | None:
        """For a node that only moves elements about, where each came from."""
        op, detail, *_ = self.graph.nodes[node]
        refs = arguments(self.graph, node)
        if op == "Map" and detail == "Copy":
            return np.full(size_of(self.graph, node), refs[0].node), positions(refs[0]).ravel()
        if op != "Assemble":
            return None
        owner, place = np.zeros((2, size_of(self.graph, node)), int)
        for ref, (shape, start, strides) in zip(refs, detail, strict=True):
            target = positions(Ref(node, start, shape, strides))
            owner[target], place[target] = ref.node, positions(ref)
        return owner, place

    def _leaves(self, node: int, places: Places, values: Any) -> Iterator[tuple[int, Places, Any]]:
        if (sources := self._sources(node)) is None:
            distinct, first = np.unique(places, return_index=True)
            yield node, distinct, values[first]
            return
        owner, place = sources[0][places], sources[1][places]
        order = np.argsort(owner, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(owner[order])) + 1):
            yield from self._leaves(int(owner[group[0]]), place[group], values[group])

    def _at(self, node: int, places: Places) -> Ref | None:
        """Elements of a node in terms of the data and parameters, if they are determined yet."""
        graph = self.graph
        if node not in self.random:
            return graph.take(node, places)
        if node in self.known and (owner := self.known[node][0][places]).min() >= 0:
            return graph.pick(owner, self.known[node][1][places])
        if node in self.draws:
            return None
        op, detail, dims, _ = graph.nodes[node]
        refs = arguments(graph, node)
        if op in ("Map", "Foreign") and node not in self.rebuilt:
            parts = [self._at(ref.node, positions(ref).ravel()[places]) for ref in refs]
            return graph.map(detail, *parts) if all(parts) else None  # type: ignore[arg-type]
        if (sources := self._sources(node)) is not None:
            owner, place = sources[0][places], sources[1][places]
            for source in np.unique(owner).tolist():
                chosen = sources[0][places] == source
                if (part := self._at(source, place[chosen])) is None:
                    return None
                owner[chosen], place[chosen] = part.node, positions(part)
            return graph.pick(owner, place)
        if node not in self.rebuilt:
            parts = [self._view(ref) for ref in refs]
            if not all(parts):
                return None
            self.rebuilt[node] = graph.add(
                op, detail, dims, [part.view(part.strides) for part in parts if part]
            )
        return graph.take(self.rebuilt[node], places)

    def _view(self, ref: Ref) -> Ref | None:
        if ref.node not in self.random:
            return ref
        # Broadcast axes are looked up once.
        core = ref._replace(
            shape=tuple(dim if step else 1 for dim, step in zip(*ref[2:], strict=True))
        )
        found = self._at(ref.node, np.atleast_1d(positions(core)))
        if found is None:
            return None
        strides = (new if old else 0 for new, old in zip(found.strides, ref.strides, strict=False))
        return found._replace(shape=ref.shape, strides=tuple(strides))

    def _claim(self, node: int, places: Places) -> None:
        claimed = self.claimed.setdefault(node, np.zeros(size_of(self.graph, node), bool))
        if claimed[places].any() or len(np.unique(places)) < len(places):
            refuse("several returned values share a draw that is not itself returned")
        claimed[places] = True

    def _remember(self, node: int, places: Places, values: Any) -> None:
        self._claim(node, places)
        owner, place = self.known.setdefault(node, np.full((2, size_of(self.graph, node)), -1))
        ref = array(values).ref.broadcast(places.shape)
        owner[places], place[places] = ref.node, positions(ref)

    def _observe(self, node: int, places: Places, values: Any) -> None:
        if node in self.known:
            new = self.known[node][0][places] < 0
            self._check_free(node, places[~new])
            places, values = places[new], values[np.flatnonzero(new)]
        if len(places) and self._at(node, places) is None:
            self._undo(node, places, values, 0.0)
        else:
            self._check_free(node, places)

    def _check_free(self, node: int, places: Places) -> None:
        ref = self._at(node, places) if len(places) else None
        if ref is not None and self._moves(as_array(ref)):
            refuse("a returned value is fixed by the parameters and the other values")

    def _undo(self, node: int, places: Places, values: Any, jacobian: Any) -> None:
        self._remember(node, places, values)
        if node in self.draws:
            self.jacobians[node].append((places, jacobian))
            return None
        op, detail, dims, _ = self.graph.nodes[node]
        refs = arguments(self.graph, node)
        if op == "Scan" and detail == "Sum" and len(places) == prod(dims):
            steps = np.diff(values[np.argsort(places)].reshape(dims), axis=1, prepend=0.0)
            return self._undo(
                refs[0].node,
                positions(refs[0]).ravel()[places],
                steps.reshape(-1)[places],
                jacobian,
            )
        if (sources := self._sources(node)) is not None and len(set(sources[0][places])) == 1:
            return self._undo(int(sources[0][places[0]]), sources[1][places], values, jacobian)
        wanted = [positions(ref).ravel()[places] for ref in refs] if op == "Map" else []
        found = [self._at(ref.node, where) for ref, where in zip(refs, wanted, strict=False)]
        if found.count(None) != 1:
            refuse(
                "a returned value depends on several draws that are not returned, or is sorted or "
                "summarised"
            )
        slot, others = found.index(None), [_collapsed(ref) for ref in found if ref]
        source = self.draws.get(refs[slot].node)
        if detail in ("Less", "LessEqual") and source and self._is_standard_uniform(source):
            # The uniform is used up, but stays unknown to anything else that reads it.
            self._claim(refs[slot].node, wanted[slot])
            chance = np.clip(others[0], 0.0, 1.0)
            self.thresholds.append((values, chance if slot == 0 else 1 - chance))
            return None
        if (detail, slot) not in _INVERSES:
            refuse(
                "a returned value comes from its draw by a step that cannot be undone "
                f"({detail.lower()})"
            )
        inner, log_slope = _INVERSES[detail, slot](values, *others)
        return self._undo(refs[slot].node, wanted[slot], inner, jacobian + log_slope)

    def _is_standard_uniform(self, draw: Draw) -> bool:
        ends = [_collapsed(ref) for ref in draw.parameters or () if ref]
        return draw.method == "random" or (
            draw.method == "uniform" and not is_symbolic(ends) and ends == [0, 1]
        )

    def reading(self) -> Reading:
        reading, singles = Reading(), defaultdict(list)
        for node, draw in self.draws.items():
            if node in self.known:
                found = self._draw(node, draw)
                if draw.shape or draw.method == "choice":
                    self._add(reading, draw.method, *found)
                else:
                    singles[draw.method].append([found[0], found[1], *found[2]])
        # Draws made one at a time, as in a loop over time, are one array here.
        for method, rows in singles.items():
            x, jacobian, *parameters = (_stacked(column) for column in zip(*rows, strict=True))
            self._add(reading, method, np.broadcast_to(x, len(rows)), jacobian, parameters)
        for values, chance in self.thresholds:
            self._add(reading, "binomial", values, 0.0, [1.0, chance])
        return reading

    def _draw(self, node: int, draw: Draw) -> tuple[Any, Any, list[Any]]:
        """The draw's value, the log Jacobian of the map from the data, and its parameters."""
        if draw.parameters is None:
            refuse(f"the generator's {draw.method!r} has no density here")
        refs = [
            ref
            and (
                self._view(ref)
                or refuse(f"a parameter of {draw.method!r} depends on a draw that is not returned")
            )
            for ref in draw.parameters
        ]
        parameters: list[Any] = [
            ref and numbers(as_array(ref) if not ref.shape else _whole(ref))[()] for ref in refs
        ]
        seen = np.flatnonzero(self.known[node][0] >= 0)
        values = _whole(self.graph.pick(*(part[seen] for part in self.known[node])))
        pieces = self.jacobians[node]
        jacobian = (
            _stacked([piece for _, piece in pieces])
            if all(not np.ndim(piece) for _, piece in pieces)
            else None
        )
        if jacobian is None or np.ndim(jacobian):
            joined = np.concatenate(
                [np.broadcast_to(piece, len(places)) for places, piece in pieces]
            )
            jacobian = joined[np.argsort(np.concatenate([places for places, _ in pieces]))]
        if len(seen) == prod(draw.shape):
            return (
                values.reshape(draw.shape)[()],
                jacobian.reshape(draw.shape) if np.ndim(jacobian) else jacobian,
                parameters,
            )
        if DENSITIES[draw.method][1].is_vector or draw.method == "choice":
            refuse(f"only part of a draw from {draw.method!r} is returned")
        return (
            values,
            jacobian,
            [
                np.broadcast_to(value, draw.shape).reshape(-1)[seen] if np.ndim(value) else value
                for value in parameters
            ],
        )

    def _add(
        self, reading: Reading, method: str, x: Any, jacobian: Any, parameters: list[Any]
    ) -> None:
        density: Density = DENSITIES[method][1]
        if density.is_discrete:
            if self._moves(x) or any(
                self._moves(parameters[slot]) for slot in WHOLE_PARAMETERS.get(method, ())
            ):
                refuse("a parameter is a count, or moves the values that a discrete draw can take")
            if method != "choice":
                reading.fixed_slacks.append(1e-9 - np.max(np.abs(x - np.rint(x))))
                x = np.rint(x)
        terms = list(density.terms(x, *parameters))
        if not density.is_discrete and np.ndim(jacobian):
            terms.append((1.0, np.sum(jacobian, axis=-1) if density.is_vector else jacobian))
        elif not density.is_discrete:
            terms.append((jacobian * (x.shape[-1] if density.is_vector else 1), 1.0))
        reading.factors.append(Factor(x.shape[:-1] if density.is_vector else x.shape, terms))
        for slack in density.slacks(x, *parameters):
            (
                reading.moving_slacks
                if self._moves(slack) and not self._only_scaled(slack, x)
                else reading.fixed_slacks
            ).append(np.min(slack))
        direct = {
            slot: value.ref.offset
            for slot, value in enumerate(parameters)
            if is_symbolic(value) and value.ref.node == self.theta.node and not value.ndim
        }
        if direct and not self._moves(x):
            reading.starts |= {
                direct[slot]: start
                for slot, start in enumerate(density.moments(x))
                if slot in direct
            }

    def _only_scaled(self, slack: Any, x: Any) -> bool:
        """Whether no parameter can change the sign of a slack, as in `scale * exponential`."""
        if slack is not x:
            return False
        node = x.ref.node
        while self._moves(as_array(Ref(node, 0, (), ()))):
            op, detail, *_ = self.graph.nodes[node]
            refs = arguments(self.graph, node)
            if op == "Map" and detail == "Exp":
                return True
            with_data = [ref for ref in refs if not self._is_parameters_only(ref)]
            if len(with_data) != 1 or op != "Map" or detail not in ("Multiply", "Divide", "Copy"):
                return False
            node = with_data[0].node
        return True

    def _is_parameters_only(self, ref: Ref) -> bool:
        return all(
            op not in ("Input", "State") or node == self.theta.node
            for node in needed(self.graph, [ref.node])
            for op in [self.graph.nodes[node][0]]
        )


def _whole(ref: Ref) -> Any:
    return Array.of(ref, FLOAT)


def _collapsed(ref: Ref) -> Any:
    """One number, where all the elements are the same one."""
    return as_array(ref._replace(shape=(), strides=())) if not any(ref.strides) else _whole(ref)


def _stacked(column: Any) -> Any:
    """One value, where all are the same one."""
    refs = [array(value).ref for value in column]
    return column[0] if len(set(refs)) == 1 else _whole(current().graph.joined(refs))
