"""A Monte Carlo study: a model, some estimators, and the number that they aim at."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from estimand.design import Design
from estimand.execution.extent import Extent
from estimand.execution.options import Options
from estimand.execution.runner import Runner
from estimand.measures import warn_of_noisy_truths
from estimand.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from estimand.theory.ledger import Ledger


class Study:
    """A study that can be run any number of times.

    Args:
        model: a function of `rng` and a scenario's parameters that draws one data set.
        estimators: a function of the data, a list of them, or a dict of them by name.
        estimand: the true value: a number or array, the name of a parameter or of something that
            the model returns, a function of such names, or a dict of any of these.
        grid: the scenarios: a dict of values to cross, a list of dicts or a DataFrame.
        level: of the intervals and tests.
        loss: `loss(estimate, truth)`, whose mean is the risk. Squared error by default.
        ledger: an `es.Ledger`, which says what the estimand has to do with the scientific target.
    """

    def __init__(
        self,
        model: Any,
        estimators: Any,
        estimand: Any = None,
        *,
        grid: Any = None,
        level: float = 0.95,
        loss: Any = None,
        ledger: "Ledger | None" = None,
    ) -> None:
        self.design = Design.of(model, estimators, estimand, grid, level, loss, ledger)

    @classmethod
    def of(cls, design: Design) -> "Study":
        study = cls.__new__(cls)
        study.design = design
        return study

    def run(
        self,
        reps: float = 10_000,
        *,
        seed: int | None = None,
        engine: str = "auto",
        workers: int | None = None,
        keep: float | str = "auto",
        progress: bool | str = "auto",
        common_random_numbers: bool = False,
        until: dict[str, float] | None = None,
        store: str | PathLike[str] | None = None,
        executor: Any = None,
        shard: tuple[int, int] | None = None,
    ) -> Result:
        """Runs `reps` replications of each scenario.

        Ctrl-C raises `KeyboardInterrupt` and SIGTERM raises `SystemExit`. Either, like any error
        that stops the run, has what was finished as its `.result`.

        Args:
            seed: with none, the store's is used, or one is drawn and recorded in the result.
            engine: "auto" runs each function natively where it can, "native" raises
                `NotNativeError` where it cannot, and "python" runs all as they stand.
            workers: threads, or processes for Python functions. By default, every usable core.
            keep: the replications of each scenario to hold: "auto", "all" or a number.
            progress: whether to show a bar; "auto" does on long interactive runs.
            common_random_numbers: whether all scenarios share their random numbers.
            until: Monte Carlo SEs, such as `{"coverage": 0.001}`. Each scenario stops once every
                estimator has reached them, and `reps` is the cap.
            store: a folder to save to as the run goes. The same call again resumes, and a larger
                one adds only what is new.
            executor: a Dask `Client`, or anything else with `submit()`, to run the replications.
            shard: `(i, n)`, to run part `i` of `n`, counting from 0. `es.merge` joins the parts.
        """
        extent = Extent.of(reps, until, shard)
        options = Options.of(
            extent, seed, engine, workers, keep, progress, common_random_numbers, executor
        )
        if self.design.likelihood is not None:
            self.design.likelihood.warn_if_not_identified(self.design)
        if store is None:
            result = Runner(self.design, options).run()
        else:
            from estimand.store.folder import Store
            from estimand.store.session import StoredRunner

            with Store.locked(store) as folder:
                if seed is None and folder.stored and folder.stored.seed is not None:
                    options = replace(options, seed=folder.stored.seed)
                result = StoredRunner(self.design, options, folder).run()
        warn_of_noisy_truths(list(result.outcomes.values()))
        return result

    def exact(self) -> Result:
        """A result with no Monte Carlo error, by enumerating a discrete model's outcomes."""
        from estimand.theory.exact import exact

        return exact(self.design)

    def bayes_risk(
        self, priors: dict[str, Any], *, reps: float = 100_000, seed: int | None = None
    ) -> "pd.DataFrame":
        """Each estimator's risk, averaged over SciPy distributions for some parameters."""
        from estimand.theory.decisions import bayes_risk

        return bayes_risk(self.design, priors, reps, seed)

    def worst_case(
        self,
        bounds: dict[str, tuple[float, float]],
        *,
        reps: float = 100_000,
        seed: int | None = None,
    ) -> "pd.DataFrame":
        """Each estimator's largest risk over ranges of some parameters, and where it occurs."""
        from estimand.theory.decisions import worst_case

        return worst_case(self.design, bounds, reps, seed)

    def sample_size(
        self,
        target: dict[str, float],
        *,
        over: str = "n",
        bounds: tuple[int, int] = (2, 100_000),
        reps: float = 100_000,
        seed: int | None = None,
    ) -> "pd.DataFrame":
        """The smallest sample size that reaches a target such as `{"rejection_rate": 0.8}`."""
        from estimand.theory.sample_size import sample_size

        return sample_size(self.design, target, over, bounds, reps, seed)


def simulate(model: Any, estimators: Any, estimand: Any = None, **options: Any) -> Result:
    """`Study(...).run(...)` in one call, with the options of both."""
    design = {
        name: options.pop(name) for name in ("grid", "level", "loss", "ledger") if name in options
    }
    return Study(model, estimators, estimand, **design).run(**options)
