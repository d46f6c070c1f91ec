"""Differences from a reference, among groups that are alike beforehand."""

import math

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from biaslab._core.types import Array


class Contrasts(Distribution):
    """Each is Normal(0, scale), and any two share the reference's half of that variance.

    Were they independent, their priors together would drag the reference towards the rest.
    """

    support = constraints.real_vector
    pytree_aux_fields = ("scale",)

    def __init__(self, scale: float, count: int) -> None:
        self.scale = scale
        super().__init__(event_shape=(count,))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        levels = jax.random.normal(key, (*sample_shape, self.event_shape[0] + 1))
        return (levels[..., 1:] - levels[..., :1]) * self.scale / math.sqrt(2)

    def log_prob(self, value: Array) -> Array:
        (count,) = self.event_shape
        spread = (value**2).sum(-1) - value.sum(-1) ** 2 / (count + 1)
        constant = count * math.log(math.pi * self.scale**2) + math.log(count + 1)
        return -spread / self.scale**2 - constant / 2

    @property
    def mean(self) -> Array:
        return jnp.zeros(self.event_shape)

    @property
    def variance(self) -> Array:
        return jnp.full(self.event_shape, self.scale**2)
