"""The regression as one NumPyro model."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import numpyro
from numpyro.distributions import Normal

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Array, Values
from biaslab.models.process import Process

from .families import Binary, Family, Numeric
from .group_effects import Effects, FreeEffects, PooledEffects, by_row, uniform_index
from .measurement import Measurement, Misrecorded, Verified

FAMILIES = ("binary", "normal")
INTERCEPT_SD = 3.0


@dataclass(frozen=True)
class Regression:
    """The true outcome follows intercept + the group's effect + X beta, where X is standardised.

    With several `sections`, such as branches, each group has an effect in each. The column `group`
    then counts through the groups of one section after another, and the error rates are shared.
    """

    family: Family
    effects: Effects
    covariates: int
    measurement: Measurement
    sections: int = 1

    @property
    def groups(self) -> int:
        """In one section."""
        return self.effects.groups // self.sections

    def model(self, *, n: int) -> None:
        scale, groups, width = self.family.scale, self.groups, self.covariates
        of_levels = scale * self.measurement.level_scale
        theta = {"intercept": numpyro.sample("intercept", Normal(0.0, INTERCEPT_SD * of_levels))}
        theta |= self.effects.sample(of_levels)
        theta["beta"] = numpyro.sample("beta", Normal(0.0, 2 * scale).expand([width]).to_event(1))
        theta |= self.family.sample(groups)
        theta |= self.measurement.sample(groups, width)
        with numpyro.plate("rows", n):
            cell = uniform_index("group", self.effects.groups)
            group = cell % groups if self.sections > 1 else cell
            X = numpyro.sample("X", Normal().expand([width]).to_event(1).mask(False))
            score = self.baseline(theta, X) + by_row(self.effects.by_group(theta), cell)
            rates = self.measurement.row_rates(theta, groups, group, X)
            self.measurement.record(self.family.outcome(theta, group), score, rates)

    def baseline(self, theta: Values, X: Array) -> Array:
        """The score that each row would have without its group's effect."""
        return theta["intercept"] + X @ theta["beta"]

    @property
    def process(self) -> Process:
        return _process(self)


@dataclass(frozen=True, eq=False)
class RegressionProcess(Process):
    """A regression with unpooled effects, whose structure gives its curvature cheaply."""

    regression: Regression = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class PooledProcess(Process):
    """A regression with pooled effects, whose structure the pooling sampler uses."""

    sampler = "pooling"
    effects: PooledEffects = field(kw_only=True)
    scale: float = field(kw_only=True)

    @functools.cached_property
    def children(self) -> tuple[str, ...]:
        return ("effect",)


@functools.lru_cache(maxsize=64)
def _process(regression: Regression) -> Process:
    measurement, effects = regression.measurement, regression.effects
    defaults = {
        "intercept": 0.0,
        **effects.defaults,
        "beta": np.ones(regression.covariates),
        **regression.family.defaults(regression.groups),
        **measurement.defaults(regression.groups, regression.covariates),
    }
    columns = ("group", "X", *measurement.columns, "Y")
    described = ("regression", regression.model, defaults, columns)
    if isinstance(effects, PooledEffects):
        scale = regression.family.scale
        return PooledProcess(*described, vetted=True, effects=effects, scale=scale)
    start = {rate.site: -2.0 for rate in measurement.rates(regression.groups)}
    return RegressionProcess(*described, start=start, vetted=True, regression=regression)


def regression_process(
    groups: int | Sequence[int] = 2,
    covariates: int = 2,
    link: str = "probit",
    noise: str = "none",
    error_slopes: bool = False,
    family: str = "binary",
    pool: bool = False,
) -> Process:
    """The audit's model as a `Process`, to simulate from or to calibrate.

    `groups` is their number, or the number of levels in each of several columns that intersect.
    `noise` is "none", "symmetric" (one error rate a group), "separate" (two) or "verified" (two,
    with the true label known in some rows, and varying with the covariates if `error_slopes`).
    `family` and `pool` are as in `audit`.
    """
    measurements = {
        "none": Measurement(),
        "symmetric": Misrecorded(symmetric=True),
        "separate": Misrecorded(),
        "verified": Verified(slopes=error_slopes),
    }
    require_known([noise], measurements, "kind of noise")
    require_known([family], FAMILIES, "family")
    if noise != "none" and (pool or family == "normal"):
        raise InputError("noise cannot be combined with pool or with family='normal'.")
    levels = tuple(itertools.product(*map(range, np.atleast_1d(groups))))
    return Regression(
        Numeric(by_group=not pool) if family == "normal" else Binary(link),
        PooledEffects(levels) if pool else FreeEffects(len(levels)),
        covariates,
        measurements[noise],
    ).process
