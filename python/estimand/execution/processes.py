"""Runs scenarios that need Python, in this process or, when that pays, in several."""

import pickle
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand import _core
from estimand.execution.log import Log
from estimand.execution.scenario import Scenario
from estimand.trace.dispatch import OUTSIDE

# A task's length: long beside the cost of sending it, and short beside a wait for Ctrl-C.
TASK_SECONDS = 0.1
LARGEST_TASK_BYTES = 1 << 24
# Starting processes takes about half of this.
WORTH_STARTING = 1.5
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

Chunk = tuple[NDArray[Any], Log]


def _records(scenario: Scenario, first: int, count: int) -> Chunk:
    log = Log()
    return scenario.records(first, count, log), log


@lru_cache(maxsize=2)
def unpickled(blob: bytes) -> Any:
    return pickle.loads(blob)


def _remote_records(blob: bytes, first: int, count: int) -> Chunk | None:
    """None on any error: the parent then runs the range itself, and raises with a true traceback."""
    try:
        return _records(unpickled(blob), first, count)
    except Exception:
        return None


class Processes:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._pool: Any = None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)

    def run(
        self,
        scenario: Scenario,
        span: range,
        tally: _core.Tally,
        log: Log,
        later: int,
        advance: Callable[[int], None],
    ) -> None:
        """Tallies a span. `later` replications of other scenarios are still to come."""
        held: list[Chunk] = []
        first, count = span.start, 0
        try:
            for chunk in self._chunks(scenario, span, later):
                held.append(chunk)
                count += len(chunk[0])
                if count >= _core.BLOCK:
                    records, whole = (
                        np.concatenate([records for records, _ in held]),
                        count - count % _core.BLOCK,
                    )
                    held, count, first = [(records[whole:], Log())], count - whole, first + whole
                    tally.add(first - whole, records[:whole].reshape(-1))
                log.absorb(chunk[1])
                advance(len(chunk[0]))
        finally:
            if held:
                tally.add(first, np.concatenate([records for records, _ in held]).reshape(-1))

    def _chunks(self, scenario: Scenario, span: range, later: int) -> Iterator[Chunk]:
        first, size = span.start, 4
        largest = max(1, LARGEST_TASK_BYTES // (8 * scenario.record.width))
        # Its changes to the user's own variables would be lost in another process.
        shareable = self.workers > 1 and not any(
            refusal.cause == OUTSIDE for refusal in scenario.refusals.values()
        )
        while first < span.stop:
            count, started = min(size, span.stop - first), time.perf_counter()
            chunk = _records(scenario, first, count)
            each = (time.perf_counter() - started) / count
            yield chunk
            first += count
            wanted = int(np.clip(TASK_SECONDS / each, 1, largest))
            settled, size = wanted <= 8 * size, min(wanted, 8 * size)
            left = span.stop - first
            worthwhile = (
                each * left > TASK_SECONDS if self._pool else each * (left + later) > WORTH_STARTING
            )
            if shareable and settled and worthwhile and left:
                blob = _pickled(scenario)
                if shareable := blob is not None:
                    yield from self._shared(
                        scenario, blob, range(first, span.stop), min(size, -(-left // self.workers))
                    )
                    return

    def _shared(self, scenario: Scenario, blob: Any, span: range, size: int) -> Iterator[Chunk]:
        import loky

        if self._pool is None:
            ignore = (signal.SIGINT, signal.SIG_IGN)
            self._pool = loky.ProcessPoolExecutor(
                self.workers, initializer=signal.signal, initargs=ignore, env=_ONE_THREAD
            )
        tasks = ((first, min(size, span.stop - first)) for first in span[::size])
        running: deque[Any] = deque()
        while True:
            while len(running) < 3 * self.workers and (task := next(tasks, None)):
                running.append((task, self._pool.submit(_remote_records, blob, *task)))
            if not running:
                return
            task, future = running.popleft()
            try:
                chunk = future.result()
            except loky.BrokenProcessPool as error:
                raise RuntimeError(
                    f"a worker process crashed in or after rep={task[0]}; with workers=1 the functions run in this process"
                ) from error
            yield chunk or _records(scenario, *task)


def _pickled(scenario: Scenario) -> bytes | None:
    """None where a function holds something that cannot leave this process, such as a lock."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(scenario))
    except (pickle.PicklingError, TypeError):
        return None
