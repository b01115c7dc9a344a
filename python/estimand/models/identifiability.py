"""Searches for other parameters that give the data the same law.

Two parameters give the same law only if their log-likelihoods agree on every data set. So the
search is least squares on the differences over a few dozen data sets, where a twin leaves none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from estimand.models.information import flat_directions, in_words
from estimand.models.likelihood import MOVING, SLACKS, VALUE
from estimand.models.point import Point

STARTS = 60
# Fewer starts are tried where this many numbers would be gone through.
_MOST_WORK = 3e8
# Log-likelihoods that differ by less than this, per root of the data's size, are the same.
_SAME = 1e-8
# In the parameters' scales: how far along a flat direction to look, and what counts as a twin.
_RIDGE_STEPS, _APART = (0.1, -0.1, 0.01, -0.01), 1e-3


@dataclass
class Finding:
    """What the data can reveal, at one value of the parameters. It prints as the evidence.

    Attributes:
        identified: whether every parameter found to give the same law gives the same estimand.
        kind: "identified"; or why not: "ridge" or "isolated_twins".
        regular: whether the support is fixed, the point is inside the space, and the information
            is singular only along a ridge.
        flat_directions: the directions in which the information is zero, by parameter.
        twins: other parameters with the same law, apart from those along a ridge.
    """

    identified: bool
    kind: str
    regular: bool
    flat_directions: list[dict[str, Any]]
    twins: list[dict[str, Any]]
    evidence: str

    def __repr__(self) -> str:
        return self.evidence


class _Search:
    def __init__(self, point: Point) -> None:
        self.point, self.theta, self.space = point, point.theta, point.space
        self.random = np.random.default_rng(0)
        count = 3 * len(self.theta) + 12
        data = point.simulate(range(count))
        self._use(data)
        self.scales = self._scales()
        # Data from elsewhere in the space cover the outcomes that are rare here.
        for index, theta in zip(range(count, 2 * count), self._guesses(near=True), strict=False):
            try:
                other = point.simulate([index], theta)
                finite = np.isfinite(point.likelihood(other).log_likelihood(self.theta)).all()
            except (ValueError, ArithmeticError):
                continue
            data += other if finite and not self.is_moving else []
        self._use(data)

    def _use(self, data: list[Any]) -> None:
        self.likelihood = self.point.likelihood(data)
        summary = self.likelihood.evaluate("summary", self.theta)[0]
        # The ends of a moving support tell parameters apart too.
        self.is_moving = bool(summary[0, MOVING])
        self.entries = [VALUE, *range(SLACKS, SLACKS + int(summary[0, MOVING]))]
        self.own = summary[:, self.entries]
        sizes = np.maximum(np.abs(self.own[:, :1]) * 1e-5, np.sqrt(self.point.size))
        self.sizes = np.hstack(
            [sizes, np.broadcast_to(np.abs(self.own[:, 1:]).mean(axis=0), self.own[:, 1:].shape)]
        )

    def gaps(self, theta: Any) -> Any:
        summary = self.likelihood.evaluate("summary", theta)[0]
        return np.nan_to_num(
            (summary[:, self.entries] - self.own) / self.sizes, nan=1e30, posinf=1e30, neginf=-1e30
        ).ravel()

    def slopes(self, theta: Any) -> Any:
        slopes = (
            self.likelihood.evaluate("summary", theta, 1)[1][:, self.entries]
            / self.sizes[..., None]
        )
        return np.nan_to_num(slopes, posinf=0.0, neginf=0.0).reshape(-1, len(theta))

    def _scales(self) -> Any:
        """A large change in each parameter, in its own units."""
        steepness = np.sqrt(np.mean(self.slopes(self.theta) ** 2, axis=0))
        natural = np.where(
            steepness > 0,
            1 / np.where(steepness > 0, steepness, 1.0),
            np.where(self.theta != 0, np.abs(self.theta), 1.0),
        )
        return np.minimum(natural, self.space.high - self.space.low)

    def _guesses(self, near: bool = False) -> Iterator[Any]:
        """Swaps, reflections and jumps of all sizes: the usual symmetries, and anything else."""
        random, low, high = self.random, self.space.low, self.space.high
        is_bounded = np.isfinite(high - low)
        for _ in range(40 * STARTS):
            theta, size = self.theta.copy(), len(self.theta)
            if not near:
                for first, second in random.integers(0, size, (random.integers(0, 3), 2)):
                    theta[[first, second]] = theta[[second, first]]
                with np.errstate(all="ignore"):
                    mirrored = np.where(
                        is_bounded,
                        low + high - theta,
                        -theta if random.random() < 0.8 else 1 / theta,
                    )
                theta = np.where(
                    (random.random(size) < 0.35) & (mirrored > low) & (mirrored < high),
                    mirrored,
                    theta,
                )
            reach = 1.0 if near else random.choice([0.02, 0.02, 1.0, 4.0])
            theta += (
                reach
                * (self.scales if near else np.maximum(self.scales, np.abs(theta) / 2))
                * random.normal(size=size)
            )
            anywhere = np.where(is_bounded, low, 0) + np.where(
                is_bounded, high - low, 0
            ) * random.random(size)
            theta = np.where(
                (theta > low) & (theta < high), theta, np.where(is_bounded, anywhere, self.theta)
            )
            if self.point.allows(theta):
                yield theta

    def settle(self, start: Any, held: int | None = None) -> Any:
        """Parameters with the same law, reached from `start` with one of them held; or None."""
        free = np.arange(len(start)) != held
        scales, theta = self.scales[free], start.copy()

        def at(moves: Any) -> Any:
            theta[free] = np.clip(
                start[free] + moves * scales, self.space.low[free], self.space.high[free]
            )
            return theta

        if free.any():
            with np.errstate(all="ignore"):
                at(
                    optimize.leastsq(
                        lambda moves: self.gaps(at(moves)),
                        np.zeros(free.sum()),
                        Dfun=lambda moves: self.slopes(at(moves))[:, free] * scales,
                        maxfev=60,
                        xtol=1e-13,
                        ftol=1e-10,
                        factor=1.0,
                        full_output=True,
                    )[0]
                )
        tolerance = _SAME if self.likelihood.view("summary").is_exact else 100 * _SAME
        return (
            theta
            if np.abs(self.gaps(theta)).max() < tolerance and self.point.allows(theta)
            else None
        )

    def along(self, direction: Any) -> list[Any]:
        """Points of the ridge, if the flat direction is the start of one."""
        held = int(np.argmax(np.abs(direction) / self.scales))
        unit = direction * self.scales[held] / direction[held]
        starts = (self.theta + step * unit for step in _RIDGE_STEPS)
        found = (self.settle(start, held) for start in starts if self.space.contains(start))
        return [theta for theta in found if theta is not None]

    def twins(self, starts: int, apart: float) -> list[Any]:
        found = [self.theta]
        for _, start in zip(range(starts), self._guesses(), strict=False):
            theta = self.settle(start)
            if theta is not None and all(
                np.max(np.abs(theta - other) / self.scales) > apart for other in found
            ):
                found.append(theta)
        return sorted(
            found[1:], key=lambda theta: float(np.max(np.abs(theta - self.theta) / self.scales))
        )


def identifiability(point: Point, estimand: Any, starts: int = STARTS) -> Finding:
    space, target, search = point.space, point.estimand(estimand), _Search(point)
    slopes = search.slopes(point.theta)
    flat = flat_directions(slopes.T @ slopes)
    ridge = [theta for direction in flat for theta in search.along(direction)]
    starts = int(np.clip(_MOST_WORK / (30 * point.size * len(search.own)), min(4, starts), starts))
    others = search.twins(starts, 30 * _APART if flat else _APART)

    value = np.asarray(target(point.theta), float)
    # What counts as a change in the estimand goes by how much the parameters' scales move it.
    with np.errstate(all="ignore"):
        nudged = [
            np.abs(target(np.clip(point.theta + move, space.low, space.high)) - value)
            for move in np.diag(1e-3 * search.scales)
        ]

    def changes(theta: Any) -> bool:
        with np.errstate(all="ignore"):
            return not np.all(
                np.abs(target(theta) - value)
                <= 1e-2 * np.nanmax(nudged, axis=0) + 1e-12 * np.abs(value)
            )

    on_ridge, twins = (
        [theta for theta in ridge if changes(theta)],
        [theta for theta in others if changes(theta)],
    )
    kind = "ridge" if on_ridge else "isolated_twins" if twins else "identified"
    reasons = [
        text
        for applies, text in [
            (point.has_moving_support(), "the support of the data moves with the parameters"),
            (
                np.any((point.theta == space.low) | (point.theta == space.high)),
                "a parameter is on the edge of its range",
            ),
            (bool(flat) and not ridge, "the information is singular at this point alone"),
        ]
        if applies
    ]
    listed = (twins if kind == "isolated_twins" else []) if ridge else others
    subject = (
        "The parameter"
        if estimand is None
        else estimand
        if isinstance(estimand, str)
        else "The estimand"
    )
    lines = [
        f"{subject} is {'' if kind == 'identified' else 'not '}identified at "
        f"{_at(point.theta, space.labels)}."
    ]
    if ridge:
        directions = "; ".join(in_words(direction, space.labels) for direction in flat)
        lines.append(
            "The information is singular, and the law stays the same along a ridge in the "
            f"direction {directions}."
        )
        lines += [] if on_ridge else [f"{subject} is constant along it."]
    elif not flat and not search.is_moving:
        lines.append("The information is invertible, so no nearby parameters give the same law.")
    lines += [f"{_at(theta, space.labels)} gives the same law." for theta in listed[:3]]
    lines += [f"The model is not regular: {reason}." for reason in reasons]
    lines.append(
        f"Searched: {starts} starts (swaps, reflections and random jumps) for equal "
        f"log-likelihoods on {len(search.own)} data sets. "
        "A search can find a twin, but cannot prove that there is none."
    )
    return Finding(
        kind == "identified",
        kind,
        not reasons,
        list(map(space.named, flat)),
        list(map(space.named, listed)),
        "\n".join(lines),
    )


def _at(theta: Any, labels: list[str]) -> str:
    return ", ".join(f"{label}={value:.6g}" for label, value in zip(labels, theta, strict=True))
