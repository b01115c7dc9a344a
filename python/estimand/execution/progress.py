"""A progress bar that appears only once a run has proved long."""

import sys
import time
from typing import Any

# Seconds before an automatic bar appears.
DELAY = 2.0


class Progress:
    def __init__(self, total: int, setting: bool | str) -> None:
        interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
        shown = interactive if setting == "auto" else setting
        self._due = time.monotonic() + (DELAY if setting == "auto" else 0) if shown else None
        # A log file keeps every redrawing.
        self._interval = 0.1 if interactive else 10.0
        self.total, self.done = total, 0
        self._bar: Any = None

    @property
    def remaining(self) -> int:
        return self.total - self.done

    def expect(self, replications: int) -> None:
        """That many more are to run than was thought, or fewer if it is negative."""
        self.total += replications

    def advance(self, replications: int) -> None:
        self.done += replications
        if self._bar is None and self._due is not None and time.monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                total=self.total,
                initial=self.done,
                unit=" reps",
                unit_scale=True,
                mininterval=self._interval,
            )
        if self._bar is not None:
            self._bar.total = self.total
            self._bar.update(self.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.total = self.total
            self._bar.close()
