"""Studies that the tests and their worker processes share."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd

import estimand as es


def normal(rng, n, mu=1.0):
    return rng.normal(mu, 1, n)


def t_interval(x):
    return es.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1)


def picky(x):
    if x[0] < 0:
        raise es.EstimationError("the first is negative")
    return x[0]


def median(x):
    return np.median(x)


def sized(*sizes, estimators=(t_interval, picky)):
    return es.Study(normal, list(estimators), "mu", grid={"n": list(sizes)})


def logged(x, log):
    """Leaves one byte in a file for each call."""
    with open(log, "ab") as file:
        file.write(b".")
    return x.mean()


def calls(log):
    """Since it was last asked."""
    count = log.stat().st_size if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def fatal(x, parent, marker, beyond):
    """Kills the first worker process that meets a rare data set, or every one without a marker."""
    if x[0] > beyond and os.getpid() != parent and not (marker and Path(marker).exists()):
        if marker:
            Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return x.mean()


def assert_same(ours, theirs, replicates=True):
    """To the last bit."""
    tables = ["summary", "failures"] + ["replicates"] * replicates
    for table in tables:
        pd.testing.assert_frame_equal(
            getattr(ours, table)(), getattr(theirs, table)(), check_exact=True
        )
    for one, other in zip(ours.outcomes.values(), theirs.outcomes.values(), strict=True):
        np.testing.assert_array_equal(one.pairs, other.pairs)
    assert (ours.seed, ours.complete, ours.engines) == (
        theirs.seed,
        theirs.complete,
        theirs.engines,
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def run_saving_often(folder, sizes, options):
    """For a child process."""
    from estimand.store import session

    session.SAVE_SECONDS = 0.0
    sized(*sizes).run(store=folder, **options)
