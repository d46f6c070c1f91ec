"""Independence Metropolis-Hastings from a mixture of Student-t's that is fitted to the posterior.

Label noise makes posteriors skewed and curved. Population Monte Carlo (Cappé et al., 2008) learns
that shape from rounds of weighted proposals; the chains then run on the final, fixed mixture.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

FREEDOM = 9
MOST_COMPONENTS = 8
MOST_ROUNDS = 8
POINTS_A_ROUND = 8000
GOOD_ENOUGH = 0.55  # effective proposals for each one drawn


class Mixture(NamedTuple):
    """Each component's share, its centre, and the Cholesky factor of its scale matrix."""

    shares: np.ndarray
    centres: np.ndarray
    factors: np.ndarray

    def draw(self, generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and their log density up to a constant."""
        chosen = generator.choice(len(self.shares), count, p=self.shares)
        points = generator.standard_normal((count, self.centres.shape[1]))
        points /= np.sqrt(generator.chisquare(FREEDOM, (count, 1)) / FREEDOM)
        for index, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            points[chosen == index] = centre + points[chosen == index] @ factor.T
        terms = self.log_terms(points)
        top = terms.max(0)
        return points, top + np.log(np.exp(terms - top).sum(0))

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """Each component's part of the density at each point."""
        whitened = (
            (points - centre) @ inverse.T
            for centre, inverse in zip(self.centres, np.linalg.inv(self.factors), strict=True)
        )
        squares = np.array([np.einsum("ij,ij->i", own, own) for own in whitened])
        heights = np.log(self.shares) - np.log(self.factors.diagonal(0, 1, 2)).sum(1)
        return heights[:, None] - (FREEDOM + points.shape[1]) / 2 * np.log1p(squares / FREEDOM)


def fitted(
    log_density: Callable[[np.ndarray], np.ndarray], size: int, generator: np.random.Generator
) -> Mixture:
    """For a density that is whitened at its mode."""
    mixture = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
    for _ in range(MOST_ROUNDS):
        points, log_proposal = mixture.draw(generator, POINTS_A_ROUND)
        log_weights = log_density(points) - log_proposal
        if np.isneginf(log_weights).all():
            break
        # Capping the weights keeps one lucky point from taking over (Ionides, 2008).
        weights = np.minimum(softmax(log_weights), 1 / (20 * size + 100))
        weights /= weights.sum()
        effective = 1 / (weights @ weights)
        components = int(np.clip(effective // (15 * size), 1, MOST_COMPONENTS))
        mixture = _refitted(mixture, components, points, weights, generator)
        if effective > GOOD_ENOUGH * POINTS_A_ROUND:
            break
    return mixture


def _refitted(
    mixture: Mixture,
    components: int,
    points: np.ndarray,
    weights: np.ndarray,
    generator: np.random.Generator,
) -> Mixture:
    """Split the largest components until there are enough, then take steps of weighted EM."""
    while len(mixture.shares) < components:
        at = int(mixture.shares.argmax())
        shares, centres, factors = (np.concatenate([part, part[[at]]]) for part in mixture)
        shares[[at, -1]] /= 2
        step = factors[at] @ generator.standard_normal(points.shape[1]) / points.shape[1] ** 0.5
        centres[[at, -1]] += np.outer([-0.7, 0.7], step)
        mixture = Mixture(shares, centres, factors)
    size = points.shape[1]

    def moments(weights: np.ndarray, fallback: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With few effective points, the covariance leans on the fallback."""
        weights = weights / weights.sum()
        centre, trust = weights @ points, 1 / (1 + size * (weights @ weights))
        offsets = points - centre
        return centre, trust * (offsets.T * weights) @ offsets + (1 - trust) * fallback

    _, overall = moments(weights, np.eye(size))
    for _ in range(4):
        members = softmax(mixture.log_terms(points), axis=0) * weights + 1e-300
        centres, covariances = map(
            np.array, zip(*(moments(own, overall) for own in members), strict=True)
        )
        shares = members.sum(1) + 0.01
        # A Student-t is wider than its scale matrix; this leaves it a little wider than needed.
        mixture = Mixture(shares / shares.sum(), centres, np.linalg.cholesky(0.9 * covariances))
    return mixture
