import subprocess
import sys
import textwrap
from functools import partial

import pytest

import estimand as es


@pytest.fixture(params=["native", "python"])
def engine(request):
    return request.param


@pytest.fixture
def simulate(engine):
    """A small seeded run, once on each engine."""
    return partial(es.simulate, reps=200, seed=1, engine=engine, workers=1)


@pytest.fixture
def script(tmp_path):
    """Runs text as a user's script, in a process of its own, and gives what it printed."""

    def run(text):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np\nimport estimand as es\n" + textwrap.dedent(text))
        done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
