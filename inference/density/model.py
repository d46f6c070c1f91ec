"""A process with its priors and its free parameters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from biaslab._core.checks import by_name
from biaslab._core.errors import InputError
from biaslab._core.types import Array, Setting, Values
from biaslab.models.priors import PriorSet, checked_priors
from biaslab.models.process import Process
from biaslab.models.vectors import split

from .factors import Factors, factors_of


@dataclass(frozen=True)
class Model:
    """Equal models share compiled code.

    A *point* is a vector of the free parameters on the unconstrained scale. With `recentred`,
    that scale is `recentring`'s for the parameters that have parents.
    """

    process: Process
    priors: PriorSet
    free: tuple[str, ...]
    recentred: bool = False

    @property
    def factors(self) -> Factors:
        return factors_of(self.process)

    @cached_property
    def free_index(self) -> np.ndarray:
        """The free entries of the vector of all parameters."""
        return np.r_[tuple(self.process.slices[name] for name in self.free)].astype(int)

    @cached_property
    def free_names(self) -> list[str]:
        return self.process.entry_names(self.free)

    @cached_property
    def point_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self.process.sites[name].unconstrained_shape for name in self.free}

    @cached_property
    def size(self) -> int:
        """The length of a point."""
        return sum(map(math.prod, self.point_shapes.values()))

    def depends_on_free(self, site: str) -> bool:
        return not self.process.graph.parents[site].isdisjoint(self.free)

    @cached_property
    def children(self) -> tuple[str, ...]:
        """The free parameters whose priors depend on other free ones, as in a hierarchy."""
        kept = (name for name in self.process.children if name not in dict(self.priors))
        return tuple(name for name in kept if name in self.free and self.depends_on_free(name))

    @cached_property
    def prior_sites(self) -> tuple[str, ...]:
        """The terms that no row enters. A constant one is left out, since it may be infinite."""
        return tuple(
            name
            for name in self.factors.prior
            if name in self.free or (not self.process.vetted and self.depends_on_free(name))
        )

    @cached_property
    def derived(self) -> tuple[str, ...]:
        """The deterministic sites that vary with the free parameters."""
        return tuple(filter(self.depends_on_free, self.process.derived))

    def split(self, vectors: Array) -> dict[str, np.ndarray]:
        """Vectors of the free parameters' values, by name."""
        return self.process.unpack(vectors, self.free)

    def split_point(self, point: Array) -> dict[str, Array]:
        return split(point, self.point_shapes)

    def flatten(self, values: Values) -> Array:
        return jnp.concatenate([jnp.ravel(values[name]) for name in self.free])

    def with_fixed(self, draws: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        """Draws of the free parameters as rows of whole parameter vectors."""
        free = draws.reshape(-1, len(self.free_index))
        thetas = np.tile(fixed, (len(free), 1))
        thetas[:, self.free_index] = free
        return thetas


class Target(NamedTuple):
    """A model to fit, and a vector of all its parameters that holds the fixed ones' values."""

    model: Model
    fixed: np.ndarray


def checked_model(process: Process, priors: Setting | None, fixed: Setting | None) -> Target:
    """The model under a user's priors and fixed values, after checking both."""
    priors, values = by_name("priors", priors), process.checked_values(fixed)
    free = tuple(name for name in process.parameters if name not in values)
    if not free:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    if both := sorted(values.keys() & priors.keys()):
        raise InputError(f"{both[0]} is both fixed and given a prior; keep one of the two.")
    factors_of(process)
    for name in free:  # a block's density holds the other blocks at these values
        site, default = process.sites[name], process.parameters[name]
        usable = default is not None and np.shape(default) == site.shape
        values[name] = default if usable else np.full(site.shape, site.typical)
    return Target(Model(process, checked_priors(process, priors), free), process.pack(values))
