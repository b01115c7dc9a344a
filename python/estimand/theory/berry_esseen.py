"""The Berry-Esseen bound, for an estimator that turns out to be a mean of independent terms."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.estimate import at_level
from estimand.execution.log import Log
from estimand.execution.scenario import draw
from estimand.execution.truths import model_routine
from estimand.grid import scenario_name
from estimand.measures import Row
from estimand.result import Result

# Shevtsova (2011), for terms with one distribution.
CONSTANT = 0.4748
# The data sets on which an estimate must be linear, and the terms that their moments come from.
_FITTED, _TERMS, _MOST_SETS = 24, 400_000, 40_000
_NONE = (math.nan, math.nan)


class BerryEsseen:
    """The estimate must be an affine function of the means of the observed arrays of that size."""

    def __init__(self, result: Result, over: str) -> None:
        self.result, self.over = result, over
        self._drawn: dict[tuple[int, int], NDArray[Any] | None] = {}

    def of(self, index: int) -> tuple[float, float]:
        """For a row of the summary: the bound and its Monte Carlo SE, or NaN."""
        rows, columns = self.result.measured
        row, size = rows[index], rows[index].outcome.parameters[self.over]
        if (
            self.result.design is None
            or self.result.seed is None
            or row.cell.estimand not in row.outcome.fixed_truths
            or columns["heavy_tails"][index]
            or columns["failed"][index]
            or (slopes := self._slopes(row)) is None
            or (data := self._arrays(row, min(_MOST_SETS, math.ceil(_TERMS / size)))) is None
        ):
            return _NONE
        terms = np.einsum("san,a->sn", data, slopes).ravel()
        spread = terms.std()
        z = (terms - terms.mean()) / spread
        # Dependent terms, or terms with different laws, give their mean another variance.
        noise = math.hypot(
            columns["empirical_se_mcse"][index] / columns["empirical_se"][index],
            np.std(z**2) / 2 / math.sqrt(len(z)),
        )
        if abs(math.log(columns["empirical_se"][index] * math.sqrt(size) / spread)) > 5 * noise:
            return _NONE
        third = np.mean(np.abs(z) ** 3)
        influence = np.abs(z) ** 3 - 3 * np.mean(z * np.abs(z)) * z - 1.5 * third * z**2
        scale = CONSTANT / math.sqrt(size)
        return float(scale * third), float(scale * influence.std() / math.sqrt(len(z)))

    def _slopes(self, row: Row) -> NDArray[Any] | None:
        first = row.outcome.kept_reps[:_FITTED]
        if (
            not np.array_equal(first, range(_FITTED))
            or (data := self._arrays(row, _FITTED)) is None
        ):
            return None
        means = data.mean(axis=2)
        values = row.outcome.kept(row.cell.first + (row.component or 0))[:_FITTED]
        means, values = means - means.mean(axis=0), values - values.mean()
        if means.shape[1] > _FITTED // 2 or not values.any() or not np.isfinite(means).all():
            return None
        slopes = np.linalg.lstsq(means, values)[0]
        return (
            slopes if np.abs(means @ slopes - values).max() <= 1e-7 * np.abs(values).max() else None
        )

    def _arrays(self, row: Row, count: int) -> NDArray[Any] | None:
        """By data set, array and element. None unless every data set has the same such arrays."""
        result, parameters = self.result, row.outcome.parameters
        assert result.design is not None and result.seed is not None
        if (key := (id(row.outcome), count)) not in self._drawn:
            streams = "" if result.common_random_numbers else scenario_name(parameters)
            model = model_routine(result.design, parameters, result.seed, streams)

            def arrays(replication: range) -> list[list[Any]]:
                return [
                    [
                        value
                        for value in map(np.asarray, (data.values[i] for i in data.form.observed))
                        if value.shape == (parameters[self.over],) and value.dtype.kind in "biuf"
                    ]
                    for data in draw(model, replication, parameters, Log())
                ]

            with at_level(result.level):
                sets = arrays(range(1))
                sets += arrays(range(1, count)) if sets[0] else []
            alike = sets[0] and len(set(map(len, sets))) == 1
            # Only the latest few are held, as they are large.
            self._drawn = dict(list(self._drawn.items())[-7:])
            self._drawn[key] = np.array(sets, float) if alike else None
        return self._drawn[key]
