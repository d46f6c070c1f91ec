"""The regression as one NumPyro model."""

import functools
from dataclasses import dataclass

import numpy as np
import numpyro
from numpyro.distributions import Categorical, Normal

from biaslab._core.checks import require_known
from biaslab._core.types import Array, Values
from biaslab.models.process import Process

from .families import Binary
from .group_effects import FreeEffects, by_row
from .measurement import Measurement, Misrecorded, Verified


@dataclass(frozen=True)
class Regression:
    """The true outcome follows intercept + gamma[group] + X beta, where X is standardised."""

    family: Binary
    effects: FreeEffects
    covariates: int
    measurement: Measurement

    def model(self, *, n: int) -> None:
        scale, groups, width = self.family.scale, self.effects.groups, self.covariates
        theta = {"intercept": numpyro.sample("intercept", Normal(0.0, 3 * scale))}
        theta |= self.effects.sample(scale)
        theta["beta"] = numpyro.sample("beta", Normal(0.0, 2 * scale).expand([width]).to_event(1))
        theta |= self.measurement.sample(groups, width)
        with numpyro.plate("rows", n):
            # An audit conditions on these. They have distributions so that `sbc` can draw them.
            group = numpyro.sample("group", Categorical(np.full(groups, 1 / groups)).mask(False))
            X = numpyro.sample("X", Normal().expand([width]).to_event(1).mask(False))
            score = self.baseline(theta, X) + by_row(self.effects.by_group(theta), group)
            rates = self.measurement.row_rates(theta, groups, group, X)
            self.measurement.record(self.family, score, rates)

    def baseline(self, theta: Values, X: Array) -> Array:
        """The score that each row would have in the reference group."""
        return theta["intercept"] + X @ theta["beta"]

    @property
    def process(self) -> Process:
        return _process(self)


@functools.lru_cache(maxsize=64)
def _process(regression: Regression) -> Process:
    measurement, groups = regression.measurement, regression.effects.groups
    defaults = {
        "intercept": 0.0,
        **regression.effects.defaults,
        "beta": np.ones(regression.covariates),
        **measurement.defaults(groups, regression.covariates),
    }
    columns = ("group", "X", *measurement.columns, "Y")
    start = {rate.site: -2.0 for rate in measurement.rates(groups)}
    return Process("regression", regression.model, defaults, columns, start=start, vetted=True)


def regression_process(
    groups: int = 2,
    covariates: int = 2,
    link: str = "probit",
    noise: str = "none",
    error_slopes: bool = False,
) -> Process:
    """The audit's model as a `Process`, to simulate from or to calibrate.

    `noise` is "none", "symmetric" (one error rate a group), "separate" (two) or "verified" (two,
    with the true label known in some rows, and varying with the covariates if `error_slopes`).
    """
    measurements = {
        "none": Measurement(),
        "symmetric": Misrecorded(symmetric=True),
        "separate": Misrecorded(),
        "verified": Verified(slopes=error_slopes),
    }
    require_known([noise], measurements, "kind of noise")
    return Regression(Binary(link), FreeEffects(groups), covariates, measurements[noise]).process
