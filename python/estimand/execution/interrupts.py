"""Turns Ctrl-C and SIGTERM into exceptions that never land in the middle of the bookkeeping."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_USUAL: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Interrupts:
    """A handler that the program set for itself is left in charge."""

    def __init__(self) -> None:
        self._caught: BaseException | None = None
        self._holding = False
        self._taken: list[signal.Signals] = []
        self._process = os.getpid()

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            self._taken = [one for one, usual in _USUAL.items() if signal.getsignal(one) is usual]
        for number in self._taken:
            signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._taken:
            signal.signal(number, _USUAL[number])

    def _handle(self, number: int, _: Any) -> None:
        if os.getpid() != self._process:
            # An executor forked this process during the run.
            self.__exit__()
            signal.raise_signal(number)
        # A SystemExit, so that `except KeyboardInterrupt` does not outlive a scheduler's order.
        self._caught = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        self.check()

    def check(self) -> None:
        """Raises an interrupt that was held back, or that a bare `except:` swallowed."""
        if self._caught is not None and not self._holding:
            raise self._caught

    @contextmanager
    def held(self) -> Iterator[None]:
        """An interrupt that comes meanwhile waits for the next `check`."""
        before, self._holding = self._holding, True
        try:
            yield
        finally:
            self._holding = before
