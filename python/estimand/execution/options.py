"""The settings of one run, checked."""

import secrets
from dataclasses import dataclass
from typing import Any

from estimand import _core
from estimand.errors import TooLargeError
from estimand.grid import count_of

ENGINES = ("auto", "native", "python")
# `keep="auto"` holds no more than this, counting columns that may turn out to be empty.
KEPT_BYTES = 1 << 28
MOST_REPS = 1 << 53


@dataclass(frozen=True)
class Options:
    reps: int
    seed: int
    engine: str
    workers: int
    keep: int | str
    progress: bool | str
    common_random_numbers: bool

    @classmethod
    def of(
        cls,
        reps: Any,
        seed: Any,
        engine: str,
        workers: Any,
        keep: Any,
        progress: Any,
        common_random_numbers: bool,
    ) -> "Options":
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {ENGINES}, but is {engine!r}")
        if isinstance(keep, str) and keep not in ("auto", "all"):
            raise ValueError(f"keep must be 'auto', 'all' or a number, but is {keep!r}")
        if count_of(reps, "reps") > MOST_REPS:
            raise TooLargeError(f"reps is {reps}, and the limit is 2**53")
        return cls(
            int(reps),
            secrets.randbits(63) if seed is None else count_of(seed, "seed", least=0),
            engine,
            _core.usable_cores() if workers is None else min(count_of(workers, "workers"), 1024),
            keep if isinstance(keep, str) else count_of(keep, "keep", least=0),
            progress,
            bool(common_random_numbers),
        )

    def streams(self, scenario: str) -> str:
        """What a scenario is called in its stream keys."""
        return "" if self.common_random_numbers else scenario

    def kept(self, scenarios: int, width: int) -> int:
        if self.keep == "auto":
            return min(_core.HEAD, KEPT_BYTES // (8 * width * scenarios))
        return self.reps if isinstance(self.keep, str) else min(self.keep, self.reps)
