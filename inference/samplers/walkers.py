"""Many walkers that each take preconditioned Crank-Nicolson steps (Cotter et al., 2013).

A step goes part of the way to a fresh draw from a Student-t that is fitted to the posterior. Where
that fits too poorly for independent proposals, such steps are still accepted. They need no
gradient, so a wall in the posterior costs only rejections, and all walkers are scored at once.

Each chain's walkers start at one point, so R-hat shows whether they have forgotten it.
"""

import numpy as np

from biaslab.inference.density.posterior import Posterior

from .base import CHAINS, Chains, Effort, Sampler, table_by_table
from .laplace import Whitened, needs_a_mode, one_mode_doubt
from .modes import multistart

WALKERS_A_CHAIN = 16
WARM_UP = (15, 15, 20, 25, 30, 40, 55, 80)  # steps, after each run of which the fit is renewed
TARGET_ACCEPT = 0.27


class _Walkers:
    """A walker at z stands on the whitened point centre + axes @ z."""

    def __init__(
        self, posterior: Posterior, generator: np.random.Generator, effort: Effort
    ) -> None:
        (search,) = multistart.search_modes(posterior)
        self.target, self.generator = Whitened(search, generator), generator
        self.draws, self.doubt, size = (
            effort.draws,
            one_mode_doubt(search, "walkers"),
            self.target.size,
        )
        self.centre, self.axes, self.reach, self.dof = (
            np.zeros(size),
            np.eye(size),
            0.4,
            10 + 2 * size,
        )

        candidates = generator.standard_normal((CHAINS, WALKERS_A_CHAIN, size)) * 0.7
        heights = self.target.log_density(candidates.reshape(-1, size)).reshape(CHAINS, -1)
        self.points = candidates[range(CHAINS), heights.argmax(1)].repeat(WALKERS_A_CHAIN, axis=0)
        self.heights = heights.max(1).repeat(WALKERS_A_CHAIN)
        for steps in WARM_UP:
            self._refit(self._walk(steps, tuning=True)[steps // 3 :])
        self.latest: np.ndarray | None = None

    def _log_reference(self, z: np.ndarray) -> np.ndarray:
        return -(self.dof + z.shape[1]) / 2 * np.log1p((z**2).sum(1) / self.dof)

    def _walk(self, steps: int, thin: int = 1, tuning: bool = False) -> np.ndarray:
        """Points, as (steps, walkers, parameters)."""
        generator, (count, size) = self.generator, self.points.shape
        z = np.linalg.solve(self.axes, (self.points - self.centre).T).T
        history = np.empty((steps, count, size))
        for step in range(steps * thin):
            # The Student-t is a normal of random scale, and given that scale the step preserves it.
            variance = (self.dof + (z**2).sum(1)) / generator.chisquare(self.dof + size, count)
            reach = np.minimum(self.reach * generator.lognormal(0, 0.4, count), 1)[:, None]
            noise = generator.standard_normal(z.shape) * np.sqrt(variance)[:, None]
            proposed = np.sqrt(1 - reach**2) * z + reach * noise
            points = self.centre + proposed @ self.axes.T
            heights = self.target.log_density(points)
            with np.errstate(invalid="ignore"):
                gain = (
                    heights - self.heights - self._log_reference(proposed) + self._log_reference(z)
                )
            moved = gain > -generator.standard_exponential(count)
            z[moved], self.points[moved], self.heights[moved] = (
                proposed[moved],
                points[moved],
                heights[moved],
            )
            history[step // thin] = self.points
            if tuning:
                self.reach = min(self.reach * np.exp(0.6 * (moved.mean() - TARGET_ACCEPT)), 1.5)
        return history

    def _refit(self, history: np.ndarray) -> None:
        """Move the fit towards the walkers, by as much as two halves of them agree on."""
        size = history.shape[-1]
        z = (history - self.centre) @ np.linalg.inv(self.axes).T
        halves = [z[:, half::2].reshape(-1, size) for half in (0, 1)]
        mean = _agreed(*(half.mean(0) for half in halves))
        spreads = [half.std(0) + 1e-3 for half in halves]
        scale = np.exp(_agreed(*np.log(spreads)))
        standardised = [
            (half - half.mean(0)) / sd for half, sd in zip(halves, spreads, strict=True)
        ]
        correlation = _agreed(*((x.T @ x / len(x)) * (1 - np.eye(size)) for x in standardised))
        self.centre = self.centre + self.axes @ mean
        self.axes = (self.axes * scale) @ np.linalg.cholesky(np.eye(size) + 0.99 * correlation)

    def __call__(self, thin: int) -> Chains:
        if self.latest is not None:
            self._refit(self.latest)
            self._walk(WARM_UP[0], tuning=True)
        self.latest = self._walk(-(-self.draws // WALKERS_A_CHAIN), thin)
        # A chain is its walkers' paths end to end, so their autocorrelation counts against its ESS.
        points = self.latest.swapaxes(0, 1).reshape(CHAINS, -1, self.target.size)[:, : self.draws]
        draws = self.target.constrained(points)
        return Chains(
            draws if np.isfinite(self.heights).all() else draws * np.nan, thin, doubt=self.doubt
        )


def _agreed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean of two independent estimates, shrunk by the share of it that is noise."""
    mean = (first + second) / 2
    return mean * np.clip((first * second).sum() / ((mean**2).sum() + 1e-300), 0, 1)


WALKERS = Sampler("walkers", needs_a_mode, table_by_table(_Walkers), least_thin=8, most_thin=64)
