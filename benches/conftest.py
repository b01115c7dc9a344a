"""Times rivals at the same work in one run, and prints a table of the ratios."""

import os
from collections import defaultdict

import pytest

for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_variable] = "1"

OURS = "estimand"
# Table, then case, then rival: the seconds for one unit of work.
_TIMES = defaultdict(lambda: defaultdict(dict))


@pytest.fixture
def one_core():
    """JAX has no setting for its threads."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture
def race(benchmark, request):
    """Times `run`, which does `units` of the case's work, and returns what it returns."""

    def time(case, rival, run, units=1, rounds=3, warm=True):
        benchmark.group = case
        result = benchmark.pedantic(run, rounds=rounds, warmup_rounds=int(warm))
        if benchmark.stats:
            table = request.node.originalname.removeprefix("test_").replace("_", " ")
            _TIMES[table][case][rival] = benchmark.stats.stats.min / units
        return result

    return time


def _duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]:
        if seconds >= size or unit == "ns":
            return f"{seconds / size:.3g} {unit}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    for table, cases in _TIMES.items():
        rivals = list(dict.fromkeys(rival for times in cases.values() for rival in times))
        lines = [[table, *rivals, "best other ÷ ours"], ["---", *["--:"] * (len(rivals) + 1)]]
        product, count = 1.0, 0
        for case, times in cases.items():
            others = [time for rival, time in times.items() if rival != OURS]
            ratio = min(others) / times[OURS] if others and OURS in times else None
            product, count = (product * ratio, count + 1) if ratio else (product, count)
            cells = [_duration(times[rival]) if rival in times else "" for rival in rivals]
            lines.append([case, *cells, f"{ratio:.2f}" if ratio else ""])
        if count > 1:
            lines.append(["geometric mean", *[""] * len(rivals), f"{product ** (1 / count):.2f}"])
        terminalreporter.write_line("\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines))
