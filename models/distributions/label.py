"""The binary outcome of every model: a probit or logit label that may be recorded wrongly."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy.special import erfc, logit, ndtri

HERMITE_NODES, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(6)


class Link(NamedTuple):
    """The distribution function F of the noise that is added to a score.

    With `spread`, a logit link also integrates out a normal term of that standard deviation.
    """

    name: str
    spread: float = 0.0

    def tail(self, distance: Any, xp: Any = jnp) -> Any:
        """F(-distance) for distance >= 0, to full relative precision."""
        if self.name == "probit":
            return 0.5 * (jax.lax.erfc if xp is jnp else erfc)(distance * math.sqrt(0.5))
        odds = xp.exp(-distance)
        if not self.spread:
            return odds / (1 + odds)
        shifts = np.exp(self.spread * HERMITE_NODES).tolist()
        weights = (HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()).tolist()
        return odds * sum(w / (shift + odds) for w, shift in zip(weights, shifts, strict=True))

    def far_tail(self, distance: Any) -> tuple[Any, Any]:
        """(factor, exponent) with F(-distance) = factor * exp(exponent) where `tail` underflows."""
        if self.name == "logit":
            return 1.0, self.spread**2 / 2 - distance
        inverse = 1 / jnp.maximum(distance, 1.0)
        series = 1 - inverse**2 + 3 * inverse**4
        return series * inverse / math.sqrt(2 * math.pi), -0.5 * distance**2

    def cdf(self, score: Any, xp: Any = jnp) -> Any:
        tail = self.tail(xp.abs(score), xp)
        return xp.where(score < 0, tail, 1 - tail)

    def quantile(self, share: np.ndarray) -> np.ndarray:
        """The inverse of F, for a link without `spread`."""
        return ndtri(share) if self.name == "probit" else logit(share)

    def density(self, distance: np.ndarray) -> np.ndarray:
        """The slope of F, for a link without `spread`."""
        if self.name == "probit":
            return np.exp(-(distance**2) / 2) / math.sqrt(2 * math.pi)
        return 1 / (2 + 2 * np.cosh(distance))


PROBIT = Link("probit")


def certain(label: Any) -> Any:
    """A score so extreme that it leaves no doubt about a label that is already known."""
    return 80.0 * label - 40.0


def compounded(first: tuple[Any, Any], then: tuple[Any, Any]) -> tuple[Any, Any]:
    """The rates of false positives and negatives after two rounds of errors."""
    signal = 1 - then[0] - then[1]
    return then[0] + signal * first[0], then[1] + signal * first[1]


class Label(Distribution):
    """1 with probability F(score), then recorded wrongly at the two given rates.

    Sampling follows those two steps. Scoring sums the unrecorded label out, and stays exact in
    the tails, where `Bernoulli(probs=...)` is clamped flat.
    """

    support = constraints.boolean
    pytree_data_fields = ("score", "false_positive", "false_negative")
    pytree_aux_fields = ("link",)

    def __init__(
        self, score: Any, false_positive: Any = 0.0, false_negative: Any = 0.0, link: Link = PROBIT
    ) -> None:
        self.score, self.link = score, link
        self.false_positive, self.false_negative = false_positive, false_negative
        shapes = map(jnp.shape, (score, false_positive, false_negative))
        super().__init__(jnp.broadcast_shapes(*shapes))

    def misrecorded(self, false_positive: Any, false_negative: Any) -> "Label":
        """With errors at these rates, on top of those that it has."""
        before = self.false_positive, self.false_negative
        return Label(self.score, *compounded(before, (false_positive, false_negative)), self.link)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        shape = sample_shape + self.batch_shape
        clean = jax.random.uniform(key, shape) < self.link.cdf(self.score)
        rates = (self.false_negative, self.false_positive)
        if all(isinstance(rate, float) and rate == 0 for rate in rates):
            return clean.astype(int)
        wrong = jax.random.uniform(jax.random.fold_in(key, 1), shape) < jnp.where(clean, *rates)
        return (clean ^ wrong).astype(int)

    def log_prob(self, value: Any) -> Any:
        # P(value) = floor + slope * F(-|score|), in which no two large terms cancel.
        likely = self.score >= 0
        distance = jnp.where(likely, self.score, -self.score)  # abs() has no gradient at 0
        error = jnp.where(likely, self.false_negative, self.false_positive)
        signal = 1 - self.false_positive - self.false_negative
        agrees = likely == (value == 1)
        floor = jnp.where(agrees, 1 - error, error)
        slope = jnp.where(agrees, -signal, signal)
        probability = floor + slope * self.link.tail(distance)
        underflows = probability < 1e6 * jnp.finfo(probability.dtype).tiny
        factor, exponent = self.link.far_tail(distance)
        scaled = jnp.where(underflows, slope * factor, probability)
        return jnp.log(scaled) + jnp.where(underflows, exponent, 0.0)

    @property
    def mean(self) -> Any:
        signal = 1 - self.false_positive - self.false_negative
        return self.false_positive + signal * self.link.cdf(self.score)
