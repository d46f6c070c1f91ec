"""Moves of everything that the groups share, with their own effects integrated out.

That is possible under the normal approximation, once each Student-t effect is written as a normal
one whose precision has a gamma-distributed `weight`. Each move is reversible for that
approximation, so the sampler can correct for it by one Metropolis-Hastings step.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from biaslab.models.regression.group_effects import SPREAD_RATE, SPREAD_SHAPE
from biaslab.models.regression.model import INTERCEPT_SD, PooledProcess

from .likelihood import Approximation


class Shared(NamedTuple):
    """For each walker: the intercept, the columns' effects and the rest, and then the spreads."""

    coefficients: np.ndarray
    spreads: np.ndarray


class LogSpread(NamedTuple):
    """A Student-t on a spread's logarithm, from which it is proposed."""

    centre: float
    scale: float

    def draw(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return np.exp((self.centre + self.scale * generator.standard_t(4, count)).clip(-40, 40))

    def log_density(self, spread: np.ndarray) -> np.ndarray:
        return -2.5 * np.log(4 + ((np.log(spread) - self.centre) / self.scale) ** 2)


def log_spread_prior(spread: np.ndarray, process: PooledProcess) -> np.ndarray:
    """The density of a spread's logarithm."""
    return SPREAD_SHAPE * np.log(spread) - SPREAD_RATE / process.scale * spread


def accepts(gain: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return gain > -generator.standard_exponential(gain.shape)


@functools.lru_cache(maxsize=8)
def _pairs(process: PooledProcess) -> sparse.csr_array:
    """For each pair of shared effects, the intercept among them, which groups have both."""
    groups = process.effects.groups
    shared = sparse.csr_array(np.vstack([np.ones(groups), process.effects.incidence.T[:-groups]]))
    ones = np.ones((shared.shape[0], 1))
    return sparse.csr_array(sparse.kron(shared, ones).multiply(sparse.kron(ones, shared)))


class Collapsed:
    def __init__(
        self, process: PooledProcess, approximation: Approximation, generator: np.random.Generator
    ) -> None:
        self.process, self.approximation, self.generator = process, approximation, generator
        groups = process.effects.groups
        self.spread_of = process.effects.spread_of[:-groups]
        self.incidence = np.column_stack([np.ones(groups), process.effects.incidence[:, :-groups]])
        self.design = np.hstack([self.incidence, approximation.slopes])
        self.width, self.pairs = self.incidence.shape[1], _pairs(process)

    def misses(self, shared: Shared) -> np.ndarray:
        """What each group seems to say of its own effect."""
        return self.approximation.measured - shared.coefficients @ self.design.T

    def own_precisions(self, shared: Shared, weights: np.ndarray) -> np.ndarray:
        return weights[:, self.width - 1 :] / shared.spreads[:, -1:] ** 2

    def _precisions_of_misses(self, shared: Shared, weights: np.ndarray) -> np.ndarray:
        own, measured = self.own_precisions(shared, weights), self.approximation.precision
        return own * measured / (own + measured)

    def own_effects(self, shared: Shared, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their means and standard deviations, given all else."""
        precision = self.own_precisions(shared, weights) + self.approximation.precision
        return self.misses(shared) * self.approximation.precision / precision, precision**-0.5

    def coefficients(self, shared: Shared, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their mean given the spreads, and a random deviation from it."""
        width, (measured, _, _, root, pull) = self.width, self.approximation
        precisions = self._precisions_of_misses(shared, weights)
        prior = np.full((len(weights), width), (INTERCEPT_SD * self.process.scale) ** -2)
        prior[:, 1:] = weights[:, : width - 1] / shared.spreads[:, self.spread_of] ** 2
        matrix = np.empty((len(weights), *self.design.shape[1:] * 2))
        matrix[:, :width, :width] = (self.pairs @ precisions.T).T.reshape(-1, width, width)
        matrix[:, width:] = (self.design.T[width:] * precisions[:, None]) @ self.design
        matrix[:, :width, width:] = matrix[:, width:, :width].mT
        matrix[:, range(width), range(width)] += prior
        matrix[:, width:, width:] += root @ root.T

        # Solving for perturbed data gives a draw, without a Cholesky factor.
        normal = self.generator.standard_normal
        towards = (precisions * measured) @ self.design
        towards[:, width:] += pull
        noise = (precisions**0.5 * normal(precisions.shape)) @ self.design
        noise[:, :width] += prior**0.5 * normal(prior.shape)
        noise[:, width:] += normal((len(weights), len(pull))) @ root.T
        solved = np.linalg.solve(matrix, np.stack([towards, noise], -1))
        return solved[..., 0], solved[..., 1]

    def move_coefficients(self, shared: Shared, weights: np.ndarray, reach: np.ndarray) -> Shared:
        """Part of the way to a fresh draw, and all the way where `reach` is 1."""
        mean, deviation = self.coefficients(shared, weights)
        kept = np.sqrt(1 - reach**2) * (shared.coefficients - mean)
        return shared._replace(coefficients=mean + kept + reach * deviation)

    def move_own_spread(self, shared: Shared, weights: np.ndarray, guess: LogSpread) -> Shared:
        squares = self.misses(shared) ** 2

        def log_weight(at: Shared) -> np.ndarray:
            precisions, spread = self._precisions_of_misses(at, weights), at.spreads[:, -1]
            fit = (np.log(precisions) - precisions * squares).sum(1) / 2
            return fit + log_spread_prior(spread, self.process) - guess.log_density(spread)

        current = log_weight(shared)
        for _ in range(2):
            spreads = shared.spreads.copy()
            spreads[:, -1] = guess.draw(self.generator, len(spreads))
            proposed = log_weight(shared._replace(spreads=spreads))
            moved = accepts(proposed - current, self.generator)
            shared = shared._replace(spreads=np.where(moved[:, None], spreads, shared.spreads))
            current = np.where(moved, proposed, current)
        return shared

    def stretch_column(self, shared: Shared, weights: np.ndarray, column: int) -> Shared:
        """Scale one column's spread and its effects together, which escapes a small spread."""
        walkers, columns = len(weights), shared.spreads.shape[1] - 1
        factor = self.generator.lognormal(0, 0.8, (walkers, 1))
        coefficients = shared.coefficients.copy()
        coefficients[:, 1 : self.width] *= np.where(self.spread_of == column, factor, 1)
        spreads = shared.spreads * np.where(np.arange(columns + 1) == column, factor, 1)
        proposed, precisions = (
            Shared(coefficients, spreads),
            self._precisions_of_misses(shared, weights),
        )
        before, after = (
            log_spread_prior(at.spreads, self.process).sum(1)
            - (precisions * self.misses(at) ** 2).sum(1) / 2
            for at in (shared, proposed)
        )
        moved = accepts(after - before, self.generator)[:, None]
        return Shared(*(np.where(moved, *pair) for pair in zip(proposed, shared, strict=True)))
