"""Leads `np.random.*`, module-level generators and SciPy's `rvs` to a function's own streams."""

import builtins
import copy
import random
import sys
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np

from estimand.randomness.generator import StreamGenerator
from estimand.randomness.legacy import METHODS, STANDARD, LegacyStreams, standard_function
from estimand.rebinding import Rebinder, can_copy
from estimand.source import facts, is_user_function, is_user_module, module_of_class, reachable

_GENERATORS = (np.random.Generator, np.random.RandomState)
_RANDOM_NAMES = {"random", "numpy.random", "rvs", "default_rng", "bootstrap"}
_STANDARD_NAMES = {*STANDARD, "seed", "getstate", "setstate"}
_STANDARD_GENERATOR = vars(random)["_inst"]
# Given no seed, each would take one from the operating system.
_SEEDABLE = {
    random.Random, np.random.RandomState, np.random.SeedSequence, np.random.MT19937,
    np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64,
}  # fmt: skip
_RANDOM_MODULES = ("random", "numpy", "numpy.random", "scipy", "scipy.stats")
_SEEDING_NAMES = {"seed", "default_rng", "RandomState", "Generator", "Random", "rvs"}


class _Seedable:
    """One of those classes, with the study's streams in place of the operating system."""

    def __init__(self, cls: type, rebinder: "RandomRebinder") -> None:
        self._cls, self._rebinder = cls, rebinder

    def __call__(self, *args: Any, **options: Any) -> Any:
        cls, rebinder = self._cls, self._rebinder
        if any(seed is not None for seed in (*args, *options.values())):
            return rebinder.library_function(cls)(*args, **options)
        if cls is np.random.RandomState:
            return rebinder.legacy
        return cls(int.from_bytes(rebinder.rng._fresh_bits(cls.__name__).random_raw(4).tobytes()))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_cls"), name)

    def __instancecheck__(self, thing: Any) -> bool:
        return isinstance(thing, self._cls)


class RandomRebinder(Rebinder):
    """What both engines replace, so that they make the same draws."""

    def __init__(self, rng: StreamGenerator, built_in: dict[str, Any]) -> None:
        super().__init__(built_in)
        self.rng = rng

    @cached_property
    def legacy(self) -> LegacyStreams:
        return LegacyStreams(self.rng)

    def library_function(self, function: Any) -> Any:
        """How the user's code would call it."""
        return function

    def _default_rng(self, seed: Any = None) -> Any:
        """A generator that the function itself seeds keeps its meaning."""
        if seed is None or seed is self.rng:
            return self.rng
        return self.library_function(np.random.default_rng)(seed)

    def replace(self, thing: Any) -> Any:
        if isinstance(thing, _GENERATORS):
            return self.rng if isinstance(thing, np.random.Generator) else self.legacy
        if thing is np.random.default_rng:
            return self._default_rng
        if thing is np.random.seed:
            return self.legacy.seed
        if isinstance(thing, type) and thing in _SEEDABLE:
            return _Seedable(thing, self)
        if _is_standard_function(thing):
            return standard_function(self.rng, thing.__name__)
        if thing is np.random.ranf or thing is np.random.sample:
            return self.legacy.random_sample
        if callable(thing) and isinstance(owner := getattr(thing, "__self__", None), _GENERATORS):
            known = isinstance(owner, np.random.Generator) or thing.__name__ in METHODS
            return getattr(self(owner), thing.__name__) if known else thing
        return NotImplemented


def _is_standard_function(thing: Any) -> bool:
    is_own = callable(thing) and getattr(thing, "__self__", None) is _STANDARD_GENERATOR
    return is_own and thing.__name__ in _STANDARD_NAMES


def _is_bootstrap(thing: Any) -> bool:
    return "scipy.stats" in sys.modules and thing is sys.modules["scipy.stats"].bootstrap


def is_distribution(thing: Any) -> bool:
    """One of SciPy's, frozen or not."""
    return (
        "scipy.stats" in sys.modules
        and module_of_class(thing).startswith("scipy.stats")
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
            or any(thing is known for known in (np.random, np.random.seed, np.random.default_rng))
            or (isinstance(thing, type) and thing in _SEEDABLE)
            or _is_standard_function(thing)
            or _is_bootstrap(thing)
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
            leads_to_random = thing.__name__ in _RANDOM_MODULES
            return NotImplemented if leads_to_random or is_user_module(thing) else thing
        if is_distribution(thing):
            return self._distribution(thing)
        if _is_bootstrap(thing):
            return partial(self._with_own_generator, thing)
        if callable(thing) and is_distribution(getattr(thing, "__self__", None)):
            return getattr(self(thing.__self__), thing.__name__)
        return NotImplemented if can_copy(thing) and draws_around_rng(thing) else thing

    def _with_own_generator(self, function: Any, *args: Any, **options: Any) -> Any:
        given = {name: options.pop(name, None) for name in ("rng", "random_state")}
        given = {name: value for name, value in given.items() if value is not None}
        return function(*args, **options, **(given or {"rng": self.rng}))

    def _freezing(self, family: Any) -> type:
        """The class of a multivariate family, whose frozen forms are routed too."""

        def freeze(family: Any, *args: Any, **options: Any) -> Any:
            frozen = cls.__call__(family, *args, **options)
            return self._distribution(frozen) if options.get("seed") is None else frozen

        cls = type(family)
        return type(cls.__name__, (cls,), {"__call__": freeze, "__module__": cls.__module__})

    def _distribution(self, distribution: Any) -> Any:
        routed = copy.copy(distribution)
        if hasattr(distribution, "dist"):
            routed.dist = self._distribution(distribution.dist)
        elif hasattr(distribution, "_dist"):
            routed._dist = self._distribution(distribution._dist)
        else:
            routed.random_state = self.rng
            if hasattr(distribution, "_ctor_param"):
                # Freezing builds a new distribution from these.
                routed._ctor_param = distribution._ctor_param | {"seed": self.rng}
            elif callable(distribution):
                routed.__class__ = self._freezing(distribution)
        return routed
