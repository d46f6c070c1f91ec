"""The posterior that samplers draw from: a model, its fixed values and one or many tables."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from biaslab.models.block import Block

from . import scoring
from .glm import GLM, as_glm
from .model import Model
from .rows import Rows, Tiles

TILE_ROWS = 256
ROUGH_POINTS_PER_JOB = EXACT_POINTS_PER_JOB = 8
TOLERANCE = 0.01  # how much the error of an approximate log density may vary across the posterior

# (tables, points of shape (tables, count, dimensions)) -> log densities of shape (tables, count)
LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]
ONLY_TABLE = np.array([0])


@dataclass(frozen=True, eq=False)
class Posterior:
    """`fixed` is what `log_prior` takes as `held`."""

    model: Model
    fixed: np.ndarray
    rows: Rows
    _tiles: dict[tuple[int | None, int], Tiles] = field(default_factory=dict)
    _tables: dict[int, "Posterior"] = field(default_factory=dict)
    findings: dict[str, Any] = field(default_factory=dict)  # what one sampler leaves for the next

    @cached_property
    def glm(self) -> GLM | None:
        return as_glm(self.model, self.fixed, self.rows)

    def with_rows(self, rows: Rows) -> "Posterior":
        return Posterior(self.model, self.fixed, rows)

    def table(self, index: int) -> "Posterior":
        """One table's posterior: the same object at every call, so that samplers share its work."""
        if self.rows.tables == 1:
            return self
        if index not in self._tables:
            self._tables[index] = self.with_rows(self.rows.table(index))
        return self._tables[index]

    def of_tables(self, tables: np.ndarray) -> "Posterior":
        if len(tables) == self.rows.tables:
            return self
        if len(tables) == 1:
            return self.table(tables[0])
        singles = {place: self.table(table) for place, table in enumerate(tables)}
        return Posterior(self.model, self.fixed, self.rows.of_tables(tables), _tables=singles)

    def recentred(self, precisions: np.ndarray, pulls: np.ndarray) -> "Posterior":
        held = np.concatenate([self.fixed, precisions, pulls])
        return Posterior(replace(self.model, recentred=True), held, self.rows, self._tiles)

    def group_rows(self, group: int | None) -> Rows:
        if group is None:
            return self.rows
        return self.rows.where(self.rows.columns[str(self.model.process.roles.group)] == group)

    def tiles(self, group: int | None = None, size: int = TILE_ROWS) -> Tiles:
        if (group, size) not in self._tiles:
            sites = self.model.process.sites
            integers = [name for name in self.rows.columns if sites[name].discrete]
            self._tiles[group, size] = Tiles.of(self.group_rows(group), size, integers)
        return self._tiles[group, size]

    def constrain(self, points: np.ndarray) -> np.ndarray:
        return points if self.glm else scoring.constrain(self.model, points, self.fixed)

    def prior_and_likelihood(
        self, block: Block, tiles: Tiles, points_per_job: int, single: bool = False
    ) -> LogDensity:
        """A block's log prior and log likelihood, along a last axis, each up to a constant."""
        kernel = scoring.density_kernel(self.model, block, points_per_job, single)

        def both(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
            parts = scoring.score(kernel, tiles, tables, points, self.fixed)
            return np.where(np.isfinite(parts), parts, -np.inf)

        return both

    def log_density(
        self, block: Block, tiles: Tiles, points_per_job: int, single: bool = False
    ) -> LogDensity:
        """Their sum."""
        both = self.prior_and_likelihood(block, tiles, points_per_job, single)

        def log_density(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
            parts = both(tables, points)
            with np.errstate(over="ignore"):
                return parts[..., 0] + parts[..., 1]

        return log_density

    def exact_log_density(self, points: np.ndarray) -> np.ndarray:
        """The log posterior of a single table in double precision, at a few points."""
        if not self.glm:  # its mode was found by the gradient's kernel, so that is compiled
            return self.value_and_gradient(points)[0]
        exact = self.log_density(Block(self.model.free), self.tiles(), EXACT_POINTS_PER_JOB)
        return exact(ONLY_TABLE, points[None])[0]

    def value_and_gradient(
        self, points: np.ndarray, points_per_job: int = 4
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior of a single table, and its gradient, at each point."""
        return self._with_gradient(
            scoring.gradient_kernel(self.model, points_per_job, False), ONLY_TABLE, points[None]
        )

    def rough_gradient(
        self, tables: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same in single precision, for points that each name their table, in its order."""
        present, firsts, counts = np.unique(tables, return_index=True, return_counts=True)
        # Each table's points fill whole jobs, with copies of its last point in the spare places.
        jobs = -(-counts // ROUGH_POINTS_PER_JOB)
        places = jobs * ROUGH_POINTS_PER_JOB
        offsets = np.cumsum(places) - places
        within = np.arange(places.sum()) - offsets.repeat(places)
        filled = points[firsts.repeat(places) + np.minimum(within, counts.repeat(places) - 1)]
        kernel = scoring.gradient_kernel(self.model, ROUGH_POINTS_PER_JOB, True)
        batches = filled.reshape(jobs.sum(), ROUGH_POINTS_PER_JOB, -1)
        values, gradients = self._with_gradient(kernel, present.repeat(jobs), batches)
        real = within < counts.repeat(places)
        return values[real], gradients[real]

    def _with_gradient(
        self, kernel: scoring.Kernel, tables: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        both = scoring.score(kernel, self.tiles(), tables, points, self.fixed).reshape(
            -1, 1 + self.model.size
        )
        usable = np.isfinite(both).all(1)
        return np.where(usable, both[:, 0], -np.inf), np.where(usable[:, None], both[:, 1:], 0.0)

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Each table's log likelihood at its own values of the free parameters."""
        thetas = self.model.with_fixed(draws, self.fixed).reshape(*draws.shape[:2], -1)
        kernel, tables = scoring.likelihood_kernel(self.model, 50), np.arange(len(draws))
        return scoring.score(kernel, self.tiles(), tables, thetas, self.fixed)


def agree(
    approximate: np.ndarray,
    exact: np.ndarray,
    floor: np.ndarray | float,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Whether an approximation's error is as good as constant, where the density passes `floor`."""
    relevant = np.maximum(approximate, exact) > floor
    with np.errstate(invalid="ignore"):
        error = approximate - exact
        spread = error.max(-1, initial=-np.inf, where=relevant)
        spread -= error.min(-1, initial=np.inf, where=relevant)
    return abs(spread) < tolerance
