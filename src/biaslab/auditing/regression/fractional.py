"""A binary regression whose outcome may be a chance, solved by Newton's method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import Influence
from biaslab.inference import GLM, Curvature, DesignMatrix, RowTerms, glm_mode
from biaslab.models.distributions.label_derivatives import log_prob_and_derivatives
from biaslab.models.regression.families import LINK_SCALE
from biaslab.models.regression.model import INTERCEPT_SD


@dataclass(frozen=True, eq=False)
class FractionalGLM(GLM):
    """A row with the label c counts as c of a case, and 1 - c of a non-case."""

    def terms(self, scores: np.ndarray) -> RowTerms:
        if self.labels.dtype == bool:
            return super().terms(scores)
        as_case, as_other = _either_way(self.link, scores)
        cases, others = self.weights * self.labels, self.weights * (1 - self.labels)
        return RowTerms(*(cases * a + others * b for a, b in zip(as_case, as_other, strict=True)))


def _either_way(link: str, scores: np.ndarray) -> list[RowTerms]:
    return [RowTerms(*log_prob_and_derivatives(link, scores, np.array(y))) for y in (1, 0)]


def with_prior(
    link: str,
    design: DesignMatrix,
    labels: np.ndarray,
    weights: np.ndarray,
    root: np.ndarray | None = None,
    mean: np.ndarray | None = None,
) -> FractionalGLM:
    """The prior is normal, with the covariance root @ root.T. By default it is the audit's own."""
    if root is None:
        levels = np.linalg.cholesky(INTERCEPT_SD**2 + 2 * np.eye(design.cells))
        root = LINK_SCALE[link] * linalg.block_diag(levels, 2 * np.eye(design.X.shape[1]))
    pull = np.zeros(len(root)) if mean is None else np.linalg.solve(root, mean)
    prior, no_errors = Curvature(0.0, pull, np.eye(len(root))), np.zeros((2, design.cells))
    return FractionalGLM(link, design, labels, weights, no_errors, root.T, prior)


def scores_at_mode(glm: GLM) -> np.ndarray:
    return glm.design.scores(glm_mode(glm).point @ glm.to_coefficients)


class Solution(NamedTuple):
    """The coefficients b solve  U = sum(w gain (c - F(x b)) x) = 0,  up to a weak prior.

    So a change in the totals U moves them by  U @ `response`.

    Attributes:
        coefficients: The cells' levels, and then the slopes.
        response: The inverse of the information, for the domain's own weights.
        prior_root: Standard normal noise times this is the error that the prior adds to U.
        scores: Each row's x b.
        gain: How much each row's part in U grows with its chance c.
        residual: Each row's  gain (c - F(x b)).
    """

    domain: Domain
    X: np.ndarray
    coefficients: np.ndarray
    response: np.ndarray
    prior_root: np.ndarray
    scores: np.ndarray
    gain: np.ndarray
    residual: np.ndarray

    def times_rows(self, values: np.ndarray) -> list[Influence]:
        """Each row of the design matrix times its value: the cells' part, and the slopes'."""
        values = values * self.domain.among
        return [self.domain.by_group(values), self.X * values[:, None]]


def solved(link: str, domain: Domain, X: np.ndarray, chances: np.ndarray) -> Solution:
    design = DesignMatrix(domain.group, domain.groups, X)
    glm = with_prior(link, design, chances, domain.kish_weights)
    mode, factor = glm_mode(glm), domain.overall_size_factor
    coefficients, axes = mode.point @ glm.to_coefficients, mode.axes.T @ glm.to_coefficients
    as_case, as_other = _either_way(link, scores := design.scores(coefficients))
    return Solution(
        domain=domain,
        X=X,
        coefficients=coefficients,
        response=factor * axes.T @ axes,
        prior_root=np.linalg.inv(glm.to_coefficients.T) / factor,
        scores=scores,
        gain=as_case.first - as_other.first,
        residual=chances * as_case.first + (1.0 - chances) * as_other.first,
    )
