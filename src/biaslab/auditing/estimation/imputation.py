"""Correcting labels where some columns decided which rows were verified.

Such columns say something of the true label, so the verified rows are unlike the rest, and a model
that leaves them out is wrong. So the true label is first regressed on all that is known of a row,
for which the choice of rows does not matter. Each draw of that regression gives every row a chance
of being a case, and the audit's own regression is solved for those chances.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from biaslab._core.resources import require_memory
from biaslab.auditing.data.groups import indicators
from biaslab.auditing.data.people import People
from biaslab.inference.samplers.base import CHAINS
from biaslab.inference.target.rows import distinct_rows
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.measurement import FALSE_POSITIVE, Measurement
from biaslab.models.regression.model import Regression

from .averages import Shares
from .noise import AS_RECORDED
from .ranking import Ranking
from .regression import Coefficients, Fitted, Method, fitted
from .sampling.domain import Domain, on_odds_scale
from .sampling.linearisation import Coupling, by_group

# A column's size sets its coefficient's prior, which is Normal(0, 3.4) at a size of 1.
LABEL, MAIN, COVARIATE, LABEL_BY_GROUP, BEND, INTERACTION = 1.5, 1.0, 0.5, 0.5, 0.25, 0.15
OWN_CELL = 0.35
KNOTS = (0.15, 0.38, 0.62, 0.85)
CELLS_AT_ONCE = 2**21
MOST_STEPS = 40


class Imputed(NamedTuple):
    """`cells` are each group's shares, indexed first by prediction, recorded and true label.

    `coupling` goes with the coefficients. With a score, `auc` is for the true label.
    """

    chances: Fitted
    coefficients: Coefficients
    coupling: Coupling
    cells: np.ndarray
    auc: np.ndarray | None

    @property
    def shares(self) -> Shares:
        cells = self.cells.sum(0)
        return Shares(cells[:, 1].sum(0), cells[1, 0], cells[0, 1])


def impute(people: People, target: Regression, domain: Domain, method: Method) -> Imputed:
    assert people.verified
    predictors, recorded = _predictors(people), people.outcome.values
    certain = np.zeros(len(recorded), bool)  # whose kind of error is given as 0
    for rate in method.noise.fixed:
        certain |= (people.group == rate.group) & (recorded == (rate.error == FALSE_POSITIVE))
    chances = fitted(
        Regression(Binary("logit"), target.effects, predictors.shape[1], Measurement()),
        {"group": people.group, "X": predictors, "Y": people.verified.values},
        domain.within(people.checked & ~certain),
        method._replace(noise=AS_RECORDED),
    )
    flagged = people.prediction.values if people.prediction else np.zeros_like(recorded)
    cell, score = 2 * flagged + recorded, people.score.values if people.score else 0 * recorded

    # Identical rows are done once, which leaves very few if no column is continuous.
    columns = [people.group, cell, score, people.design.regressors, predictors]
    first, place = distinct_rows(columns)
    group, weights = people.group[first], np.bincount(place, domain.survey.weights)
    members = indicators(group, people.levels)
    design = np.column_stack([np.ones(len(first)), members, people.design.regressors[first]])
    solver, ranking = (
        _Projection(design, weights, target),
        Ranking(group, score[first], domain.groups),
    )
    to_cells = by_group(
        weights / domain.total[group], cell[first] * domain.groups + group, 4 * domain.groups
    )

    def draw_some(levels: np.ndarray, beta: np.ndarray) -> list[np.ndarray]:
        chance = special.expit(levels[:, group] + beta @ predictors[first].T)
        chance = np.where(certain[first], recorded[first], chance)
        areas = ranking.auc(weights * chance, weights * (1 - chance)) if people.score else levels
        return [solver.solve(chance), chance @ to_cells, areas, chance.sum(0, keepdims=True)]

    fit, count = chances.coefficients, CHAINS * method.effort.draws
    levels = (fit.values["intercept"][..., None] + fit.gamma).reshape(count, -1)
    beta, step = fit.values["beta"].reshape(count, -1), max(CELLS_AT_ONCE // design.size, 1)
    parts = [
        draw_some(levels[at : at + step], beta[at : at + step]) for at in range(0, count, step)
    ]
    thetas, cases, areas, summed = map(np.vstack, zip(*parts, strict=True))
    chance = summed.sum(0) / count

    # To those draws, which hold the people fixed, add the error of having sampled them.
    in_cells = [
        (cell == at) * true for at in range(4) for true in (1 - chance[place], chance[place])
    ]
    influence = solver.influence(thetas.mean(0), chance)[place]
    of_area = domain.by_group(ranking.influence(weights, chance)[place])
    influences = [influence, of_area, *map(domain.influence, in_cells)]
    generator = np.random.default_rng([method.seed, 3])
    moves, of_areas, *errors = domain.errors(influences, chances.coupling, generator, count)
    cells = np.stack([to_cells.sum(0) - cases, cases], 1).reshape(count, 2, 4, -1).clip(0)
    usual = np.array([*map(domain.mean, in_cells)])[:, None]
    cells = cells.transpose(2, 1, 0, 3).reshape(8, count, -1)
    cells = cells * np.exp((np.array(errors) / np.maximum(usual, 1e-300)).clip(-30, 30))
    shape = (CHAINS, method.effort.draws, -1)
    deviations = thetas - thetas.mean(0) + moves
    return Imputed(
        chances,
        Coefficients(target, (thetas + moves).reshape(shape)),
        Coupling(influence, deviations, np.cov(deviations.T)),
        (cells / cells.sum(0)).reshape(2, 2, 2, *shape),
        on_odds_scale(areas, of_areas, areas.mean(0)).reshape(shape) if people.score else None,
    )


def _predictors(people: People) -> np.ndarray:
    levels = sum(len(getattr(values, "categories", [0])) for values in people.selection.values())
    cells = len(people.group) * (
        len(people.levels) * (4 + 2 * levels) + 2 * len(people.design.names)
    )
    require_memory(24 * cells, "An audit with verified_by", "Use a sample of the unverified rows.")
    members = np.eye(len(people.levels))[people.group]
    recorded = people.outcome.values[:, None] - 0.5
    X = people.design.regressors.clip(-5, 5)
    parts = [LABEL * recorded, LABEL_BY_GROUP * members * recorded]
    parts += [COVARIATE * X, INTERACTION * X * recorded]
    if people.prediction:
        predicted = people.prediction.values[:, None] - 0.5
        parts += [MAIN * predicted, BEND * members * predicted]
    for values in people.selection.values():
        if isinstance(values, pd.Categorical):
            strata = np.eye(len(values.categories))[values.codes]
            parts += [COVARIATE * strata, BEND * strata * recorded]
            # Errors may fall on one group in one stratum, which is just what an audit is to find.
            _, cell = distinct_rows([people.group, values.codes, people.outcome.values])
            parts.append(OWN_CELL * np.eye(cell.max() + 1)[cell])
            continue
        z = _standardised(values, people.counts)[:, None]
        knots = np.unique(np.quantile(z[:, 0], KNOTS, weights=people.counts, method="inverted_cdf"))
        bends = np.where(knots > 0, np.maximum(z - knots, 0), np.minimum(z - knots, 0))
        parts += [MAIN * z, BEND * bends, BEND * z * recorded, INTERACTION * z * members]
        parts.append(BEND * z * members * recorded)
    return np.hstack(parts)


def _standardised(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if values.min() >= 0 and values.max() <= 1:  # a probability, whose log odds are what is linear
        values = special.logit(values.clip(1e-4, 1 - 1e-4))
    centred = values - np.average(values, weights=counts)
    return (centred / (np.average(centred**2, weights=counts) ** 0.5 or 1)).clip(-6, 6)


class _Projection:
    """The audit's regression on fractional outcomes, by Fisher scoring for many draws at once."""

    def __init__(self, design: np.ndarray, weights: np.ndarray, target: Regression) -> None:
        first, self.place = distinct_rows([design])
        self.design, self.merge = design[first], by_group(weights, self.place, len(first))
        self.people = self.merge.sum(0)
        assert isinstance(target.family, Binary)
        self.link, self.start = Link(target.family.link), np.zeros(design.shape[1])
        self.precision = 1 / (3 * target.family.scale) ** 2  # keeps a separated level finite

    def _at(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's chance, the weight of its residual, and the information."""
        score = thetas @ self.design.T
        distance = np.minimum(abs(score), 30)
        tail, density = self.link.tail(distance, np), self.link.density(distance)
        gain = density / (tail * (1 - tail))
        information = (self.design.T * (self.people * gain * density)[:, None]) @ self.design
        information += self.precision * np.eye(len(self.start))
        return np.where(score < 0, tail, 1 - tail), gain, information

    def solve(self, chances: np.ndarray) -> np.ndarray:
        cases, thetas = chances @ self.merge, np.tile(self.start, (len(chances), 1))
        pending = np.arange(len(chances))
        for _ in range(MOST_STEPS):
            expected, gain, information = self._at(thetas[pending])
            residual = cases[pending] - self.people * expected
            gradient = (residual * gain) @ self.design - self.precision * thetas[pending]
            steps = np.linalg.solve(information, gradient[..., None])[..., 0]
            thetas[pending] += steps / np.maximum(abs(steps).max(1, keepdims=True), 1)
            pending = pending[(steps * gradient).sum(1) > 0.5]  # in squared standard errors
            if not len(pending):
                break
        self.start = np.median(thetas, axis=0)
        return thetas

    def influence(self, theta: np.ndarray, chance: np.ndarray) -> np.ndarray:
        (expected,), (gain,), (information,) = self._at(theta[None])
        pulls = (self.design * gain[:, None]) @ np.linalg.inv(information)
        return pulls[self.place] * (chance - expected[self.place])[:, None]
