"""The posterior that samplers draw from: a model, its fixed values and one or many tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biaslab.models.errors import InputError
from biaslab.models.priors import checked_priors
from biaslab.models.process import Block, Process

from . import scoring
from .density import Model
from .rows import Rows, Tiles

TILE_ROWS = 256

# (tables, points of shape (tables, count, dimensions)) -> log densities of shape (tables, count)
LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]
ONLY_TABLE = np.array([0])


def checked_model(
    process: Process, priors: Mapping[str, Any] | None, fixed: Mapping[str, Any] | None
) -> tuple[Model, np.ndarray]:
    """The model for a user's priors and fixed values, and a parameter vector holding the latter."""
    values = {name: process.checked_value(name, value) for name, value in (fixed or {}).items()}
    free = tuple(name for name in process.parameters if name not in values)
    if not free:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    if both := sorted(values.keys() & (priors or {}).keys()):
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
            self._tiles[group, size] = Tiles(self.group_rows(group), size, integers)
        return self._tiles[group, size]

    def constrain(self, points: np.ndarray) -> np.ndarray:
        """The free parameters' values at unconstrained points."""
        return scoring.constrain(self.model, points, self.fixed)[0][..., self.model.free_index]

    def log_density(self, block: Block, tiles: Tiles, points_per_job: int) -> LogDensity:
        """The log posterior of a block on the unconstrained scale, up to a constant."""
        model = self.model
        kernel = scoring.likelihood_kernel(model.process, block, points_per_job)
        index = replace(model, free=block.parameters).free_index
        axes = np.searchsorted(model.free_index, index)

        def log_density(tables: np.ndarray, points: np.ndarray) -> np.ndarray:
            whole = np.zeros((*points.shape[:2], len(model.free_index)))
            whole[..., axes] = points
            theta, log_prior = scoring.constrain(model, whole, self.fixed)
            likelihood = scoring.score(kernel, tiles, tables, theta[..., index], theta[0, 0])
            with np.errstate(invalid="ignore", over="ignore"):
                total = log_prior + likelihood
            return np.where(np.isfinite(total), total, -np.inf)

        return log_density

    def value_and_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior of a single table, and its gradient, at each unconstrained point."""
        kernel, tiles = scoring.gradient_kernel(self.model, 4), self.tiles()
        held = np.append(self.fixed, 1 / tiles.bounds[1])
        (both,) = scoring.score(kernel, tiles, ONLY_TABLE, points[None], held)
        usable = np.isfinite(both).all(1)
        return np.where(usable, both[:, 0], -np.inf), np.where(usable[:, None], both[:, 1:], 0.0)

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Each table's log likelihood at its own values of the free parameters."""
        kernel = scoring.likelihood_kernel(self.model.process, Block(self.model.free), 50)
        return scoring.score(kernel, self.tiles(), np.arange(len(draws)), draws, self.fixed)
