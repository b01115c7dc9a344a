"""The scenarios that share the workers at one time."""

from dataclasses import dataclass, field

from estimand import _core
from estimand.execution.job import Job

MOST_SCENARIOS = 256
# Threads start cheaply, and scenarios that are held longer burden the garbage collector.
MOST_NATIVE = 32
# Their plans and data, and their errors for the medians, are all held at once.
MOST_BYTES = 1 << 26
# Nothing of a batch runs until it is all prepared.
MOST_PREPARING_SECONDS = 1.0


@dataclass
class Batch:
    # The most that a scenario may run.
    reps: int
    jobs: list[Job] = field(default_factory=list)
    # About how long their native work would take one thread.
    native_seconds: float = 0.0
    _native: int = 0
    _bytes: int = 0
    _preparing: float = 0.0

    def add(self, job: Job) -> None:
        scenario = job.scenario
        errors = sum(cell.size for cell in scenario.record.cells) * min(self.reps, _core.HEAD)
        self._bytes += (
            8 * errors + scenario.data_bytes + (scenario.plan.bytes if scenario.graph else 0)
        )
        self._preparing += job.seconds
        self._native += scenario.is_native
        self.native_seconds += scenario.is_native * job.each * len(job.span)
        self.jobs.append(job)

    @property
    def is_full(self) -> bool:
        return (
            len(self.jobs) >= MOST_SCENARIOS
            or self._native >= MOST_NATIVE
            or self._bytes > MOST_BYTES
            or self._preparing > MOST_PREPARING_SECONDS
        )
