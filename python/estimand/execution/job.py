"""A scenario in the course of its run, and the two ways to run some of it in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from estimand import _core
from estimand.execution.collector import Collector
from estimand.execution.log import Log
from estimand.execution.scenario import Scenario
from estimand.trace.dispatch import OUTSIDE

# The records that a task holds at once.
LARGEST_TASK_BYTES = 1 << 24


@dataclass(eq=False)
class Job:
    name: str
    scenario: Scenario
    collector: Collector
    # The replications to have run before the next pause.
    span: range
    # The seconds that one replication takes: a guess, until some have been timed.
    each: float = 0.0
    # How long it took to prepare.
    seconds: float = 0.0
    # What a store calls it.
    entry: str | None = None

    @property
    def is_portable(self) -> bool:
        """Its changes to the user's own variables would be lost in another process."""
        return not any(refusal.cause == OUTSIDE for refusal in self.scenario.refusals.values())

    @cached_property
    def pickled(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(self.scenario))

    def task_size(self, first: int, seconds: float) -> int:
        size = max(1, int(seconds / max(self.each, 1e-10)))
        if self.scenario.is_native and first >= max(self.collector.keep, _core.HEAD):
            return size
        return min(size, max(1, LARGEST_TASK_BYTES // (8 * self.scenario.record.width)))


Work = list[tuple[Job, range]]


def run_python(scenario: Scenario, span: range) -> tuple[NDArray[Any], Log]:
    log = Log()
    return scenario.records(span.start, len(span), log).reshape(-1), log


def run_native(
    work: Sequence[tuple[Job, range]],
    workers: int,
    progress: Callable[[int], object],
    replaying: Callable[[Job], None],
) -> None:
    """`replaying` is told of each call on Python. A true `progress` ends the run early."""

    def replay(index: int, replications: list[int], records: NDArray[Any]) -> None:
        job, log = work[index][0], Log()
        replaying(job)
        job.scenario.replay(replications, records.reshape(len(replications), -1), log)
        job.collector.log.absorb(log)

    jobs = [(job.scenario.plan, job.collector.tally, span.start, span.stop) for job, span in work]
    _core.run(jobs, workers, progress, replay)
