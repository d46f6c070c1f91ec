"""Feature distributions. Each samples by its structural equations and can recover their noise."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from biaslab._core.runtime import stored
from biaslab._core.types import Array

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _noise_columns(key: jax.Array, count: int, shape: tuple[int, ...]) -> Array:
    """Standard normals, one array a column. A column's noise does not depend on the count."""

    def uniform(key: jax.Array) -> Array:
        return jax.random.uniform(key, (count, *shape), minval=-1 + 2**-24, maxval=1)

    # This is jax.random.normal, in two stages that XLA runs faster apart.
    return stored(lambda key: math.sqrt(2) * jax.lax.erf_inv(stored(uniform, key)), key)


class ShiftedNormal(Distribution):
    """d independent normals. The first has mean `shift` and any `sd`, and the rest are standard."""

    support = constraints.real_vector
    pytree_data_fields = ("shift", "sd")

    def __init__(self, shift: Array, d: int, sd: Array | None = None) -> None:
        self.shift, self.sd = shift, sd
        super().__init__(jnp.shape(shift), (d,))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        (d,) = self.event_shape
        noise = jnp.moveaxis(_noise_columns(key, d, sample_shape + self.batch_shape), 0, -1)
        if self.sd is not None:
            noise *= _first_of(d, self.sd, 1.0)
        return noise + _first_of(d, self.shift, 0.0)

    def residuals(self, value: Array) -> Array:
        d = value.shape[-1]
        centred = value - _first_of(d, self.shift, 0.0)
        return centred if self.sd is None else centred * _first_of(d, 1 / self.sd, 1.0)

    def log_prob(self, value: Array) -> Array:
        standard = (-0.5 * self.residuals(value) ** 2 - LOG_ROOT_TWO_PI).sum(-1)
        return standard if self.sd is None else standard - jnp.log(self.sd)


def _first_of(d: int, first: Array, rest: float) -> Array:
    """A vector of d entries for each row, of which all but the first are `rest`."""
    return jnp.where(jnp.arange(d) == 0, jnp.expand_dims(first, -1), rest)


class Belief(NamedTuple):
    """What is known of a hidden normal variable. Variance 0 means that its value is known."""

    mean: Array | float
    variance: float


class Equation(NamedTuple):
    """feature = mean(*earlier features) + loading * U + sd * noise"""

    mean: Callable[..., Array]
    loading: float = 0.0
    sd: Array | float = 1.0


class _Filtered(NamedTuple):
    """Each feature's standardised residual and sd given the earlier ones, and U given them all."""

    residuals: list[Array]
    scales: list[Array | float]
    U: Belief


class ConfoundedNormal(Distribution):
    """Features that follow one another by normal equations and share a hidden normal cause U."""

    support = constraints.real_vector
    pytree_data_fields = ("inputs", "U_mean")
    pytree_aux_fields = ("equations", "U_variance")

    def __init__(
        self, equations: Callable[..., Sequence[Equation]], inputs: tuple[Array, ...], U: Belief
    ) -> None:
        self.equations, self.inputs = equations, inputs
        self.U_mean, self.U_variance = U
        batch_shape = jnp.broadcast_shapes(*map(jnp.shape, (*inputs, U.mean)))
        super().__init__(batch_shape, (len(equations(*inputs)),))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = sample_shape + self.batch_shape
        U = self.U_mean
        if self.U_variance:
            U += self.U_variance**0.5 * jax.random.normal(jax.random.fold_in(key, 1), shape)
        features: list[Array] = []
        noise = _noise_columns(key, self.event_shape[0], shape)
        for (mean, loading, sd), error in zip(self.equations(*self.inputs), noise, strict=True):
            features.append(mean(*features) + loading * U + sd * error)
        return jnp.moveaxis(jnp.stack(features), 0, -1)

    def _filter(self, value: Array) -> _Filtered:
        """Standardise each feature given the earlier ones, learning about U on the way."""
        features = list(jnp.moveaxis(value, -1, 0))
        U = Belief(self.U_mean, self.U_variance)
        residuals, scales = [], []
        for index, (mean, loading, sd) in enumerate(self.equations(*self.inputs)):
            surprise, scale = features[index] - mean(*features[:index]), sd
            if loading:
                surprise -= loading * U.mean
                scale = (sd**2 + loading**2 * U.variance) ** 0.5
                gain = loading * U.variance / scale**2
                remaining = cast(float, 1 - gain * loading)  # a loading comes with a constant sd
                U = Belief(U.mean + gain * surprise, U.variance * remaining)
            residuals.append(surprise * (1 / scale))
            scales.append(scale)
        return _Filtered(residuals, scales, U)

    def confounder(self, value: Array) -> Belief:
        """What the features reveal about U."""
        return self._filter(value).U

    def residuals(self, value: Array) -> Array:
        return jnp.stack(self._filter(value).residuals, axis=-1)

    def log_prob(self, value: Array) -> Array | float:
        residuals, scales, _ = self._filter(value)
        constant = sum(jnp.log(scale) + LOG_ROOT_TWO_PI for scale in scales)
        return -0.5 * sum(residual**2 for residual in residuals) - constant
