import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import estimand as es

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reference cases that are kept beside the repository, not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared folder")
    return folder


@pytest.fixture(scope="session")
def load_module():
    """Imports a file by its path, without leaving bytecode beside it."""

    def load(path):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)
            spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture(scope="session")
def both_engines():
    """Runs a study natively and as Python, checks that they agree, and gives the native result."""

    def run(model, estimators, estimand=None, *, reps=64, rtol=1e-7, engine="native", **options):
        settings = {"reps": reps, "seed": 11, "workers": 1, **options}
        native = es.simulate(model, estimators, estimand, engine=engine, **settings)
        python = es.simulate(model, estimators, estimand, engine="python", **settings)
        fields = ["value", "se", "lower", "upper", "pvalue"]
        ours, theirs = (result.replicates()[fields].to_numpy() for result in (native, python))
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-3 * rtol)
        return native

    return run
