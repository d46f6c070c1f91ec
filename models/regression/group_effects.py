"""How belonging to a group moves the score. Group 0 is the reference."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro

from biaslab._core.types import Array, Values
from biaslab.models.distributions.contrasts import Contrasts

FEW_GROUPS = 12


def by_row(by_group: Array, group: Array) -> Array:
    """Each row's value. For a few groups a product is faster than a look-up."""
    if len(by_group) > FEW_GROUPS:
        return by_group[group]
    return (group[:, None] == jnp.arange(len(by_group))).astype(by_group.dtype) @ by_group


@dataclass(frozen=True)
class FreeEffects:
    """Each group has a gamma of its own, under a weak prior."""

    groups: int

    @property
    def defaults(self) -> Values:
        return {"gamma": np.full(self.groups - 1, 0.5)}

    def sample(self, scale: float) -> Values:
        return {"gamma": numpyro.sample("gamma", Contrasts(2 * scale, self.groups - 1))}

    def by_group(self, theta: Values) -> Array:
        return jnp.pad(theta["gamma"], (1, 0))
