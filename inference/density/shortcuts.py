"""Quicker forms of NumPyro's Bernoulli densities, for single precision alone.

NumPyro's take two logarithms a row, one of them `log1p`, which is over half the cost of a typical
model. Samplers use single precision only where it agrees with double, which is NumPyro's own.
"""

import jax.numpy as jnp
from numpyro.distributions import BernoulliLogits, BernoulliProbs, ExpandedDistribution
from numpyro.distributions.util import clamp_probs
from numpyro.primitives import Messenger

from biaslab._core.types import Array, Message


class _QuickProbs(BernoulliProbs):
    def log_prob(self, value: Array) -> Array:
        probs = clamp_probs(self.probs)
        return jnp.log(jnp.where(value == 1, probs, 1 - probs))


class _QuickLogits(BernoulliLogits):
    def log_prob(self, value: Array) -> Array:
        against = jnp.where(value == 1, -self.logits, self.logits)
        return -jnp.maximum(against, 0) - jnp.log(1 + jnp.exp(-abs(against)))


class quick_bernoullis(Messenger):
    def process_message(self, msg: Message) -> None:
        if msg["type"] != "sample":
            return
        law = msg["fn"].base_dist if type(msg["fn"]) is ExpandedDistribution else msg["fn"]
        if type(law) is BernoulliProbs:
            msg["fn"] = _QuickProbs(law.probs).expand(msg["fn"].batch_shape)
        elif type(law) is BernoulliLogits:
            msg["fn"] = _QuickLogits(law.logits).expand(msg["fn"].batch_shape)
