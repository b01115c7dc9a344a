"""One of the user's functions, run as ordinary Python on its own streams."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from estimand.data import DataSet, private_copy
from estimand.execution.log import Log
from estimand.randomness.generator import StreamGenerator
from estimand.randomness.hidden import HiddenGenerators
from estimand.randomness.routing import Router, assigns_outside, draws_around_rng
from estimand.signatures import DATA, RNG, Binding


@dataclass
class Raised:
    error: Exception


class Routine:
    def __init__(self, name: str, function: Any, binding: Binding, key: tuple[int, ...]) -> None:
        self.name, self.function, self.binding, self.key = name, function, binding, key

    def __reduce__(self) -> Any:
        return Routine, (self.name, self.function, self.binding, self.key)

    @cached_property
    def rng(self) -> StreamGenerator:
        return StreamGenerator(self.key)

    @cached_property
    def _hidden(self) -> HiddenGenerators:
        return HiddenGenerators(self.key, self.function)

    @cached_property
    def _call(self) -> Callable[[Any], Any]:
        """A function of one data set."""
        function, binding, rng = self.function, self.binding, self.rng
        # A copy would keep the function's assignments from reaching the user's own variables.
        if draws_around_rng(function) and not assigns_outside(function):
            function = Router(rng)(function)
        if not binding.positional and binding.keywords in ((), ((RNG, RNG),)):
            return (lambda _: function(rng=rng)) if binding.keywords else lambda _: function()
        if (
            not binding.keywords
            and RNG not in binding.positional
            and DATA not in binding.positional
        ):
            places: Any = binding.positional
            if len(places) == 1:
                return lambda data: function(private_copy(data.values[places[0]]))
            return lambda data: function(*[private_copy(data.values[place]) for place in places])

        def call(data: DataSet) -> Any:
            def fetch(source: Any) -> Any:
                if source == RNG:
                    return rng
                return (
                    data.whole(binding.visible)
                    if source == DATA
                    else private_copy(data.values[source])
                )

            return binding.call(function, fetch)

        return call

    def run(
        self,
        replications: Sequence[int],
        data: Sequence[Any],
        log: Log,
        keep: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """What it returns for each replication, passed through `keep`, or what it `Raised`."""
        while True:
            saved, own_log = self._hidden.save(), Log()
            try:
                results = self._run(replications, data, own_log, keep)
            finally:
                unseeded = self._hidden.restore(saved)
            if not unseeded:
                log.absorb(own_log)
                log.interpreted[self.name] += len(replications)
                return results

    def _run(
        self, replications: Sequence[int], data: Sequence[Any], log: Log, keep: Any
    ) -> list[Any]:
        call, streams, hidden = self._call, self.rng.streams, self._hidden
        start, seeding = streams.start, bool(hidden.in_use)
        results: list[Any] = []
        last_seen: dict[str, int] = {}

        def note(message: Any, category: Any, *_: Any) -> None:
            text = f"{category.__name__}: {message}"
            if last_seen.get(text) != len(results):
                last_seen[text] = len(results)
                log.add(self.name, "warning", text, streams.replication)

        with warnings.catch_warnings(action="always"), np.errstate(all="warn", under="ignore"):
            warnings.showwarning = note
            for replication, one in zip(replications, data, strict=True):
                start(replication)
                if seeding:
                    hidden.seed(replication)
                try:
                    results.append(call(one) if keep is None else keep(call(one)))
                except Exception as error:
                    results.append(Raised(error))
        return results
