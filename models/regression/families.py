"""What kind of outcome a score leads to."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Distribution, Normal

from biaslab._core.types import Array, Values
from biaslab.models.distributions.label import Label, Link

from .group_effects import by_row

# (each row's score, and then any error rates) -> the distribution of its outcome
Outcome: TypeAlias = Callable[..., Distribution]
LEAST_SD = 1e-3  # keeps the density finite where a whole group has one value

LINK_SCALE = {"probit": 1.0, "logit": 1.7}  # a logit coefficient is about 1.7 probit ones


@dataclass(frozen=True)
class Binary:
    """A label that is 1 with probability F(score)."""

    link: str

    @property
    def scale(self) -> float:
        """The size of an ordinary coefficient, to which the priors are set."""
        return LINK_SCALE[self.link]

    def defaults(self, groups: int) -> Values:
        return {}

    def sample(self, groups: int) -> Values:
        return {}

    def mean(self, score: Array) -> Array:
        return Link(self.link).cdf(score)

    def outcome(self, theta: Values, group: Array) -> Outcome:
        return functools.partial(Label, link=Link(self.link))


@dataclass(frozen=True)
class Numeric:
    """A standardised number that is normal around the score, with an sd that may go `by_group`."""

    by_group: bool = True
    scale = 1.0

    def defaults(self, groups: int) -> Values:
        shifts = {"log_sd_shift": np.zeros(groups)} if self.by_group else {}
        return {"log_sd": np.array(-0.5), **shifts}

    def sample(self, groups: int) -> Values:
        theta = {"log_sd": numpyro.sample("log_sd", Normal(-0.5, 1.5))}
        if self.by_group:
            prior = Normal(0.0, 0.5).expand([groups]).to_event(1)
            theta["log_sd_shift"] = numpyro.sample("log_sd_shift", prior)
        return theta

    def mean(self, score: Array) -> Array:
        return score

    def outcome(self, theta: Values, group: Array) -> Outcome:
        sd = jnp.hypot(jnp.exp(theta["log_sd"] + theta.get("log_sd_shift", 0.0)), LEAST_SD)
        return lambda score: Normal(score, by_row(sd, group) if self.by_group else sd)


Family: TypeAlias = Binary | Numeric
