"""Least squares with a level for each cell, and errors that hold for any spread or design."""

from typing import NamedTuple

import numpy as np

from biaslab.auditing.design.domain import Domain, contrasts
from biaslab.auditing.design.few_clusters import FewClusters, critical_value
from biaslab.auditing.design.proportions import ByGroup

FEWEST_FOR_A_SPREAD = 5  # people in a cell, since fewer may be alike by chance
COLLINEAR = 1e-8  # the share of a direction's variance that lies within the cells
MOST_LEVERAGE = 0.75
PRIOR_FREEDOM = 2  # people's worth of the common spread that each part's starts from


class Targets(NamedTuple):
    """Estimates that are  weights @ parameters,  with their variances before `few` widens them."""

    weights: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    few: FewClusters

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance.clip(0) * self.few.inflation)

    def figures(self, prob: float) -> ByGroup:
        reach = critical_value(1 - prob, self.few.dof) * self.sd
        ends = {"lower": self.mean - reach, "upper": self.mean + reach}
        return {"mean": self.mean, "sd": self.sd, **ends}


class LeastSquares:
    """The parameters are each cell's mean of  y - X @ slopes  at fixed slopes, and the slopes.

    Without covariates, a gap has Welch's interval. The cells are the domain's groups, of which each
    section has `groups`. `spent` counts further parameters that were fitted to make X.
    """

    def __init__(
        self, domain: Domain, X: np.ndarray, y: np.ndarray, groups: int, spent: int = 0
    ) -> None:
        self.domain, self.X, self.groups = domain, X, groups
        self.centres, means = domain.means(X), np.nan_to_num(domain.mean(y))
        within, deviations = X - self.centres[domain.group], y - means[domain.group]
        gram = (within.T * domain.weights) @ within
        inverse, undetermined = _inverse(gram, gram.diagonal() + domain.total @ self.centres**2)
        slopes = inverse @ ((domain.weights * deviations) @ within)
        self.parameters = np.append(means - self.centres @ slopes, slopes)

        # A residual is smaller than the noise by the root of 1 - leverage, as in HC2.
        pulls, people = within @ inverse, domain.people.sum()
        leverage = domain.survey.weight * np.einsum("ij,ij->i", pulls, within)
        left = (1 - leverage.clip(0, MOST_LEVERAGE)) * (1 - spent / people)
        self.residuals = (deviations - within @ slopes) / np.sqrt(left) * domain.among
        on_means = domain.by_group(self.residuals / domain.total.clip(1e-300)[domain.group])
        self._pulls = pulls
        self.influences = [on_means, pulls * self.residuals[:, None]]
        self.covariance = domain.covariance(*self.influences)
        self.covariance[domain.groups :, domain.groups :] += y.var() * undetermined
        self._allow_for_small_cells(y.var())

    def _allow_for_small_cells(self, overall_variance: float) -> None:
        """A tiny cell is taken to vary at least as much as its section, or else the whole."""
        domain, size = self.domain, self.domain.size.clip(1)
        squares = domain.sum(self.residuals**2) / domain.total.clip(1e-300) * size
        of_section = [part.reshape(-1, self.groups).sum(1) for part in (squares, size - 1)]
        section_squares, section_dof = (part.repeat(self.groups) for part in of_section)
        has_spread = section_dof >= FEWEST_FOR_A_SPREAD - 2
        whole_dof = (size - 1).sum()
        whole = squares.sum() / whole_dof if squares.any() else overall_variance
        shared = np.where(has_spread, section_squares / section_dof.clip(1), whole)
        self.section_variances = (shared * section_dof + PRIOR_FREEDOM * whole) / (
            section_dof + PRIOR_FREEDOM
        )
        is_tiny, cells = domain.people < FEWEST_FOR_A_SPREAD, np.arange(domain.groups)
        least = np.maximum(is_tiny * shared / size, 1e-14 * overall_variance)
        self.covariance[cells, cells] = np.maximum(self.covariance[cells, cells], least)
        borrowed_dof = np.where(has_spread, section_dof, whole_dof) / 2
        self.dof = np.where(is_tiny, borrowed_dof, size - 1).clip(1)
        self.unbiasing = np.where(is_tiny, 1, size / (size - 1).clip(0.5))

    def derivatives(self, weights: np.ndarray) -> np.ndarray:
        """Of one target with respect to each row's y, for each unit of the row's weight."""
        of_means, of_slopes = np.split(weights, [self.domain.groups])
        return (of_means / self.domain.total)[self.domain.group] + self._pulls @ of_slopes

    def averages(self) -> Targets:
        return self._targets(np.eye(self.domain.groups))

    def gaps(self) -> Targets:
        """Each cell against its section's reference."""
        sections = self.domain.groups // self.groups
        return self._targets(np.kron(np.eye(sections), contrasts(self.groups)))

    def _targets(self, of_cells: np.ndarray) -> Targets:
        cells = self.domain.groups
        weights = np.hstack([of_cells, -of_cells @ self.centres])
        variance = np.einsum("ij,ij->i", weights @ self.covariance, weights)
        if self.domain.survey.cluster is not None:
            few = self.domain.few_clusters(of_cells, self.X)
        else:
            # Welch and Satterthwaite:  dof = (sum of variances)^2 / sum(variance^2 / its dof)
            parts = of_cells**2 * self.covariance.diagonal()[:cells]
            biased = np.maximum(variance, 1e-300)
            unbiased = biased + parts @ (self.unbiasing - 1)
            shares = parts * self.unbiasing / unbiased[:, None]
            few = FewClusters(unbiased / biased, 1 / (shares**2 @ (1 / self.dof)).clip(1e-9))
        return Targets(weights, of_cells @ self.parameters[:cells], variance, few)


def _inverse(gram: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-inverse, and the projection on the directions that it leaves out."""
    scales = np.sqrt(np.where(sizes > 0, sizes, 1))
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    vectors, is_known = vectors / scales[:, None], values > COLLINEAR
    known, unknown = vectors[:, is_known], vectors[:, ~is_known]
    unknown = unknown / np.linalg.norm(unknown, axis=0)
    return known / values[is_known] @ known.T, unknown @ unknown.T
