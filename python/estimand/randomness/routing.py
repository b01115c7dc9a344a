"""Leads `np.random.*`, module-level generators and SciPy's `rvs` to a function's own streams."""

import builtins
import copy
import sys
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from estimand.randomness.generator import StreamGenerator
from estimand.randomness.legacy import METHODS, LegacyStreams
from estimand.rebinding import Rebinder, can_copy
from estimand.source import facts, is_user_function, is_user_module, reachable

_GENERATORS = (np.random.Generator, np.random.RandomState)
_RANDOM_NAMES = {"random", "numpy.random", "rvs", "default_rng"}
_SEEDING_NAMES = {"seed", "default_rng", "RandomState", "Generator", "Random", "rvs"}


class RandomRebinder(Rebinder):
    """What both engines replace, so that they make the same draws."""

    def __init__(self, rng: StreamGenerator, built_in: dict[str, Any]) -> None:
        super().__init__(built_in)
        self.rng = rng

    @cached_property
    def legacy(self) -> LegacyStreams:
        return LegacyStreams(self.rng)

    def seeded_generator(self, seed: Any) -> Any:
        return np.random.default_rng(seed)

    def _default_rng(self, seed: Any = None) -> Any:
        """A generator that the function itself seeds keeps its meaning."""
        return self.rng if seed is None or seed is self.rng else self.seeded_generator(seed)

    def replace(self, thing: Any) -> Any:
        if isinstance(thing, _GENERATORS):
            return self.rng if isinstance(thing, np.random.Generator) else self.legacy
        if thing is np.random.default_rng:
            return self._default_rng
        if thing is np.random.seed:
            return self.legacy.seed
        if thing is np.random.ranf or thing is np.random.sample:
            return self.legacy.random_sample
        if callable(thing) and isinstance(owner := getattr(thing, "__self__", None), _GENERATORS):
            known = isinstance(owner, np.random.Generator) or thing.__name__ in METHODS
            return getattr(self(owner), thing.__name__) if known else thing
        return NotImplemented


def is_distribution(thing: Any) -> bool:
    """One of SciPy's, frozen or not."""
    return (
        "scipy.stats" in sys.modules
        and type(thing).__module__.startswith("scipy.stats")
        and hasattr(thing, "rvs")
        and hasattr(thing, "random_state")
    )


def draws_around_rng(*roots: Any) -> bool:
    """Whether anything reachable could draw other than through an argument."""
    for thing in reachable(*roots):
        if is_user_function(thing):
            if not _RANDOM_NAMES.isdisjoint(facts(thing.__code__).names):
                return True
        elif (
            isinstance(thing, _GENERATORS)
            or thing is np.random
            or thing is np.random.seed
            or is_distribution(thing)
        ):
            return True
    return False


def seeds_itself(function: Any) -> bool:
    names = (
        facts(thing.__code__).names for thing in reachable(function) if is_user_function(thing)
    )
    return any(not _SEEDING_NAMES.isdisjoint(used) for used in names)


def assigns_outside(*roots: Any) -> bool:
    """Whether anything reachable assigns a global or a variable that it closes over."""
    found = (facts(thing.__code__) for thing in reachable(*roots) if is_user_function(thing))
    return any(known.assigns_global or known.assigned_cells for known in found)


class Router(RandomRebinder):
    """For functions that run as Python. All that draws no random numbers is left as it is."""

    def __init__(self, rng: StreamGenerator) -> None:
        super().__init__(rng, vars(builtins))

    def replace(self, thing: Any) -> Any:
        if (routed := super().replace(thing)) is not NotImplemented:
            return routed
        if isinstance(thing, ModuleType):
            leads_to_random = thing.__name__ in ("numpy", "numpy.random", "scipy", "scipy.stats")
            return NotImplemented if leads_to_random or is_user_module(thing) else thing
        if is_distribution(thing):
            return self._distribution(thing)
        if callable(thing) and is_distribution(getattr(thing, "__self__", None)):
            return getattr(self(thing.__self__), thing.__name__)
        return NotImplemented if can_copy(thing) and draws_around_rng(thing) else thing

    def _distribution(self, distribution: Any) -> Any:
        routed = copy.copy(distribution)
        if hasattr(distribution, "dist"):
            routed.dist = self._distribution(distribution.dist)
        elif hasattr(distribution, "_dist"):
            routed._dist = self._distribution(distribution._dist)
        else:
            routed.random_state = self.rng
            # Freezing builds a new distribution from these.
            routed._ctor_param = getattr(distribution, "_ctor_param", {}) | {"seed": self.rng}
        return routed
