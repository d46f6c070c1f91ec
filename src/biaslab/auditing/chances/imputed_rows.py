"""What an audit would find if each row were a case with its imputed chance, at many draws.

The findings are nearly linear in the rows' chances. That part is cheap, and needs many rows. The
remainder needs a regression for each draw, but is so small that a few rows measure it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from biaslab._core.threads import in_threads
from biaslab.auditing.data.groups import indicators
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import by_group
from biaslab.auditing.regression.fitting import Coefficients
from biaslab.auditing.regression.projection import Projection
from biaslab.auditing.regression.subsampling import TOLERANCE, totals_by_sample
from biaslab.inference.density.design import DesignMatrix
from biaslab.inference.density.rows import Rows, distinct_rows
from biaslab.models.regression.model import Regression

from .ranking import Ranking

CELLS_AT_ONCE, FEWEST_DRAWS_AT_ONCE = 2**19, 16
DRAWS_FOR_USUAL_CHANCES = 128
ROUNDING = 1e-12


class Findings(NamedTuple):
    """A row for each draw, with the people held fixed. `cases` are shares by cell and group."""

    thetas: np.ndarray
    cases: np.ndarray
    auc: np.ndarray

    @classmethod
    def of(cls, side_by_side: np.ndarray, groups: int) -> "Findings":
        return cls(*np.split(side_by_side, [-5 * groups, -groups], axis=1))


class ImputedRows:
    """Identical rows are done once, which leaves very few if no column is continuous.

    `place` is each person's row among them, and `cell` counts prediction and recorded label.
    A `certain` row's recorded label is known to be true, and `usual` is each row's mean chance.
    """

    def __init__(
        self,
        people: People,
        target: Regression,
        domain: Domain,
        imputation: Coefficients,
        predictors: np.ndarray,
        certain: np.ndarray,
    ) -> None:
        recorded, X = people.outcome.values, people.design.regressors
        self.target, self.domain, self.has_score = target, domain, bool(people.score)
        self.draws = imputation.levels_and_slopes.reshape(-1, domain.groups + predictors.shape[1])
        self.cell = recorded + (2 * people.prediction.values if people.prediction else 0)
        score = people.score.values if people.score else np.zeros(len(recorded))
        first, self.place = distinct_rows([people.group, self.cell, score, X, predictors])
        members = indicators(people.group[first], people.levels)
        columns = {
            "group": people.group[first],
            "cell": self.cell[first],
            "score": score[first],
            "certain": certain[first],
            "recorded": recorded[first].astype(np.float32),
            "predictors": predictors[first].astype(np.float32),
            "design": np.column_stack([np.ones(len(first)), members, X[first]]),
        }
        self.weights = np.bincount(self.place, domain.survey.weights)
        columns["usual"] = _mean_chances(Rows.of(columns, self.weights), self.draws)
        self.usual = columns["usual"].astype(float)
        self.auditor = _Auditor(Rows.of(columns, self.weights), target, domain, self.has_score)

    def findings(self) -> Findings:
        rows, draws = self.auditor.rows, np.vstack([self.draws.mean(0), self.draws])
        design = DesignMatrix(rows.columns["group"], self.domain.groups, rows.columns["predictors"])
        variances = design.variances(np.cov(self.draws.T))
        linear = totals_by_sample(_linear, rows, draws, lambda: variances, _closeness)
        remainder = totals_by_sample(
            self._remainder,
            rows,
            draws,
            lambda: variances,
            lambda rough_remainder: _closeness(linear + rough_remainder),
        )
        thetas, cases, auc = Findings.of((linear + remainder)[1:], self.domain.groups)
        cases += self.usual @ self.auditor.to_cells
        return Findings(thetas, cases.clip(0), auc.clip(0, 1))

    def _remainder(self, rows: Rows, draws: np.ndarray) -> np.ndarray:
        if rows is self.auditor.rows:
            return self.auditor.remainder(draws)
        return _Auditor(rows, self.target, self.domain, self.has_score).remainder(draws)


class _Auditor:
    """Audits weighted rows, to which it adds the findings' `derivatives` for a unit weight."""

    def __init__(self, rows: Rows, target: Regression, domain: Domain, has_score: bool) -> None:
        columns, weights, groups = rows.columns, rows.weights, domain.groups
        group, usual = columns["group"], columns["usual"].astype(float)
        self.groups, self.has_score = groups, has_score
        self.projection = Projection(columns["design"], weights, target, usual)
        self.ranking = Ranking(group, columns["score"], groups)
        on_cells = by_group(1 / domain.total[group], columns["cell"] * groups + group, 4 * groups)
        on_auc = by_group(self.ranking.derivatives(weights, usual) * has_score, group, groups)
        self.to_cells = on_cells * weights[:, None]
        parts = (self.projection.derivatives(), on_cells.toarray(), on_auc.toarray())
        self.rows = Rows.of(columns | {"derivatives": np.hstack(parts, dtype=np.float32)}, weights)

    def remainder(self, draws: np.ndarray) -> np.ndarray:
        """What the linear part leaves of the findings. The cases are wholly linear."""
        rows, weights = self.rows, self.rows.weights

        def of_batch(batch: np.ndarray) -> np.ndarray:
            chances = _chances(rows, batch).astype(float)
            auc = np.full((len(batch), self.groups), 0.5)
            if self.has_score:
                auc = self.ranking.auc(weights * chances, weights * (1 - chances))
            return np.hstack([self.projection.solve(chances), auc])

        found = _in_batches(of_batch, draws, rows.columns["design"].size)
        thetas, auc = np.split(found, [-self.groups], axis=1)
        linear = Findings.of(_linear(rows, draws), self.groups)
        return np.hstack([thetas - linear.thetas, 0 * linear.cases, auc - linear.auc])


