"""The true label, regressed on all that is known of a row, among the rows that have it.

Given those predictors it does not matter how the rows were chosen. The posterior is approximated by
the closest normal distribution (Opper and Archambeau, 2009). Unlike the curvature at the mode, that
allows for the one-sided likelihood of an error that was never seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from biaslab.auditing.data.people import People
from biaslab.auditing.design import sandwich
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import Coupling
from biaslab.auditing.regression.fitting import Diagnostics, Method
from biaslab.auditing.regression.fractional import with_prior
from biaslab.auditing.regression.noise import Noise
from biaslab.inference import GLM, DesignMatrix, Mode, RowTerms, glm_mode
from biaslab.models.regression.measurement import FALSE_POSITIVE

from .chances import Chances
from .predictors import Predictors

AGREEMENT = 2.5  # the prior's log odds that a recorded label is right
CERTAIN = 60.0  # log odds, which give exactly 0 or 1 in single precision
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
MOST_ROUNDS, SETTLED = 30, 0.03


@dataclass(frozen=True, eq=False)
class _Smoothed(GLM):
    """Each row's terms are averaged over a normal score, whose sd is in `spreads`."""

    spreads: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "_Smoothed":
        return replace(super().take(rows), spreads=self.spreads[rows])  # type: ignore[call-arg,return-value]

    def terms(self, scores: np.ndarray) -> RowTerms:
        at_nodes = super().terms(scores + NODES[:, None] * self.spreads)
        return RowTerms(*(NODE_WEIGHTS @ term / NODE_WEIGHTS.sum() for term in at_nodes))


def closest_normal(glm: GLM) -> tuple[Mode, GLM]:
    """It has  E[gradient] = 0  and  precision = E[curvature],  with expectations under itself."""
    mode = glm_mode(glm)
    spreads = np.sqrt(glm.score_variances(mode.axes))
    for _ in range(MOST_ROUNDS):
        smoothed = _Smoothed(**vars(glm), spreads=spreads)
        mode = glm_mode(smoothed, mode.point)
        implied = np.sqrt(glm.score_variances(mode.axes))
        if np.allclose(implied, spreads, rtol=SETTLED):
            return mode, smoothed
        spreads = (spreads + 2 * implied) / 3
    return mode._replace(reached=False), smoothed


def imputed(people: People, predictors: Predictors, noise: Noise, method: Method) -> Chances:
    assert people.verified
    X, cell, cells = predictors.given_the_record, predictors.cell, len(predictors.first)
    group, side = people.group[predictors.first], 2 * people.outcome.values[predictors.first] - 1
    is_certain = np.zeros(cells, bool)  # where that kind of error is given as 0
    for rate in noise.fixed:
        is_certain |= (group == rate.group) & ((side > 0) == (rate.error == FALSE_POSITIVE))

    rows = people.checked & ~is_certain[cell]
    domain = Domain(people.survey, people.group, len(people.levels), rows)
    glm = with_prior(
        "logit",
        DesignMatrix(cell[rows], cells, X[rows].astype(float)),
        people.verified.values[rows],
        domain.kish_weights[rows],
        root=linalg.block_diag(np.linalg.cholesky(predictors.cell_covariance), np.eye(X.shape[1])),
        mean=np.append(AGREEMENT * side, np.zeros(X.shape[1])),
    )
    mode, smoothed = closest_normal(glm)
    axes = mode.axes.T @ glm.to_coefficients  # from standard normal noise to the coefficients
    half = method.generator("imputation").standard_normal((method.size // 2, len(axes)))
    deviations = np.hstack([half, -half]).reshape(method.size, -1)
    coupling = _coupling(smoothed, mode, deviations, domain)
    levels, slopes = np.split(
        mode.point @ glm.to_coefficients + coupling.deviations @ axes, [cells], 1
    )

    # Verified rows keep their labels, as two more cells that are certain.
    levels = np.where(is_certain, 2 * CERTAIN * side, levels)
    draws = np.hstack([levels, np.tile([-2 * CERTAIN, 2 * CERTAIN], (method.size, 1)), slopes])
    cell = np.where(people.checked, cells + people.verified.values, cell)

    def logistic(columns: Mapping[str, np.ndarray], draws: np.ndarray) -> np.ndarray:
        against = -draws.T.astype(np.float32)
        odds = np.dot(columns["X"], against[cells + 2 :])
        odds += against[columns["cell"]]
        np.exp(odds.clip(-CERTAIN, CERTAIN, out=odds), out=odds)
        return np.reciprocal(np.add(odds, 1, out=odds), out=odds)

    diagnostics = Diagnostics.of_independent_draws("variational", method.size, mode.reached)
    return Chances(logistic, {"cell": cell, "X": X}, draws, coupling, diagnostics)


def _coupling(glm: GLM, mode: Mode, deviations: np.ndarray, verified: Domain) -> Coupling:
    """In coordinates that make the posterior standard normal, as the `deviations` are."""
    axes, terms = mode.axes.T @ glm.to_coefficients, glm.terms_at(mode.point)
    to_rows = sparse.eye_array(len(verified.among), format="csc")[:, verified.among]
    pulls = glm.design.scores(axes.T) * (terms.first / glm.weights)[:, None]
    if verified.survey.is_simple or not len(pulls):
        return Coupling(
            sparse.csr_array(to_rows @ sparse.csr_array(pulls)), deviations, np.eye(len(axes))
        )
    verified = verified.reweighted(verified.overall_size_factor)
    # Were the people independent, each would add its information times its weight once more.
    excess = glm.design.gram(terms.second * (1 - verified.survey.weight[verified.among]))
    expected = np.eye(len(axes)) + axes @ excess @ axes.T
    return sandwich.rescaled(deviations, to_rows @ pulls, expected, verified)
