"""Takes a study through its scenarios."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from estimand import _core
from estimand.design import Design
from estimand.errors import FallbackWarning, NotNativeError, warn
from estimand.estimate import alpha_of, at_level
from estimand.execution.compile import compile_scenario
from estimand.execution.log import Log
from estimand.execution.options import Options
from estimand.execution.probe import probe
from estimand.execution.processes import Processes
from estimand.execution.progress import Progress
from estimand.execution.scenario import MODEL, Scenario
from estimand.outcome import Message, Outcome
from estimand.trace.path import Refusal

# Native scenarios share the threads in batches, which hold their errors for the medians at once.
BATCH_SCENARIOS, BATCH_BYTES = 256, 1 << 26
# A function that needs Python more often than this is reported as running in Python.
NATIVE_SHARE = 0.01


@lru_cache(maxsize=16)
def critical_values(level: float) -> _core.Level:
    return _core.Level(alpha_of(level))


@dataclass
class Job:
    name: str
    scenario: Scenario
    tally: _core.Tally
    log: Log = field(default_factory=Log)


class Runner:
    def __init__(self, design: Design, options: Options) -> None:
        self.design, self.options = design, options
        self.outcomes: dict[str, Outcome] = {}
        self.progress = Progress(options.reps * len(design.scenarios), options.progress)
        self._processes = Processes(options.workers)
        self._open: list[Job] = []
        self._reported: set[str] = set()

    def run(self) -> None:
        """However it ends, `outcomes` holds what was finished."""
        try:
            for name in self.design.scenarios:
                self._open.append(job := self._prepare(name))
                if not job.scenario.is_native or self._batch_is_full():
                    self._run_open()
            self._run_open()
        finally:
            self._close_open()
            self._processes.close()
            self.progress.close()

    def _prepare(self, name: str) -> Job:
        design, options = self.design, self.options
        with at_level(design.level):
            probed = probe(design, design.scenarios[name], options.seed, options.streams(name))
            if options.engine != "python":
                compile_scenario(probed)
        scenario = probed.scenario
        for function, refusal in scenario.refusals.items():
            self._report(function, refusal, "runs")
        keep = options.kept(len(design.scenarios), scenario.record.width)
        return Job(name, scenario, scenario.record.tally(critical_values(design.level), keep))

    def _report(self, function: str, refusal: Refusal, runs: str) -> None:
        who = f"estimator {function!r}" if function in self.design.estimators else f"the {function}"
        if self.options.engine == "native":
            raise NotNativeError(f"{who} only {runs} as Python, because {refusal}")
        if function not in self._reported:
            self._reported.add(function)
            warn(f"{who} {runs} as Python, because {refusal}", FallbackWarning)

    def _batch_is_full(self) -> bool:
        errors = sum(cell.size for job in self._open for cell in job.scenario.record.cells)
        rows = sum(job.scenario.plan.bytes + job.scenario.data_bytes for job in self._open)
        return (
            len(self._open) >= BATCH_SCENARIOS
            or rows + 8 * errors * min(self.options.reps, _core.HEAD) > BATCH_BYTES
        )

    def _run_open(self) -> None:
        span = range(self.options.reps)
        self._run_native([(job, span) for job in self._open if job.scenario.is_native])
        for job in self._open:
            if not job.scenario.is_native:
                later = self.progress.total - self.progress.done - len(span)
                self._processes.run(
                    job.scenario, span, job.tally, job.log, later, self.progress.advance
                )
            self._check_share(job)
        self._close_open()

    def _run_native(self, spans: list[tuple[Job, range]]) -> None:
        if not spans:
            return
        before = self.progress.done

        def advance(done: int) -> None:
            self.progress.advance(before + done - self.progress.done)

        def replay(index: int, replications: list[int], records: NDArray[Any]) -> None:
            job = spans[index][0]
            job.scenario.replay(replications, records.reshape(len(replications), -1), job.log)
            self._check_share(job)

        jobs = [(job.scenario.plan, job.tally, span.start, span.stop) for job, span in spans]
        _core.run(jobs, self.options.workers, advance, replay)
        advance(sum(len(span) for _, span in spans))

    def _check_share(self, job: Job) -> None:
        scenario = job.scenario
        if scenario.graph is None:
            return
        for function, count in job.log.interpreted.items():
            if count > NATIVE_SHARE * self.options.reps and function not in scenario.refusals:
                causes = [*scenario.causes.get(function, ()), *scenario.causes.get(MODEL, ())]
                cause = Refusal(
                    ", or ".join(map(str, list(dict.fromkeys(causes))[:3]))
                    or "the data differ in size or type from the first"
                )
                self._report(function, cause, "runs over 1% of its replications")

    def _close_open(self) -> None:
        while self._open:
            job = self._open.pop()
            scenario = job.scenario
            errors = [None, *(scenario.graph.errors if scenario.graph else ())]
            outcome = Outcome.of(scenario.parameters, scenario.record, job.tally, errors)
            outcome.messages += [Message(*key, *entry) for key, entry in job.log.messages.items()]
            often = {
                function
                for function, count in job.log.interpreted.items()
                if count > NATIVE_SHARE * outcome.reps
            }
            outcome.interpreted = frozenset(often | set(scenario.refusals))
            outcome.fixed_truths, outcome.truth_mcse = scenario.fixed_truths, scenario.truth_mcse
            if outcome.reps:
                self.outcomes[job.name] = outcome