def _linear(rows: Rows, draws: np.ndarray) -> np.ndarray:
    """How far the findings lie from those of the usual chances, to first order."""
    pulls = rows.weights.astype(np.float32)[:, None] * rows.columns["derivatives"]

    def of_batch(batch: np.ndarray) -> np.ndarray:
        return np.dot(_chances(rows, batch) - rows.columns["usual"], pulls)

    return _in_batches(of_batch, draws, len(pulls), FEWEST_DRAWS_AT_ONCE).astype(float)


def _chances(rows: Rows, draws: np.ndarray) -> np.ndarray:
    """In single precision, which is ample for quantities known to a few digits."""
    columns = rows.columns
    levels, slopes = np.split(draws.astype(np.float32), [-columns["predictors"].shape[1]], axis=1)
    log_odds_against = np.dot(-slopes, columns["predictors"].T) - levels.take(columns["group"], 1)
    chances = 1 / (1 + np.exp(np.minimum(log_odds_against, 80)))
    np.copyto(chances, columns["recorded"], where=columns["certain"])
    return chances


def _in_batches(
    function: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, cells: int, fewest: int = 1
) -> np.ndarray:
    at_once = max(CELLS_AT_ONCE // cells, fewest)
    batches = np.split(draws, range(at_once, len(draws), at_once))
    return np.vstack(list(in_threads(function, batches)))


def _mean_chances(rows: Rows, draws: np.ndarray) -> np.ndarray:
    some = draws[:: max(len(draws) // DRAWS_FOR_USUAL_CHANCES, 1)]
    batches = np.array_split(some, len(some) // FEWEST_DRAWS_AT_ONCE)
    totals = in_threads(lambda batch: _chances(rows, batch).sum(0), batches)
    return sum(totals, np.zeros(len(rows.weights), np.float32)) / len(some)


def _closeness(rough_findings: np.ndarray) -> Callable[[np.ndarray], bool]:
    """A finding that all the rows leave undefined is let pass, but not one that a sample does."""
    limits = TOLERANCE * rough_findings.std(0) + ROUNDING
    return lambda errors: bool(((np.sqrt((errors**2).mean(0)) <= limits) | np.isnan(limits)).all())
