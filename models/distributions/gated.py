"""A probit label behind a probit gate whose noise is correlated with its own."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from biaslab._core.types import Array

from .label import PROBIT, Label

NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)
LARGEST_CORRELATION = 1 - 1e-6
# The gate can cancel nearly all of a label's probability. Below this share, it is rounding.
LEAST_SHARE = 1e-7


def unexplained_sd(rho: Array) -> Array:
    """Of one standard normal, given another that has correlation rho with it."""
    return jnp.sqrt(jnp.maximum(1 - rho**2, 1e-12))


def _covariance(h: Array, k: Array, rho: Array, log_divisor: Array) -> Array:
    """Phi2(h, k; rho) - Phi(h) Phi(k), divided before it can underflow.

    It is the integral of the bivariate normal density over the correlation (Plackett's identity).
    In z = atanh(correlation) the integrand stays smooth as rho nears 1.
    """
    reach = jnp.arctanh(jnp.clip(rho, -LARGEST_CORRELATION, LARGEST_CORRELATION))
    common, along, across = -(h**2 + k**2) / 4 - log_divisor, (h + k) ** 2 / 8, (h - k) ** 2 / 8
    total = jnp.zeros(())
    for node, weight in zip(NODES.tolist(), WEIGHTS.tolist(), strict=True):
        z = reach * (node + 1) / 2
        height = jnp.exp(common - along * jnp.exp(-2 * z) - across * jnp.exp(2 * z))
        total += weight / jnp.cosh(z) * height
    return total * reach / (4 * math.pi)


class GatedLabel(Distribution):
    """1{score + e > 0} where it is `seen`, and 0 elsewhere.

    `passed` is 1{gate_score + v > 0}, which tells something of e, since v has correlation rho
    with it. Only an intervention makes `seen` differ from `passed`.
    """

    support = constraints.boolean
    pytree_data_fields = ("score", "gate_score", "rho", "passed", "seen")

    def __init__(
        self, score: Array, gate_score: Array, rho: Array, passed: Array, seen: Array
    ) -> None:
        self.score, self.gate_score, self.rho = score, gate_score, rho
        self.passed, self.seen = passed, seen
        shapes = map(jnp.shape, (score, gate_score, rho, passed, seen))
        super().__init__(jnp.broadcast_shapes(*shapes))

    def _chance_if_seen(self, label: Array | int) -> Array:
        sign = 2 * label - 1
        alone = PROBIT.cdf(sign * self.score)
        log_gate = Label(self.gate_score).log_prob(self.passed)
        evidence = _covariance(self.score, self.gate_score, self.rho, log_gate)
        chance = alone + sign * (2 * self.passed - 1) * evidence
        return jnp.clip(chance, LEAST_SHARE * alone + jnp.finfo(chance.dtype).tiny, 1)

    @property
    def mean(self) -> Array:
        return self.seen * self._chance_if_seen(1)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return (jax.random.uniform(key, sample_shape + self.batch_shape) < self.mean).astype(int)

    def log_prob(self, value: Array) -> Array:
        if_unseen = jnp.where(value == 0, 0.0, -jnp.inf)
        return jnp.where(self.seen == 1, jnp.log(self._chance_if_seen(value)), if_unseen)
