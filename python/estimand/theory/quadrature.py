"""Adaptive integration over a unit box, of a function that is cheapest on many points at once."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

# Of Gauss's rule, on each axis of a cell.
NODES = 20
_TOLERANCE = 1e-9
# A cell's error is judged by this many of the last terms of the function's Legendre series there.
_LAST_TERMS = 4


def unit_integral(
    function: Callable[[NDArray[Any]], NDArray[Any]], axes: int, most_points: int, cells: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The integrals and their errors. `function` maps rows of coordinates to rows of values.

    It starts with `cells` cells on each axis, and each round halves all the worst ones.
    """

    def lattice(steps: Any) -> NDArray[Any]:
        return np.array(list(itertools.product(steps, repeat=axes)))

    roots, weights = legendre.leggauss(NODES)
    nodes, mass = lattice((roots + 1) / 2), lattice(weights / 2).prod(axis=1)
    last = legendre.legvander(roots, NODES - 1)[:, -_LAST_TERMS:]
    terms = np.hstack([np.zeros((len(mass), 0)), *last[lattice(range(NODES)).T.astype(int)]])

    def measured(corners: NDArray[Any], sides: NDArray[Any]) -> list[NDArray[Any]]:
        points = corners[:, None] + sides[:, None, None] * nodes
        values = function(points.reshape(len(corners) * len(nodes), axes))
        parts = values.reshape(len(corners), len(nodes), -1) * mass[:, None]
        parts *= sides[:, None, None] ** axes
        return [corners, sides, parts.sum(axis=1), np.abs(terms.T @ parts).sum(axis=1)]

    cells = max(1, min(cells, most_points // len(nodes) // 2))
    corners, sides, sums, errors = measured(
        lattice(np.arange(cells) / cells), np.full(cells**axes, 1 / cells)
    )
    left = most_points // len(nodes) - len(corners)
    while True:
        total = sums.sum(axis=0)
        shares = np.nan_to_num(errors / (np.abs(total) + 1e-300)).max(axis=1)
        worst = np.argsort(-shares)[: left // 2**axes]
        worst = worst[shares[worst] >= shares.max() / 4]
        if shares.sum() <= _TOLERANCE or not len(worst):
            return total, errors.sum(axis=0)
        halves = np.repeat(sides[worst] / 2, 2**axes)
        starts = corners[worst, None] + sides[worst, None, None] * lattice([0, 0.5])
        fresh = measured(starts.reshape(-1, axes), halves)
        corners, sides, sums, errors = (
            np.concatenate([np.delete(old, worst, axis=0), new])
            for old, new in zip((corners, sides, sums, errors), fresh, strict=True)
        )
        left -= len(halves)
