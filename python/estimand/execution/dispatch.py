"""Sends ranges of replications to an executor, a bounded number at a time."""

import pickle
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from estimand import _core
from estimand.execution.collector import Collector
from estimand.execution.job import Job, Work, run_native, run_python
from estimand.execution.piece import Piece
from estimand.execution.scenario import Scenario
from estimand.grid import in_words

# A task's length: long beside the cost of sending it, and short beside a wait for Ctrl-C.
TASK_SECONDS = 0.2
# Tasks grow with a large cluster, so that this process is left this long for each.
_HANDLING_SECONDS = 0.002
# And with the data that the functions carry, which go with every task.
_SECONDS_OF_BYTE = 5e-8
FEWEST_IN_FLIGHT, MOST_IN_FLIGHT = 6, 1024
_BUILD = (_core.VERSION, _core.STREAM_VERSION)


@lru_cache(maxsize=4)
def _unpickled(blob: bytes) -> Any:
    return pickle.loads(blob)


def _piece(scenario: Scenario, span: range, keep: int) -> Piece:
    job = Job("", scenario, Collector.of(scenario, keep), span)
    if scenario.is_native:
        run_native([(job, span)], 1, lambda _: False, lambda _: None)
    else:
        records, job.collector.log = run_python(scenario, span)
        job.collector.tally.add(span.start, records)
    return job.collector.piece()


def replications(
    build: tuple[str, int], blob: bytes, first: int, stop: int, keep: int
) -> tuple[Piece | str, float]:
    """The task. An error comes back as its text, since it may not survive pickling."""
    try:
        if build != _BUILD:
            raise RuntimeError(f"a worker has estimand {_BUILD[0]}, and the study has {build[0]}")
        scenario = _unpickled(blob)
        started = time.perf_counter()
        return _piece(scenario, range(first, stop), keep), time.perf_counter() - started
    except Exception:
        return traceback.format_exc(), 0.0


class Dispatcher:
    """`is_local` says that this process may stand in for a worker which cannot run a function."""

    def __init__(self, executor: Any, is_local: bool = False, workers: int = 0) -> None:
        self.executor, self.is_local = executor, is_local
        self._window = self._least = max(FEWEST_IN_FLIGHT, 3 * workers)
        self._since, self._busy, self._count = time.perf_counter(), 0.0, 0

    def run(self, work: Work, receive: Callable[[Job, range, Piece], None]) -> None:
        tasks = self._tasks(work)
        running: deque[tuple[Job, range, Any]] = deque()
        self._since, self._busy, self._count = time.perf_counter(), 0.0, 0
        try:
            while True:
                while len(running) < self._window and (task := next(tasks, None)):
                    running.append((*task, self._submit(*task)))
                if not running:
                    return
                piece = self._result(*running[0])
                receive(*running.popleft()[:2], piece)
        except BaseException as error:
            # A process pool that is shutting down trips over futures that were cancelled.
            if not self.is_local and not isinstance(error.__cause__, BrokenExecutor):
                for _, _, future in running:
                    # Only `result` is asked of a future, and its cluster may be gone.
                    with suppress(Exception):
                        future.cancel()
            raise

    def _tasks(self, work: Work) -> Iterator[tuple[Job, range]]:
        """Each is sized when it is sent, by what the earlier ones took."""
        for place, (job, span) in enumerate(work):
            first = span.start
            while first < span.stop:
                sending = self._window * _HANDLING_SECONDS + len(job.pickled) * _SECONDS_OF_BYTE
                size = job.task_size(first, max(TASK_SECONDS, sending))
                if len(work) - place < self._window:
                    # Shorter towards the end, so that the workers finish together.
                    size = min(size, max((span.stop - first) // self._window, size // 8, 1))
                stop = first + size
                stop = min(span.stop, stop - stop % _core.BLOCK if size >= _core.BLOCK else stop)
                yield job, range(first, stop)
                first = stop

    def _submit(self, job: Job, span: range) -> Any:
        arguments = _BUILD, job.pickled, span.start, span.stop, job.collector.keep
        with _naming_a_crash(job, span):
            return self.executor.submit(replications, *arguments)

    def _result(self, job: Job, span: range, future: Any) -> Piece:
        with _naming_a_crash(job, span):
            piece, seconds = future.result()
        if isinstance(piece, str):
            # Run here, a function that raises does so with the user's own traceback.
            remote, piece = piece, _piece(job.scenario, span, job.collector.keep)
            if not self.is_local:
                raise RuntimeError(
                    "the study runs in this process but fails on the executor, whose workers "
                    f"need the same packages, modules and files:\n{remote}"
                )
        else:
            job.each = seconds / len(span)
            self._adapt(seconds)
        return piece

    def _adapt(self, seconds: float) -> None:
        """An executor does not say how large it is, but its time in tasks over ours does."""
        self._busy, self._count = self._busy + seconds, self._count + 1
        if self._count >= self._window:
            now = time.perf_counter()
            workers = self._busy / max(now - self._since, 1e-6)
            self._window = min(MOST_IN_FLIGHT, max(self._least, round(3 * workers)))
            self._since, self._busy, self._count = now, 0.0, 0


@contextmanager
def _naming_a_crash(job: Job, span: range) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        where = f" of {in_words(job.scenario.parameters)}" if job.scenario.parameters else ""
        raise RuntimeError(
            f"a worker process crashed, or the executor stopped, in or after rep={span.start}"
            f"{where} ({type(error).__name__}). With workers=1 and no executor, the functions "
            "run in this process."
        ) from error
