"""A pooled regression's likelihood, group by group, and a normal approximation to it.

It depends on the intercept and the effects only through each group's level, which is their sum.
The `rest` are the parameters outside the hierarchy, such as the covariates' coefficients.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.runtime import compiled, stored
from biaslab._core.threads import in_threads
from biaslab._core.types import Array
from biaslab.inference.density.log_density import log_prior, row_log_likelihood
from biaslab.inference.density.model import Model
from biaslab.inference.density.posterior import Posterior, agree
from biaslab.inference.density.rows import TILES_PER_STACK, TileStack

FLAT = 10.0  # a log spread so large that the effects' prior adds only a constant
NUDGE = 1e-5
LEAST_PRECISION = 1e-6
TILES_PER_CALL = 16
CHECKS = 12


class Approximation(NamedTuple):
    """Each group seems to measure level + slopes @ rest as `measured`, with some `precision`.

    What the rows and the prior say of the rest besides is normal, with precision root @ root.T.
    """

    measured: np.ndarray
    precision: np.ndarray
    slopes: np.ndarray
    root: np.ndarray
    pull: np.ndarray

    def log_density(self, levels: np.ndarray, rest: np.ndarray) -> np.ndarray:
        misses = self.measured - levels - rest @ self.slopes.T
        return (
            rest @ self.pull - (misses**2 @ self.precision + ((rest @ self.root) ** 2).sum(1)) / 2
        )


class LogLikelihoods(NamedTuple):
    """For each walker, each group's log likelihood, and the log prior of the rest."""

    by_group: np.ndarray
    prior: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.by_group.sum(1) + self.prior


class GroupLikelihood:
    """A point holds the intercept, the log spreads, the shared effects, the own, and the rest."""

    def __init__(self, posterior: Posterior, groups: int, spreads: int, shared: int) -> None:
        self.posterior, self.groups = posterior, groups
        self.lead = np.r_[0.0, np.full(spreads, FLAT), np.zeros(shared)]
        self.kernel, tiles = _kernel(posterior.model, groups, single=True), posterior.tiles()
        stop = int(tiles.spans[0, 1])
        stacks = [tiles.stacks[number] for number in range(len(tiles.stacks))]  # used many times
        self.calls = [
            (stacks[stack], first, first + min(stop - start, TILES_PER_CALL))
            for start in range(0, max(stop, 1), TILES_PER_CALL)
            for stack, first in [divmod(start, TILES_PER_STACK)]
        ]

    def _points(self, levels: np.ndarray, rest: np.ndarray) -> np.ndarray:
        return np.hstack([np.tile(self.lead, (len(levels), 1)), levels, rest])

    def __call__(self, levels: np.ndarray, rest: np.ndarray) -> LogLikelihoods:
        points, fixed = self._points(levels, rest), self.posterior.fixed
        found = list(in_threads(lambda call: self.kernel(points, fixed, *call), self.calls))
        by_group = np.fmax(sum(part for part, _ in found), -1e30)  # and so for NaN
        return LogLikelihoods(by_group, found[0][1].copy())

    def check_precision(self, levels: np.ndarray, rest: np.ndarray) -> None:
        """Change to double precision, unless single agrees with it at these walkers."""
        exact, _ = self.posterior.value_and_gradient(self._points(levels, rest)[:CHECKS])
        if not agree(self(levels, rest).total[:CHECKS], exact, -np.inf):
            self.kernel = _kernel(self.posterior.model, self.groups, single=False)

    def approximated(self, levels: np.ndarray, rest: np.ndarray) -> Approximation:
        """To second order. The groups are independent, so one nudge serves for all their levels."""
        steps = NUDGE * np.eye(len(rest) + 2, len(rest) + 1, -1)
        points = self._points(levels + steps[:, :1], rest + steps[:, 1:])
        gradients = self.posterior.value_and_gradient(points)[1][:, len(self.lead) :]
        curvatures = (gradients[0] - gradients[1:]) / NUDGE
        of_levels, of_rest = np.split(gradients[0], [self.groups])
        precision = np.maximum(curvatures[0, : self.groups], LEAST_PRECISION)
        slopes = curvatures[1:, : self.groups].T / precision[:, None]
        remaining = curvatures[1:, self.groups :] - (slopes.T * precision) @ slopes
        sizes, directions = np.linalg.eigh((remaining + remaining.T) / 2)
        root = directions * np.sqrt(np.maximum(abs(sizes), 0.01))
        measured = levels + slopes @ rest + of_levels / precision
        pull = of_rest - of_levels @ slopes + root @ (root.T @ rest)
        return Approximation(measured, precision, slopes, root, pull)


@functools.lru_cache(maxsize=32)
def _kernel(
    model: Model, groups: int, single: bool
) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    dtype = jnp.float32 if single else jnp.float64

    def run(
        points: Array, held: Array, stack: TileStack, first: Array, stop: Array
    ) -> tuple[Array, Array]:
        values, priors = jax.vmap(lambda point: log_prior(model, point, held))(points)
        values = jax.tree.map(lambda value: value.astype(dtype), values)

        def add_tile(at: Array, totals: jax.Array) -> jax.Array:
            columns, weights = stored(lambda at: stack.tile(at, dtype), at)
            with jax.enable_x64(not single):
                terms = jax.vmap(lambda one: row_log_likelihood(model.process, one, columns))(
                    values
                )
            return totals.at[columns["group"]].add((terms * weights).T.astype(float))

        return jax.lax.fori_loop(first, stop, add_tile, jnp.zeros((groups, len(points)))).T, priors

    return compiled(run)
