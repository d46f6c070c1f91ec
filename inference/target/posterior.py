"""The posterior that samplers draw from: a model, its fixed values and one or many tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biaslab._core.checks import by_name
from biaslab._core.errors import InputError
from biaslab.models.priors import checked_priors
from biaslab.models.process import Block, Process

from . import scoring
from .density import Model
from .rows import Rows, Tiles

TILE_ROWS = 256
STAND_IN_TOLERANCE = 0.01  # how much the error of a log density may vary across the posterior

# (tables, points of shape (tables, count, dimensions)) -> log densities of shape (tables, count)
LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]
ONLY_TABLE = np.array([0])


def checked_model(
    process: Process, priors: Mapping[str, Any] | None, fixed: Mapping[str, Any] | None
) -> tuple[Model, np.ndarray]:
    """The model for a user's priors and fixed values, and a parameter vector holding the latter."""
    priors, values = by_name("priors", priors), process.checked_values(fixed)
    free = tuple(name for name in process.parameters if name not in values)
    if not free:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    if both := sorted(values.keys() & priors.keys()):
        raise InputError(f"{both[0]} is both fixed and given a prior; keep one of the two.")
    model = Model(process, checked_priors(process, priors), free)
    return model, process.pack({**process.parameters, **values})


@dataclass(frozen=True)
class Posterior:
    model: Model
    fixed: np.ndarray
    rows: Rows
    _tiles: dict[tuple[int | None, int], Tiles] = field(default_factory=dict)

    def with_rows(self, rows: Rows) -> "Posterior":
        return replace(self, rows=rows, _tiles={})

    def group_rows(self, group: int | None) -> Rows:
        return self.rows if group is None else self.rows.where(self.rows.columns["A"] == group)

    def tiles(self, group: int | None = None, size: int = TILE_ROWS) -> Tiles:
        if (group, size) not in self._tiles:
            sites = self.model.process.sites
            integers = [name for name in self.rows.columns if sites[name].discrete]
            self._tiles[group, size] = Tiles.of(self.group_rows(group), size, integers)
        return self._tiles[group, size]

    def constrain(self, points: np.ndarray) -> np.ndarray:
        return scoring.constrain(self.model, points, self.fixed)

    def log_density(
        self, block: Block, tiles: Tiles, points_per_job: int, single: bool = False
    ) -> LogDensity:
        """The log posterior of a block on the unconstrained scale, up to a constant."""
        kernel = scoring.density_kernel(self.model, block, points_per_job, single)

        def log_density(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
            total = scoring.score(kernel, tiles, tables, points, self.fixed)
            return np.where(np.isfinite(total), total, -np.inf)

        return log_density

    def value_and_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior of a single table, and its gradient, at each unconstrained point."""
        kernel = scoring.gradient_kernel(self.model, 4)
        (both,) = scoring.score(kernel, self.tiles(), ONLY_TABLE, points[None], self.fixed)
        usable = np.isfinite(both).all(1)
        return np.where(usable, both[:, 0], -np.inf), np.where(usable[:, None], both[:, 1:], 0.0)

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Each table's log likelihood at its own values of the free parameters."""
        thetas = self.model.with_fixed(draws, self.fixed).reshape(*draws.shape[:2], -1)
        kernel, tables = scoring.likelihood_kernel(self.model, 50), np.arange(len(draws))
        return scoring.score(kernel, self.tiles(), tables, thetas, self.fixed)


def agree(stand_in: np.ndarray, exact: np.ndarray, floor: Any) -> np.ndarray:
    """Whether a stand-in's error is as good as constant, at points whose density passes `floor`."""
    relevant = np.maximum(stand_in, exact) > floor
    with np.errstate(invalid="ignore"):
        error = stand_in - exact
        spread = error.max(-1, initial=-np.inf, where=relevant)
        spread -= error.min(-1, initial=np.inf, where=relevant)
    return abs(spread) < STAND_IN_TOLERANCE
