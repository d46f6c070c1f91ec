"""Correcting labels where some columns decided which rows were verified.

Such columns say something of the true label, so the verified rows are unlike the rest, and a model
that leaves them out is wrong. So the true label is first regressed on all that is known of a row,
for which the choice of rows does not matter. Each draw of that regression gives every row a chance
of being a case, and the audit's own regression is solved for those chances.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from biaslab._core.resources import require_memory
from biaslab.auditing.data.groups import indicators
from biaslab.auditing.data.people import People
from biaslab.inference.samplers.base import CHAINS, Effort
from biaslab.inference.target.rows import Rows, distinct_rows
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.measurement import FALSE_POSITIVE, Measurement
from biaslab.models.regression.model import Regression

from .averages import Totals, bootstrap_weights
from .noise import AS_RECORDED, Noise
from .regression import Fitted, fitted, with_reference

# A column's size sets its coefficient's prior, which is Normal(0, 3.4) at a size of 1.
LABEL, MAIN, COVARIATE, LABEL_BY_GROUP, BEND, INTERACTION = 1.5, 1.0, 0.5, 0.5, 0.25, 0.15
KNOTS = (0.15, 0.38, 0.62, 0.85)
CELLS_AT_ONCE = 2**21
MOST_STEPS = 40


class Imputed(NamedTuple):
    """`thetas` are the audit's coefficients. `flagged` totals count the positive predictions."""

    chances: Fitted
    thetas: np.ndarray
    totals: Totals
    flagged: Totals


def impute(people: People, target: Regression, noise: Noise, effort: Effort, seed: int) -> Imputed:
    people = _merged(people)
    predictors, recorded = _predictors(people), people.outcome.values
    certain = np.zeros(len(recorded), bool)  # whose kind of error is given as 0
    for rate in noise.fixed:
        certain |= (people.group == rate.group) & (recorded == (rate.error == FALSE_POSITIVE))
    chances = _fit_chances(people, predictors, people.checked & ~certain, target, effort, seed)
    draws = {name: x.reshape(CHAINS * effort.draws, -1) for name, x in chances.draws.items()}
    levels = draws["intercept"] + with_reference(draws["gamma"])

    solver, generator = _Projection(people, target), np.random.default_rng([seed, 3])
    members = np.eye(len(people.levels))[people.group]
    flagged = members * (people.prediction.values[:, None] if people.prediction else 0)
    by_group = sparse.csr_array(np.hstack([members, flagged]))
    thetas, sums, step = [], [], max(CELLS_AT_ONCE // (len(recorded) + solver.design.size), 1)
    for start in range(0, len(levels), step):
        some = slice(start, start + step)
        chance = special.expit(levels[some, people.group] + draws["beta"][some] @ predictors.T)
        exponentials = generator.standard_exponential(chance.shape)
        weights = np.asarray(bootstrap_weights(people.counts, exponentials))
        cases = weights * np.where(certain, recorded, chance)
        thetas.append(solver.solve(weights, cases))
        parts = (weights, cases, (weights - cases) * recorded, cases * ~recorded)
        sums.append([part @ by_group for part in parts])
    totals = np.concatenate(sums, axis=1).reshape(4, CHAINS, effort.draws, 2, -1)
    everyone, of_flagged = (Totals(*totals[..., at, :]) for at in (0, 1))
    return Imputed(chances, np.vstack(thetas), everyone, of_flagged)


def _merged(people: People) -> People:
    """With identical rows as one, which leaves very few if no column is continuous."""
    labels = [people.outcome, people.prediction, people.verified]
    columns = [people.group, people.checked, people.design.regressors]
    columns += [label.values for label in labels if label]
    columns += [getattr(values, "codes", values) for values in people.selection.values()]
    first, counts = distinct_rows(columns, people.counts)
    outcome, prediction, verified = (
        label and label._replace(values=label.values[first]) for label in labels
    )
    assert outcome
    return replace(
        people,
        group=people.group[first],
        counts=counts,
        design=people.design._replace(regressors=people.design.regressors[first]),
        outcome=outcome,
        prediction=prediction,
        verified=verified,
        checked=people.checked[first],
        selection={name: values[first] for name, values in people.selection.items()},
    )


def _fit_chances(
    people: People,
    predictors: np.ndarray,
    informative: np.ndarray,
    target: Regression,
    effort: Effort,
    seed: int,
) -> Fitted:
    assert people.verified
    columns = {"group": people.group, "X": predictors, "Y": people.verified.values}
    kept = informative.copy()
    kept[0] |= not informative.any()  # one row of no weight, which leaves the prior
    rows = Rows.of(columns, people.counts * informative).where(kept)
    regression = Regression(Binary("logit"), target.effects, predictors.shape[1], Measurement())
    return fitted(regression, rows, AS_RECORDED, effort, seed)


def _predictors(people: People) -> np.ndarray:
    cells = len(people.group) * (
        len(people.levels) * (4 + len(people.selection)) + 2 * len(people.design.names)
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
            continue
        z = _standardised(values, people.counts)[:, None]
        knots = np.unique(np.quantile(z[:, 0], KNOTS, weights=people.counts, method="inverted_cdf"))
        bends = np.where(knots > 0, np.maximum(z - knots, 0), np.minimum(z - knots, 0))
        parts += [MAIN * z, BEND * bends, BEND * z * recorded, INTERACTION * z * members]
    return np.hstack(parts)


def _standardised(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if values.min() >= 0 and values.max() <= 1:  # a probability, whose log odds are what is linear
        values = special.logit(values.clip(1e-4, 1 - 1e-4))
    centred = values - np.average(values, weights=counts)
    return (centred / (np.average(centred**2, weights=counts) ** 0.5 or 1)).clip(-6, 6)


class _Projection:
    """The audit's regression on fractional outcomes, by Fisher scoring for many draws at once."""

    def __init__(self, people: People, target: Regression) -> None:
        members = indicators(people.group, people.levels)
        design = np.column_stack([np.ones(len(members)), members, people.design.regressors])
        self.design, merged = np.unique(design, axis=0, return_inverse=True)
        rows = np.arange(len(design))
        self.merge = sparse.csr_array((np.ones(len(rows)), (rows, merged.ravel())))
        self.link, self.start = Link(target.family.link), np.zeros(design.shape[1])
        self.precision = 1 / (3 * target.family.scale) ** 2  # keeps a separated level finite

    def solve(self, people: np.ndarray, cases: np.ndarray) -> np.ndarray:
        people, cases = people @ self.merge, cases @ self.merge
        thetas = np.tile(self.start, (len(people), 1))
        pending = np.arange(len(people))
        for _ in range(MOST_STEPS):
            score = thetas[pending] @ self.design.T
            distance = np.minimum(abs(score), 30)
            tail, density = self.link.tail(distance, np), self.link.density(distance)
            gain = density / (tail * (1 - tail))
            residual = cases[pending] - people[pending] * np.where(score < 0, tail, 1 - tail)
            gradient = (residual * gain) @ self.design - self.precision * thetas[pending]
            information = (
                self.design.T * (people[pending] * gain * density)[:, None]
            ) @ self.design
            information += self.precision * np.eye(len(self.start))
            steps = np.linalg.solve(information, gradient[..., None])[..., 0]
            thetas[pending] += steps / np.maximum(abs(steps).max(1, keepdims=True), 1)
            pending = pending[(steps * gradient).sum(1) > 0.5]  # in squared standard errors
            if not len(pending):
                break
        self.start = np.median(thetas, axis=0)
        return thetas
