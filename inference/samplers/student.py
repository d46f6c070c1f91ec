"""A mixture of Student-t's, fitted to weighted points by EM (Cappé et al., 2008)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FREEDOM = 9
# A Student-t is wider than its scale matrix; this leaves it a little wider than its points.
SCALE_PER_VARIANCE = 0.9
APART = 6.0  # standard deviations between components that belong to different modes


class Memberships(NamedTuple):
    parts: np.ndarray  # (components, points)
    log_density: np.ndarray


class StudentMixture(NamedTuple):
    """Each component's share, its centre, and the Cholesky factor of its scale matrix."""

    shares: np.ndarray
    centres: np.ndarray
    factors: np.ndarray

    @classmethod
    def pooled(cls, mixtures: Sequence["StudentMixture"]) -> "StudentMixture":
        shares, centres, factors = map(np.concatenate, zip(*mixtures, strict=True))
        return cls(shares / len(mixtures), centres, factors)

    @classmethod
    def around(cls, shares: np.ndarray, modes: np.ndarray, axes: np.ndarray) -> "StudentMixture":
        """A component on each mode. Laplace's shares are rough, so each gets a floor."""
        factors = np.linalg.qr(axes.mT).R.mT  # squaring the axes could lose a thin one
        return cls(shares, modes, factors * np.sign(factors.diagonal(0, 1, 2))[:, None]).with_floor(
            0.2
        )

    def draw(self, generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points (count, dimensions) in the order of their components, and those components."""
        counts = generator.multinomial(count, self.shares)
        points = generator.standard_normal((count, self.centres.shape[1]))
        points *= np.sqrt(FREEDOM / generator.chisquare(FREEDOM, (count, 1)))
        parts = np.split(points, np.cumsum(counts[:-1]))
        for part, centre, factor in zip(parts, self.centres, self.factors, strict=True):
            np.add(part @ factor.T, centre, out=part)
        return points, np.repeat(np.arange(len(counts)), counts)

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        """From each component to each point, in that component's scale."""
        across = np.ascontiguousarray(points.T)
        squares = np.empty((len(self.shares), len(points)))
        for row, centre, inverse in zip(
            squares, self.centres, np.linalg.inv(self.factors), strict=True
        ):
            whitened = inverse @ (across - centre[:, None])
            np.einsum("ij,ij->j", whitened, whitened, out=row)
        return squares

    def memberships(self, points: np.ndarray) -> Memberships:
        """Each component's part of the density at each point, and the log density.

        That is up to a constant, which is the same for all mixtures of one dimension.
        """
        terms = self.squared_distances(points)
        np.log(np.add(terms, FREEDOM, out=terms), out=terms)
        terms *= -(FREEDOM + points.shape[1]) / 2
        terms += (np.log(self.shares) - np.log(self.factors.diagonal(0, 1, 2)).sum(1))[:, None]
        top = terms.max(0)
        np.exp(np.subtract(terms, top, out=terms), out=terms)
        total = terms.sum(0)
        return Memberships(np.divide(terms, total, out=terms), top + np.log(total))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.memberships(points).log_density

    def refitted(self, points: np.ndarray, members: np.ndarray) -> "StudentMixture":
        """One step of EM, from each point's weight in each component.

        A component with few effective points leans on its old shape, so that it neither collapses
        nor forgets a mode that this round happened to miss.
        """
        size, masses = points.shape[1], members.sum(1) + 1e-300
        weights = members / masses[:, None]
        effective = 1 / (np.einsum("kn,kn->k", weights, weights) + 1e-300) * (masses > 1e-200)
        across = np.ascontiguousarray(points.T)
        means, covariances = weights @ points, np.empty_like(self.factors)
        for covariance, mean, weight in zip(covariances, means, weights, strict=True):
            offsets = across - mean[:, None]
            np.matmul(offsets * weight, offsets.T, out=covariance)
        centres = self.centres + (means - self.centres) * (effective / (effective + 1))[:, None]
        trust = (effective / (effective + size + 2))[:, None, None]
        scales = (
            trust * SCALE_PER_VARIANCE * covariances + (1 - trust) * self.factors @ self.factors.mT
        )
        scales *= 1 + 1e-12 * np.eye(size)  # rounding must not make a thin ridge singular
        return StudentMixture(masses / masses.sum(), centres, np.linalg.cholesky(scales))

    def fitted(
        self, points: np.ndarray, weights: np.ndarray, steps: int, first: np.ndarray | None = None
    ) -> "StudentMixture":
        """Several steps. `first` are the points' memberships now, where they are known."""
        mixture = self
        for step in range(steps):
            parts = first if first is not None and not step else mixture.memberships(points).parts
            mixture = mixture.refitted(points, parts * weights)
        return mixture

    def with_floor(self, spread: float) -> "StudentMixture":
        """With this share spread evenly over the components, as a defence."""
        return self._replace(shares=(1 - spread) * self.shares + spread / len(self.shares))

    def without(self, dropped: np.ndarray) -> "StudentMixture":
        shares, centres, factors = (part[~dropped] for part in self)
        return StudentMixture(shares / shares.sum(), centres, factors)

    def grown(self, components: int, generator: np.random.Generator) -> "StudentMixture":
        """With the largest component split in two, until there are enough."""
        mixture, size = self, self.centres.shape[1]
        while len(mixture.shares) < components:
            largest = int(mixture.shares.argmax())
            shares, centres, factors = (np.concatenate([part, part[[largest]]]) for part in mixture)
            shares[[largest, -1]] /= 2
            step = factors[largest] @ generator.standard_normal(size) / size**0.5
            centres[[largest, -1]] += np.outer([-0.7, 0.7], step)
            mixture = StudentMixture(shares, centres, factors)
        return mixture

    def clusters(self) -> np.ndarray:
        """A label for each component, shared with those that a chain of overlaps reaches."""
        squares = self.squared_distances(self.centres)
        linked = np.maximum(squares, squares.T) < APART**2
        return np.linalg.matrix_power(linked, len(linked)).argmax(1)


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Importance weights that sum to 1. They are equal if the target rules every point out."""
    top = log_weights.max()
    weights = np.exp(log_weights - top) if np.isfinite(top) else np.ones(len(log_weights))
    return weights / weights.sum()


def efficiency(weights: np.ndarray) -> float:
    """Effective points for each one drawn."""
    return float(1 / (weights @ weights) / len(weights))


def capped(weights: np.ndarray, most: float) -> np.ndarray:
    """So that one lucky point cannot take a fit over (Ionides, 2008)."""
    weights = np.minimum(weights, most)
    return weights / weights.sum()
