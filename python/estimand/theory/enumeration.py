"""Lists every data set that a discrete model can draw, with its probability.

The model runs once for each outcome, on a generator that follows a script of choices. The script
advances like an odometer, so a draw may depend on earlier ones in any way: in its parameters, its
size, or whether it happens at all.
"""

import math
import pickle
import random
import warnings
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from estimand.data import DataSet
from estimand.errors import TooLargeError
from estimand.execution.routine import Routine, exclusive
from estimand.randomness.generator import StreamGenerator
from estimand.randomness.hidden import HiddenGenerators
from estimand.randomness.univariate import draw_shape
from estimand.theory.laws import DISCRETE, MOST_PROBABILITIES, NEGLIGIBLE, Table, table_of
from estimand.theory.swept import NotSweepable, Swept, by_scenario

# A model that goes on drawing, as until a first success, is cut where a path is this unlikely.
_LONG_PATH = 40
_LONGEST_PATH = 2000
# The random paths from which the number of outcomes is judged before listing them.
_TRIAL_PATHS = 48
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)


class NotEnumerableError(ValueError):
    """The data do not take few enough values, or an estimator is itself random."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"there is no exact answer, because {cause}. Use study.run() instead.")


class TooManyOutcomesError(NotEnumerableError, TooLargeError):
    pass


class Halt(BaseException):
    """Leaves a function, past its own handlers."""


class Halting(StreamGenerator):
    """Remembers why it left a function, in case that has a bare `except:`."""

    def __init__(self) -> None:
        super().__init__((0, 0, 0))
        self.halted: list[Exception | None] = []

    def halt(self, error: Exception | None) -> NoReturn:
        self.halted.append(error)
        raise Halt


class _Uniforms(NDArrayOperatorsMixin):
    """Uniform draws, which are Bernoulli draws if all that happens to them is one comparison."""

    def __init__(self, rng: "_Scripted", size: Any) -> None:
        self._rng, self._size, self._compared = rng, size, False

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc not in _COMPARISONS or method != "__call__" or options or self._compared:
            self._refuse()
        self._compared, is_first = True, inputs[0] is self
        below = self._rng._draw("Bernoulli", self._size, (np.clip(inputs[is_first], 0.0, 1.0),))
        if self._size is None and np.ndim(below):
            self._refuse()
        return below == ((ufunc in _COMPARISONS[:2]) == is_first)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._rng.continuous("Uniform")

    __array__ = __bool__ = __float__ = __index__ = __len__ = __getitem__ = __getattr__ = _refuse
    __round__ = __reduce_ex__ = _refuse


@dataclass(slots=True)
class _Choice:
    table: Table
    # Where the table starts in the stack of all tables.
    start: int
    index: int = 0


class _Draw(NamedTuple):
    # Its first choice in the script.
    first: int
    shape: tuple[int, ...]
    tables: list[tuple[Table, int]]


class _Scripted(Halting):
    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most
        self.script: list[_Choice] = []
        # The script's draws, and how many of them this run of the model has made.
        self.draws: list[_Draw] = []
        self.drawn = 0
        self.tables: dict[Any, tuple[Table, int]] = {}
        self.rows = self.entries = self.cuts = 0
        self.pick: Callable[[int], int] = lambda count: 0

    def advance(self) -> bool:
        """Moves to the next outcome, if there is one."""
        script = self.script
        while script and script[-1].index + 1 == len(script[-1].table.values):
            script.pop()
        if script:
            script[-1].index += 1
        while self.draws and self.draws[-1].first >= len(script):
            self.draws.pop()
        return bool(script)

    def excess(self, cause: str) -> TooManyOutcomesError:
        return TooManyOutcomesError(f"{cause}, and the limit is {self.most:,} outcomes")

    def continuous(self, law: str) -> NoReturn:
        self.halt(NotEnumerableError(f"the model draws from a continuous distribution ({law})"))

    def _table(self, law: str, parameters: list[NDArray[Any]]) -> tuple[Table, int]:
        key = (law, *((values.dtype, values.tobytes()) for values in parameters))
        if key not in self.tables:
            try:
                table = table_of(law, parameters, self.most)
            except TooLargeError as error:
                self.halt(self.excess(str(error)))
            self.tables[key] = table, self.rows
            self.rows, self.entries = self.rows + len(table.values), self.entries + table.mass.size
            if self.entries > MOST_PROBABILITIES:
                self.halt(self.excess("the model has too many outcomes"))
        return self.tables[key]

    def _new_draw(self, law: str, size: Any, parameters: tuple[Any, ...]) -> _Draw:
        arrays, script = [by_scenario(parameter) for parameter in parameters], self.script
        shape = draw_shape(size, [values[..., 0] for values in arrays])
        count = math.prod(shape)
        if len(script) + count > _LONGEST_PATH:
            self.halt(self.excess(f"one data set takes over {_LONGEST_PATH:,} draws"))
        if len(script) >= _LONG_PATH:
            chance = math.prod(choice.table.mass[choice.index] for choice in script)
            if np.max(chance) < NEGLIGIBLE:
                self.cuts += 1
                self.halt(None)
        if all(values.ndim == 1 for values in arrays):
            return _Draw(len(script), shape, [self._table(law, arrays)] * count)
        arrays = [np.broadcast_to(values, (*shape, values.shape[-1])) for values in arrays]
        tables = [self._table(law, [values[at] for values in arrays]) for at in np.ndindex(shape)]
        return _Draw(len(script), shape, tables)

    def outcomes(self) -> float:
        """How many there would be if every path branched as this one does."""
        return math.prod(float(len(choice.table.values)) for choice in self.script)

    def _draw(
        self, law: str, size: Any, parameters: tuple[Any, ...] = (), whole: bool = False
    ) -> Any:
        if law == "StandardUniform":
            return _Uniforms(self, size)
        if law not in DISCRETE and law != "Categorical":
            self.continuous(law.removeprefix("Standard"))
        if self.drawn == len(self.draws):
            self.draws.append(self._new_draw(law, size, parameters))
        (first, shape, tables), script = self.draws[self.drawn], self.script
        self.drawn += 1
        for table, start in tables[len(script) - first :]:
            script.append(_Choice(table, start, self.pick(len(table.values))))
        values = [one.table.values[one.index] for one in script[first : first + len(tables)]]
        if size is None and not shape:
            return int(values[0])
        return np.array(values, np.int64).reshape(shape)

    def _fresh_bits(self, method: str = "bit_generator") -> Any:
        self.halt(NotEnumerableError(f"the generator's {method!r} cannot be enumerated"))

    def _with_replacement(self, population: Any, size: Any, p: Any) -> Any:
        if p is None:
            return super()._with_replacement(population, size, p)
        return self._draw("Categorical", size, tuple(p))

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        cells = by_scenario(pvals)
        if cells.shape[-1] == 1 or cells.ndim > 2:
            return super().multinomial(n, pvals, size)
        if (cells < 0).any() or (cells > 1).any() or (cells[:-1].sum(axis=0) > 1 + 1e-12).any():
            raise NotSweepable
        left, share, counts = np.asarray(n, int), 1.0, []
        for p in cells[:-1]:
            chance = Swept(np.minimum(p / np.maximum(share, 1e-300), 1.0))
            counts.append(self._draw("Binomial", size, (left, chance)))
            left, share = left - counts[-1], share - p
        return np.stack([*counts, left], axis=-1)


def key_of(data: DataSet) -> Any:
    """Equal only for data sets that no function can tell apart."""
    if data.frame is not None:
        return pickle.dumps(data.frame)
    return data.form, *map(_value_key, data.values)


def _value_key(value: Any) -> Any:
    if type(value) in (int, bool, str):
        return type(value), value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return type(value), value.dtype, value.shape, value.tobytes()
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return object()


@dataclass
class Enumeration:
    # The distinct data sets, by `key_of`.
    sets: dict[Any, DataSet]
    # For each path: its data set, and its rows of `mass`, which has a column for each scenario.
    owners: NDArray[Any]
    paths: NDArray[Any]
    mass: NDArray[Any]
    # A bound on the probability of the outcomes that were left out.
    lost: float

    def weights(self, scenario: int) -> NDArray[Any]:
        chances = self.mass[:, scenario % self.mass.shape[1]][self.paths].prod(axis=1)
        return np.bincount(self.owners, chances, len(self.sets))


def enumerated(model: Routine, most: int) -> Enumeration:
    """Refuses a model with more than `most` outcomes, in most cases before listing any."""
    rng = model.rng = _Scripted(most)
    hidden = HiddenGenerators(model.key, model.function)

    def outcome() -> DataSet | None:
        """None for a path that was cut."""
        rng.drawn = 0
        try:
            data = DataSet.of(model.call())
        except Halt:
            data = None
        if rng.halted and (error := rng.halted[0]):
            raise error
        cut, rng.halted = bool(rng.halted), []
        return None if cut else data

    def guarded(work: Callable[[], None]) -> None:
        with exclusive(), warnings.catch_warnings(action="ignore"):
            saved = hidden.save()
            try:
                work()
            finally:
                if hidden.restore(saved):
                    raise NotEnumerableError("the model draws from a generator other than rng")

    sets: dict[Any, DataSet] = {}
    places: dict[Any, int] = {}
    owners, rows, depths = array("q"), array("i"), array("q")

    def list_all() -> None:
        for _ in range(most):
            if (data := outcome()) is not None:
                sets.setdefault(key := key_of(data), data)
                owners.append(places.setdefault(key, len(places)))
                rows.extend([choice.start + choice.index for choice in rng.script])
                depths.append(len(rng.script))
            if not rng.advance():
                return
        raise rng.excess("the model has more outcomes than can be listed")

    guarded(lambda: _judge_size(rng, outcome))
    guarded(list_all)
    tables = [table.mass for table, _ in rng.tables.values()] + [np.ones((1, 1))]
    width = max(table.shape[1] for table in tables)
    if rng.rows * width > 4 * MOST_PROBABILITIES:
        raise NotSweepable
    mass = np.concatenate([np.broadcast_to(table, (len(table), width)) for table in tables])
    # Shorter paths are padded with the last row, whose mass is 1.
    paths = np.full((len(depths), max(depths)), rng.rows, np.int32)
    paths[np.arange(max(depths)) < np.array(depths)[:, None]] = rows
    lost = max((table.lost for table, _ in rng.tables.values()), default=0.0) * max(depths)
    return Enumeration(sets, np.array(owners), paths, mass, lost + rng.cuts * NEGLIGIBLE)


def _judge_size(rng: _Scripted, outcome: Callable[[], DataSet | None]) -> None:
    """Knuth's (1975) estimate of a tree's size, which is exact where the draws are independent."""
    rng.pick, sizes = random.Random(0).randrange, []
    for _ in range(_TRIAL_PATHS):
        outcome()
        sizes.append(rng.outcomes())
        depth, rng.script, rng.draws = len(rng.script), [], []
        if depth == 0 or (len(sizes) == 8 and (len(set(sizes)) == 1 or min(sizes) > rng.most)):
            break
    rng.pick, size = lambda count: 0, sum(sizes) / len(sizes)
    if len(set(sizes)) == 1 and size > rng.most:
        raise rng.excess(f"the model has {size:,.10g} outcomes")
    if size > 3 * rng.most:
        raise rng.excess(f"the model has roughly {size:.0e} outcomes")
