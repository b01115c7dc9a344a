"""A model at one value of its parameters and constants."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.execution.log import Log
from estimand.execution.routine import Routine
from estimand.execution.scenario import MODEL, draw
from estimand.keys import stream_key
from estimand.models.likelihood import MOVING, Data, Likelihood, call_with
from estimand.signatures import suggestion

if TYPE_CHECKING:
    from estimand.models.model import Model


class Point:
    def __init__(self, model: "Model", parameters: dict[str, Any]) -> None:
        self.model, self.space = model, model.space
        known = model.signature.complete(parameters)
        self.constants = {name: value for name, value in known.items() if name not in self.space}
        self.theta = self.space.vector(known)
        if not self.allows(self.theta):
            raise ValueError(
                f"the parameters {self.space.named(self.theta)} are outside the model's space"
            )

    def allows(self, theta: Any) -> bool:
        constraint = self.model.constraint
        holds = constraint is None or np.all(
            call_with(constraint, self.constants | self.space.named(theta))()
        )
        return self.space.contains(theta) and bool(holds)

    def _routine(self, theta: Any) -> Routine:
        function = partial(self.model.function, **self.constants, **self.space.named(theta))
        return Routine(MODEL, function, self.model.signature.binding, stream_key(0, "", "theory"))

    def simulate(self, replications: Sequence[int], theta: Any = None) -> list[Any]:
        """The same data sets on every call."""
        return draw(
            self._routine(self.theta if theta is None else theta),
            replications,
            {},
            Log(),
            keep=None,
        )

    def draw_with(self, rng: Any) -> Any:
        routine = self._routine(self.theta)
        routine.rng = rng
        return draw(routine, [0], {}, Log(), keep=None)[0]

    def likelihood(self, data_sets: Sequence[Any]) -> Likelihood:
        return Likelihood(self.model, Data.stacked(data_sets), self.constants)

    @cached_property
    def size(self) -> int:
        """The numbers in one data set."""
        return max(1, sum(column.size for column in Data.stacked(self.simulate([0])).columns))

    def has_moving_support(self) -> bool:
        likelihood = self.likelihood(self.simulate(range(max(2, min(400, 200_000 // self.size)))))
        if self.model.loglik is None:
            return bool(likelihood.evaluate("summary", self.theta)[0][0, MOVING])
        # A user's own log-likelihood shows it by making some data impossible nearby.
        room = np.minimum(self.theta - self.space.low, self.space.high - self.theta)
        moves = np.diag(
            np.minimum(0.1 * np.where(self.theta != 0, np.abs(self.theta), 1.0), room / 2)
        )
        nearby = (self.theta + side * move for move in moves for side in (-1, 1))
        shares = (
            np.isneginf(likelihood.evaluate("summary", theta)[0][:, 0]).mean()
            for theta in nearby
            if self.allows(theta)
        )
        return any(share > 0 for share in shares)

    def estimand(self, estimand: Any) -> Callable[[Any], Any]:
        """As a function of theta."""
        if estimand is None:
            return lambda theta: theta
        if callable(estimand):
            named, constants = self.space.named, self.constants
            wanted = call_with(estimand, constants | named(self.theta)).keywords
            fixed = {name: value for name, value in wanted.items() if name in constants}
            indices = {
                name: index
                for name, index in named(np.arange(len(self.theta))).items()
                if name in wanted
            }
            return lambda theta: estimand(
                **fixed, **{name: theta[index] for name, index in indices.items()}
            )
        if estimand not in (*self.space, *self.space.labels):
            raise ValueError(
                f"{estimand!r} is not one of the parameters "
                f"({', '.join(self.space)}).{suggestion(estimand, self.space)}"
            )
        index = self.space.named(np.arange(len(self.theta))).get(estimand)
        index = self.space.labels.index(estimand) if index is None else index
        return lambda theta: theta[index]
