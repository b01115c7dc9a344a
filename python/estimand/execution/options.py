"""The settings of one run, checked."""

import secrets
from dataclasses import dataclass
from typing import Any

from estimand import _core
from estimand.execution.extent import Extent
from estimand.grid import count_of

ENGINES = ("auto", "native", "python")
# `keep="auto"` holds no more than this, counting columns that may turn out to be empty.
KEPT_BYTES = 1 << 28


@dataclass(frozen=True)
class Options:
    extent: Extent
    seed: int
    engine: str
    workers: int
    keep: int | str
    progress: bool | str
    common_random_numbers: bool
    executor: Any = None

    @classmethod
    def of(
        cls,
        extent: Extent,
        seed: Any,
        engine: str,
        workers: Any,
        keep: Any,
        progress: Any,
        common_random_numbers: bool,
        executor: Any = None,
    ) -> "Options":
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {ENGINES}, but is {engine!r}")
        if isinstance(keep, str) and keep not in ("auto", "all"):
            raise ValueError(f"keep must be 'auto', 'all' or a number, but is {keep!r}")
        if progress not in (True, False, "auto"):
            raise ValueError(f"progress must be True, False or 'auto', but is {progress!r}")
        if extent.shard and seed is None:
            raise ValueError("shard needs a seed, so that all the shards are of one study")
        if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
            raise TypeError(
                "executor must be an object with submit(), such as a Dask Client or a "
                f"ProcessPoolExecutor, but is {executor!r}"
            )
        return cls(
            extent,
            secrets.randbits(63) if seed is None else count_of(seed, "seed", least=0),
            engine,
            _core.usable_cores() if workers is None else min(count_of(workers, "workers"), 1024),
            keep if isinstance(keep, str) else count_of(keep, "keep", least=0),
            progress,
            bool(common_random_numbers),
            executor,
        )

    def streams(self, scenario: str) -> str:
        """What a scenario is called in its stream keys."""
        return "" if self.common_random_numbers else scenario

    def kept(self, scenarios: int, width: int) -> int:
        if self.keep == "auto":
            return min(_core.HEAD, affordable(scenarios, width))
        return self.extent.reps if isinstance(self.keep, str) else min(self.keep, self.extent.reps)


def affordable(scenarios: int, width: int) -> int:
    """How many records of each scenario the memory budget allows."""
    return KEPT_BYTES // (8 * width * scenarios)
