"""Takes a study through its scenarios."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numpy.typing import NDArray

from estimand.design import Design
from estimand.errors import FallbackWarning, NotNativeError, warn
from estimand.estimate import at_level
from estimand.execution.batch import Batch
from estimand.execution.collector import NATIVE_SHARE, Collector
from estimand.execution.compile import compile_scenario
from estimand.execution.dispatch import Dispatcher
from estimand.execution.interrupts import Interrupts
from estimand.execution.job import Job, Work, run_native
from estimand.execution.log import Log
from estimand.execution.options import Options
from estimand.execution.piece import Piece
from estimand.execution.probe import probe
from estimand.execution.processes import Processes
from estimand.execution.progress import Progress
from estimand.execution.scenario import MODEL
from estimand.kept import gaps
from estimand.outcome import Outcome
from estimand.provenance import Origin
from estimand.result import Result
from estimand.trace.path import Refusal

# A batch with this much for each thread starts, and the next is prepared while it runs.
WORTH_STARTING = 0.03
# Nothing is saved while a scenario is being prepared.
_LONGEST_AHEAD = 0.5
# A first guess at the time of a native replication, for each unit of its plan's work.
_SECONDS_OF_WORK, _TALLY_WORK = 4e-10, 16


class Runner:
    """Runs in memory. `store.session.StoredRunner` adds saving and resuming."""

    def __init__(self, design: Design, options: Options) -> None:
        self.design, self.options, self.extent = design, options, options.extent
        self._origin = Origin.of(design, options)
        self.outcomes: dict[str, Outcome] = {}
        self.progress = Progress(len(self._first_span) * len(design.scenarios), options.progress)
        self.interrupts = Interrupts()
        self._processes = Processes(options.workers, self._add, self._receive)
        self._dispatcher = None if options.executor is None else Dispatcher(options.executor)
        self._open = Batch(self.extent.reps)
        self._waiting = deque(design.scenarios if self.extent.span else ())
        # The first of those that wait, where they were prepared while the threads ran.
        self._ahead: dict[str, Job | Exception] = {}
        self._next = Batch(self.extent.reps)
        self._last_seconds = 0.0
        self._reported: set[str] = set()

    @property
    def _first_span(self) -> range:
        return range(self.extent.span.start, self.extent.goal(0))

    def run(self) -> Result:
        """Whatever stops it goes on up, with what was finished as its `result`."""
        try:
            self._run()
            self._deliver(result := self.result())
        except BaseException as error:
            is_free = isinstance(getattr(error, "result", None), Result | None)
            if is_free and (self.outcomes or not isinstance(error, Exception)):
                with suppress(AttributeError):
                    error.result = self.result()  # type: ignore[attr-defined]
            raise
        return result

    def _deliver(self, result: Result) -> None:
        """Called once the run is over, if nothing stopped it."""

    def result(self) -> Result:
        design, options = self.design, self.options
        return Result(
            {name: self.outcomes[name] for name in design.scenarios if name in self.outcomes},
            design.level,
            options.seed,
            common_random_numbers=options.common_random_numbers,
            design=design,
            ledger=design.ledger,
        ).answering(self._origin)

    def _run(self) -> None:
        with self.interrupts:
            try:
                while self._waiting:
                    self.interrupts.check()
                    self._admit(self._waiting.popleft())
                    if self._open.is_full or self._is_worth_starting():
                        self._run_open()
                self._run_open()
            finally:
                with self.interrupts.held():
                    self._processes.close()
                    self.progress.close()
                    self._end()
            self.interrupts.check()

    def _end(self) -> None:
        self._close_open()

    def _admit(self, name: str) -> None:
        self._open.add(self._prepare(name, self.design))

    def _prepare(self, name: str, design: Design, keep: int | None = None) -> Job:
        if isinstance(ahead := self._ahead.pop(name, None), Exception):
            raise ahead
        if ahead is not None:
            return ahead
        options, started = self.options, time.perf_counter()
        with at_level(design.level):
            probed = probe(design, design.scenarios[name], options.seed, options.streams(name))
            each = (time.perf_counter() - started) / len(probed.sets)
            if options.engine != "python":
                compile_scenario(probed)
        scenario = probed.scenario
        for function, refusal in scenario.refusals.items():
            self._report(function, refusal, "runs")
        if scenario.is_native:
            each = (scenario.plan.work + _TALLY_WORK) * _SECONDS_OF_WORK
        if keep is None:
            keep = options.kept(len(design.scenarios), scenario.record.width)
        self._last_seconds = seconds = time.perf_counter() - started
        return Job(name, scenario, Collector.of(scenario, keep), self._first_span, each, seconds)

    def _is_untouched(self, name: str) -> bool:
        """Whether the scenario is to run from its start."""
        return True

    @property
    def _looks_ahead(self) -> bool:
        has_threads = self.options.workers > 1 and self._dispatcher is None
        return has_threads and self._last_seconds < _LONGEST_AHEAD

    def _is_worth_starting(self) -> bool:
        is_enough = self._open.native_seconds > WORTH_STARTING * self.options.workers
        return is_enough and self._looks_ahead and not self._ahead

    def _look_ahead(self) -> None:
        """Prepares one more scenario. An error in it waits for its turn."""
        if not self._ahead:
            self._next = Batch(self.extent.reps)
        if self._next.is_full or len(self._ahead) == len(self._waiting) or not self._looks_ahead:
            return
        if self._is_untouched(name := self._waiting[len(self._ahead)]):
            try:
                self._ahead[name] = job = self._prepare(name, self.design)
                self._next.add(job)
            except Exception as error:
                self._ahead[name], self._last_seconds = error, math.inf

    def _report(self, function: str, refusal: Refusal, runs: str) -> None:
        who = f"estimator {function!r}" if function in self.design.estimators else f"the {function}"
        if self.options.engine == "native":
            raise NotNativeError(f"{who} only {runs} as Python, because {refusal}")
        if function not in self._reported:
            self._reported.add(function)
            warn(f"{who} {runs} as Python, because {refusal}", FallbackWarning)

    def _run_open(self) -> None:
        jobs = self._open.jobs
        while jobs:
            self._fill(jobs)
            jobs = self._going_on(jobs) if self.extent.until else []
        with self.interrupts.held():
            self._close_open()
        self._pause()

    def _going_on(self, jobs: list[Job]) -> list[Job]:
        """Those that have not reached their targets, each with a longer span."""
        finished = self.extent.finished(self._outcomes_of(jobs), strict=True)
        jobs = [job for job, is_finished in zip(jobs, finished, strict=True) if not is_finished]
        for job in jobs:
            self._set_span(job, range(self.extent.goal(job.span.stop + 1)))
        return jobs

    def _set_span(self, job: Job, span: range) -> None:
        self.progress.expect(len(span) - len(job.span))
        job.span = span

    def _outcomes_of(self, jobs: list[Job]) -> list[Outcome]:
        return Collector.outcomes([job.collector for job in jobs], self.options.workers)

    def _fill(self, jobs: list[Job]) -> None:
        """Runs whatever is missing from the jobs' spans."""
        if self._dispatcher is not None:
            portable = [job for job in jobs if job.is_portable]
            self._dispatcher.run(_missing(portable), self._receive)
        while work := _missing([job for job in jobs if job.scenario.is_native]):
            self._run_native(work)
        self._processes.run(_missing(jobs), lambda: self.progress.remaining)
        for job in jobs:
            self._check_share(job)

    def _run_native(self, work: Work) -> None:
        before, lacking = self.progress.done, sum(len(span) for _, span in work)
        jobs = list(dict.fromkeys(job for job, _ in work))

        def advance(done: int) -> bool:
            self.interrupts.check()
            self.progress.advance(before + done - self.progress.done)
            return self._wants_pause()

        def poll(done: int) -> bool:
            self._look_ahead()
            return advance(done)

        run_native(work, self.options.workers, poll, self._check_share)
        advance(lacking - sum(len(span) for _, span in _missing(jobs)))
        self._pause()

    def _add(self, job: Job, span: range, records: NDArray[Any], log: Log) -> None:
        with self._arrival(span):
            job.collector.tally.add(span.start, records)
            job.collector.log.absorb(log)

    def _receive(self, job: Job, span: range, piece: Piece) -> None:
        with self._arrival(span):
            job.collector.add(piece)
        self._check_share(job)

    @contextmanager
    def _arrival(self, span: range) -> Iterator[None]:
        with self.interrupts.held():
            yield
        self.progress.advance(len(span))
        self._pause()

    def _wants_pause(self) -> bool:
        return False

    def _pause(self) -> None:
        """Called whenever no replication is half tallied."""
        self.interrupts.check()

    def _check_share(self, job: Job) -> None:
        scenario = job.scenario
        if scenario.graph is None:
            return
        for function, count in job.collector.log.interpreted.items():
            if count > NATIVE_SHARE * len(job.span) and function not in scenario.refusals:
                causes = [*scenario.causes.get(function, ()), *scenario.causes.get(MODEL, ())]
                cause = Refusal(
                    ", or ".join(map(str, list(dict.fromkeys(causes))[:3]))
                    or "the data differ in size or type from the first"
                )
                self._report(function, cause, "runs over 1% of its replications")

    def _close_open(self) -> None:
        jobs, self._open = self._open.jobs, Batch(self.extent.reps)
        for job, outcome in zip(jobs, self._outcomes_of(jobs), strict=True):
            if outcome.reps:
                self.outcomes[job.name] = self._closed(job, outcome)

    def _closed(self, job: Job, outcome: Outcome) -> Outcome:
        job.collector.hand_over_kept(outcome)
        job.collector.hand_over_piece(outcome, len(self.design.scenarios), bool(self.extent.shard))
        return outcome


def _missing(jobs: list[Job]) -> Work:
    return [(job, gap) for job in jobs for gap in gaps(job.span, job.collector.done)]
