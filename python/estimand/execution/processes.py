"""Runs scenarios that need Python, in this process or, when that pays, in several."""

import pickle
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from estimand.execution.dispatch import TASK_SECONDS, Dispatcher
from estimand.execution.job import Job, Work, run_python
from estimand.execution.log import Log
from estimand.execution.piece import Piece

# Starting processes takes about half of this.
WORTH_STARTING = 1.5
# A worker whose parent was killed ends after this long.
_IDLE_SECONDS = 120
_FIRST_SIZE, _GROWTH = 4, 8
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Processes:
    def __init__(
        self,
        workers: int,
        add: Callable[[Job, range, NDArray[Any], Log], None],
        receive: Callable[[Job, range, Piece], None],
    ) -> None:
        self.workers, self._add, self._receive = workers, add, receive
        self._dispatcher: Dispatcher | None = None

    def close(self) -> None:
        if self._dispatcher is not None:
            self._dispatcher.executor.shutdown(kill_workers=True)

    def run(self, work: Work, remaining: Callable[[], int]) -> None:
        """`remaining` gives the replications that the whole study is sure to need yet."""
        queue, size, may_share = deque(work), _FIRST_SIZE, self.workers > 1
        while queue:
            job, span = queue.popleft()
            size = min(size, job.task_size(span.start, TASK_SECONDS))
            part, started = span[:size], time.perf_counter()
            records, log = run_python(job.scenario, part)
            job.each = (time.perf_counter() - started) / len(part)
            self._add(job, part, records, log)
            wanted = job.task_size(part.stop, TASK_SECONDS / 2)
            # The first calls are slow for reasons of their own.
            is_timed = wanted <= _GROWTH * size or part == span
            if rest := span[size:]:
                queue.appendleft((job, rest))
            size = min(wanted, _GROWTH * size) if rest else _FIRST_SIZE
            if may_share and is_timed and self._pays(job.each, queue, remaining()):
                may_share = False
                queue = self._share(queue)

    def _pays(self, each: float, queue: deque[tuple[Job, range]], remaining: int) -> bool:
        if self._dispatcher is None and each * remaining <= WORTH_STARTING:
            return False
        return each * sum(len(span) for _, span in queue) > TASK_SECONDS / 2

    def _share(self, queue: deque[tuple[Job, range]]) -> deque[tuple[Job, range]]:
        """Returns what must run in this process."""
        can_go = {job: _can_leave(job) for job, _ in queue}
        if shared := [(job, span) for job, span in queue if can_go[job]]:
            self._started().run(shared, self._receive)
        return deque((job, span) for job, span in queue if not can_go[job])

    def _started(self) -> Dispatcher:
        if self._dispatcher is None:
            import loky

            pool = loky.ProcessPoolExecutor(
                self.workers,
                timeout=_IDLE_SECONDS,
                initializer=signal.signal,
                initargs=(signal.SIGINT, signal.SIG_IGN),
                env=_ONE_THREAD,
            )
            self._dispatcher = Dispatcher(pool, is_local=True, workers=self.workers)
        return self._dispatcher


def _can_leave(job: Job) -> bool:
    """A function may hold something that cannot be pickled, such as a lock."""
    try:
        return job.is_portable and bool(job.pickled)
    except (pickle.PicklingError, TypeError):
        return False
