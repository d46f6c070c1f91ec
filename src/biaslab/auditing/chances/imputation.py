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
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain, on_odds_scale
from biaslab.auditing.design.linearisation import Coupling
from biaslab.auditing.regression.averages import ExpectedShares
from biaslab.auditing.regression.fitting import Coefficients, Fitted, Method, fitted
from biaslab.auditing.regression.noise import AS_RECORDED
from biaslab.inference.density.rows import distinct_rows
from biaslab.inference.samplers.base import CHAINS
from biaslab.models.regression.families import Binary
from biaslab.models.regression.measurement import FALSE_POSITIVE, Measurement
from biaslab.models.regression.model import Regression

from .imputed_rows import ImputedRows

# A column's size sets its coefficient's prior, which is Normal(0, 3.4) at a size of 1.
LABEL, MAIN, COVARIATE, LABEL_BY_GROUP, BEND, INTERACTION = 1.5, 1.0, 0.5, 0.5, 0.25, 0.15
OWN_CELL = 0.35
KNOTS = (0.15, 0.38, 0.62, 0.85)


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
    def shares(self) -> ExpectedShares:
        cells = self.cells.sum(0)
        return ExpectedShares(cells[:, 1].sum(0), cells[1, 0], cells[0, 1])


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
    rows = ImputedRows(people, target, domain, chances.coefficients, predictors, certain)
    return _with_sampling_error(rows, chances, method.seed)


def _with_sampling_error(rows: ImputedRows, chances: Fitted, seed: int) -> Imputed:
    domain, fixed, usual = rows.domain, rows.findings(), rows.usual
    count, chance = len(fixed.thetas), usual[rows.place]
    in_cells = [(rows.cell == cell) * true for cell in range(4) for true in (1 - chance, chance)]
    on_thetas = rows.auditor.projection.influence(usual)[rows.place]
    on_areas = domain.by_group(rows.auditor.ranking.influence(rows.weights, usual)[rows.place])
    influences = [on_thetas, on_areas, *map(domain.influence, in_cells)]
    generator = np.random.default_rng([seed, 3])
    of_thetas, of_areas, *of_cells = domain.errors(influences, chances.coupling, generator, count)

    # Cells are scaled by their errors, and then to a sum of 1, so that they remain shares.
    cells = np.stack([(rows.auditor.to_cells.sum(0) - fixed.cases).clip(0), fixed.cases])
    cells = cells.reshape(2, count, 4, -1).transpose(2, 0, 1, 3).reshape(8, count, -1)
    usual = np.array([*map(domain.mean, in_cells)])[:, None]
    cells *= np.exp((np.array(of_cells) / np.maximum(usual, 1e-300)).clip(-30, 30))

    thetas, shape = fixed.thetas + of_thetas, (CHAINS, count // CHAINS, -1)
    auc = on_odds_scale(fixed.auc, of_areas, fixed.auc.mean(0))
    return Imputed(
        chances,
        Coefficients(rows.target, thetas.reshape(shape)),
        Coupling(on_thetas, thetas - thetas.mean(0), np.cov(thetas.T)),
        (cells / cells.sum(0)).reshape(2, 2, 2, *shape),
        auc.reshape(shape) if rows.has_score else None,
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
