"""Generators that no rebinding reaches: Python's `random`, and those that libraries draw from.

Left alone they would give other draws for other numbers of workers. Once one is seen to move, it
is seeded for each replication; and it is always put back as it was found.
"""

import ctypes
import random
from typing import Any

import numpy as np

from estimand.source import reachable

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_GLOBAL = [np.random.mtrand._rand, vars(random)["_inst"]]
# A Mersenne Twister is 624 words and a position.
_TWISTER_BYTES = 625 * 4
# For Python's twisters and NumPy's: the memory of the last one read, and its state.
_last_states: dict[bool, tuple[Any, Any]] = {}


def _within(thing: Any, depth: int = 2) -> list[Any]:
    """The generators that a library's object holds, such as an estimator's `random_state`."""
    if isinstance(thing, _KINDS):
        return [] if isinstance(thing, random.SystemRandom) else [thing]
    if (
        depth == 0
        or isinstance(thing, type | type(random))
        or (callable(thing) and hasattr(thing, "__name__"))
    ):
        return []
    return [
        found
        for part in getattr(thing, "__dict__", {}).values()
        for found in _within(part, depth - 1)
    ]


def _twister_memory(generator: Any) -> Any:
    """What a standard Mersenne Twister holds, which is far quicker to read than its state."""
    if type(generator) is random.Random:
        start = id(generator) + object.__basicsize__
        return ctypes.string_at(start, _TWISTER_BYTES), vars(generator)["gauss_next"]
    if type(bits := getattr(generator, "_bit_generator", None)) is np.random.MT19937:
        return ctypes.string_at(bits.ctypes.state_address, _TWISTER_BYTES)
    return None


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    memory, is_standard = _twister_memory(generator), isinstance(generator, random.Random)
    last_memory, state = _last_states.get(is_standard, (None, None))
    if memory is None or memory != last_memory:
        state = generator.getstate() if is_standard else generator.get_state(legacy=False)
        # NumPy's spare normal can be used up with no change to that memory.
        _last_states[is_standard] = (
            memory if is_standard or not state["has_gauss"] else None,
            state,
        )
    return state


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, dict):
        return all(_same(a[key], b[key]) for key in a)
    return a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b


class HiddenGenerators:
    def __init__(self, key: tuple[int, ...], *roots: Any) -> None:
        self.key = key
        found = [generator for thing in reachable(*roots) for generator in _within(thing)]
        self.generators = list({id(generator): generator for generator in _GLOBAL + found}.values())
        self.in_use: list[int] = []

    def save(self) -> list[Any]:
        return [state_of(generator) for generator in self.generators]

    def restore(self, saved: list[Any]) -> bool:
        """Says whether one moved that was not being seeded; from now on it will be."""
        moved = [index for index, state in enumerate(self.save()) if not _same(state, saved[index])]
        if not moved:
            return False
        for index in moved:
            _set_state(self.generators[index], saved[index])
        known, self.in_use = len(self.in_use), sorted({*self.in_use, *moved})
        return len(self.in_use) > known

    def seed(self, replication: int) -> None:
        for index in self.in_use:
            generator, words = self.generators[index], (*self.key, replication, index)
            entropy = np.array(words, np.uint64)
            if isinstance(generator, random.Random):
                generator.seed(entropy.tobytes())
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(entropy).state
            elif isinstance(generator._bit_generator, np.random.MT19937):
                generator.seed(entropy.view(np.uint32))
            else:
                generator._bit_generator.state = type(generator._bit_generator)(entropy).state
