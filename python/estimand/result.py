"""The result of a study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from estimand.design import Design
from estimand.estimate import Estimate, at_level
from estimand.execution import until
from estimand.execution.log import Log
from estimand.execution.scenario import MODEL, draw
from estimand.execution.truths import model_routine
from estimand.grid import Parameters, count_of
from estimand.measures import COLUMNS, Column, Row, measure
from estimand.outcome import Outcome
from estimand.provenance import Origin, sources_of, versions

if TYPE_CHECKING:
    import pandas as pd

    from estimand.report.plots import Plots
    from estimand.theory.ledger import Ledger

_REPLICATE_FIELDS = ("value", "se", "lower", "upper", "pvalue")


@dataclass(repr=False, eq=False)
class Result:
    """Print it for a table of the measures, or take them from `summary()`.

    Attributes:
        seed: the seed that was used.
        complete: whether all that was asked for ran.
        versions: of this package, its random streams, Python, NumPy and SciPy, when it was made.
    """

    outcomes: dict[str, Outcome]
    level: float
    seed: int | None = None
    complete: bool = True
    common_random_numbers: bool = False
    design: Design | None = None
    ledger: "Ledger | None" = None
    # Whether the outcomes were enumerated, and anything else that a reader must be told.
    exact: bool = False
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=lambda: dict(versions()))
    origin: Origin | None = None

    def answering(self, origin: Origin) -> "Result":
        """Marks it as the result of that call, whole or not."""
        outcomes, self.origin = list(self.outcomes.values()), origin
        self.complete = origin.extent.is_complete(outcomes, len(origin.scenarios))
        self.notes = origin.extent.notes(outcomes)
        return self

    @property
    def until(self) -> dict[str, float] | None:
        """The Monte Carlo SEs at which each scenario was to stop."""
        return self.origin.extent.until if self.origin else None

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of "model", of each estimator, of "loss" and of each "estimand:<name>"."""
        return sources_of(self.design) if self.design else {}

    @property
    def precision_columns(self) -> dict[str, Column]:
        """With `until`, whether each row's scenario reached the targets."""
        if not self.until:
            return {}
        outcomes = list(self.outcomes.values())
        met = dict(zip(map(id, outcomes), until.reached(outcomes, self.until), strict=True))
        return {"reached": np.array([met[id(row.outcome)] for row in self.measured[0]], bool)}

    @property
    def engines(self) -> dict[str, str]:
        """For the model and each estimator: "python" if over 1% of any scenario needed it."""
        estimators = (name for outcome in self.outcomes.values() for name in outcome.record.status)
        interpreted = {name for outcome in self.outcomes.values() for name in outcome.interpreted}
        return {
            name: "python" if name in interpreted else "native" for name in (MODEL, *estimators)
        }

    @cached_property
    def measured(self) -> tuple[list[Row], dict[str, Column]]:
        return measure(list(self.outcomes.values()), self.exact)

    @cached_property
    def parameter_columns(self) -> dict[str, str]:
        """From each parameter to its column's name in the summary."""
        names = (name for outcome in self.outcomes.values() for name in outcome.parameters)
        taken = {*COLUMNS, *(["reached"] if self.until else [])}
        return {name: f"param_{name}" if name in taken else name for name in names}

    def table(
        self, scenarios: Iterable[Parameters], columns: dict[str, Any], repeats: Any = 1
    ) -> "pd.DataFrame":
        """The parameters of each row's scenario, then the other columns."""
        import pandas as pd

        scenarios = list(scenarios)

        def values(name: str) -> Any:
            column = np.fromiter(
                (parameters.get(name) for parameters in scenarios), object, len(scenarios)
            )
            return pd.Series(column).infer_objects().repeat(repeats).array

        parameters = {
            f"param_{column}" if column in columns else column: values(name)
            for name, column in self.parameter_columns.items()
        }
        return pd.DataFrame(parameters | columns)

    def summary(self) -> "pd.DataFrame":
        """A row for each scenario, estimator and estimand, with the measures and their SEs."""
        rows, columns = self.measured
        return self.table(
            (row.outcome.parameters for row in rows), columns | self.precision_columns
        )

    def replicates(self) -> "pd.DataFrame":
        """The kept replications, with the intervals and p-values that their SEs imply.

        A replication that failed has NaN in every field.
        """
        rows = [row for row in self.measured[0] if row.component is not None]
        parts = [self.kept(row) for row in rows]
        counts = [len(part["rep"]) for part in parts]
        columns: dict[str, Any] = {
            name: np.concatenate([part[name] for part in parts] or [np.zeros(0)])
            for name in ("rep", "truth", *_REPLICATE_FIELDS)
        }
        names = {
            "estimator": [row.cell.estimator for row in rows],
            "estimand": [row.estimand for row in rows],
        }
        repeated = {
            column: np.array(values, object).repeat(counts) for column, values in names.items()
        }
        return self.table(
            (row.outcome.parameters for row in rows),
            {"rep": columns.pop("rep")} | repeated | columns,
            counts,
        )

    def kept(self, row: Row) -> dict[str, Column]:
        """The kept replications of one row of the summary."""
        outcome, cell, component = row.outcome, row.cell, row.component or 0
        reps = outcome.kept_reps
        value, se, df, lower, upper, pvalue = (
            outcome.kept(cell.columns(index).start + component) for index in range(6)
        )
        distinct_df = df[:1] if len(df) and (df == df[0]).all() else df
        with at_level(self.level), np.errstate(invalid="ignore"):
            has_se, has_df = not np.isnan(se).all(), not np.isnan(df).all()
            estimate = Estimate(
                value,
                se=se if has_se else None,
                df=distinct_df if has_df else None,
                lower=lower,
                upper=upper,
                pvalue=pvalue,
            )
            fields = (value, se, estimate.lower, estimate.upper, estimate.pvalue)
        truth = (
            outcome.kept(cell.truth.column + component)
            if cell.truth
            else np.full(len(reps), np.nan)
        )
        return {"rep": reps, "truth": truth, **dict(zip(_REPLICATE_FIELDS, fields, strict=True))}

    def failures(self) -> "pd.DataFrame":
        """Errors, and warnings from functions run as Python, with a count and a `rep` to replay."""
        found = [
            (outcome, message)
            for outcome in self.outcomes.values()
            for message in outcome.grouped_messages()
        ]
        fields = {
            "estimator": "function",
            "kind": "kind",
            "message": "text",
            "count": "count",
            "rep": "rep",
        }
        columns = {
            column: [getattr(message, name) for _, message in found]
            for column, name in fields.items()
        }
        return self.table((outcome.parameters for outcome, _ in found), columns)

    def data(self, rep: int, **parameters: Any) -> Any:
        """That replication's data set, drawn again. The parameters pick one scenario."""
        if self.design is None or self.seed is None:
            raise ValueError("this result does not have its model, so it cannot draw data")
        rep = count_of(rep, "rep", least=0)
        name, chosen = self.design.find(parameters)
        model = model_routine(
            self.design, chosen, self.seed, "" if self.common_random_numbers else name
        )
        with at_level(self.level):
            return draw(model, [rep], chosen, Log(), keep=None)[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a folder like that of `store=`, for `es.load`. It overwrites no other study."""
        from estimand.store import save

        save(self, path)

    def compare(self, reference: str) -> "pd.DataFrame":
        """Each estimator's risk against the reference's, paired on the same data sets."""
        from estimand.theory.comparison import compare

        return compare(self, reference)

    def dominance(self, *, error_rate: float = 0.05) -> "pd.DataFrame":
        """For each ordered pair of estimators, whether one's risk is lower across this grid."""
        from estimand.theory.comparison import dominance

        return dominance(self, error_rate)

    def convergence(self, over: str = "n", epsilon: float | None = None) -> "pd.DataFrame":
        """How the error shrinks, and how normal it becomes, along a grid of sample sizes."""
        from estimand.theory.convergence import convergence

        return convergence(self, over, epsilon)

    def cramer_rao(self) -> "pd.DataFrame":
        """Each estimator's variance beside the Cramér-Rao bound, where the model is an es.Model."""
        from estimand.models.bound import against_bound

        return against_bound(self)

    @property
    def plot(self) -> "Plots":
        from estimand.report.plots import Plots

        return Plots(self)

    def report(
        self, path: str | PathLike[str], *, title: str | None = None, aims: str | None = None
    ) -> None:
        """Writes one HTML file that opens offline."""
        from estimand.report.page import write_report

        write_report(self, path, title, aims)

    def to_latex(
        self,
        measures: Sequence[str] | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """A booktabs table, with Monte Carlo SEs in brackets."""
        from estimand.report.tables import to_latex

        return to_latex(self, measures, caption, label)

    def to_markdown(self, measures: Sequence[str] | None = None) -> str:
        from estimand.report.tables import to_markdown

        return to_markdown(self, measures)

    def _repr_html_(self) -> str:
        from estimand.report.tables import to_html

        return to_html(self)

    def __repr__(self) -> str:
        from estimand.report.text import render

        return render(self)
