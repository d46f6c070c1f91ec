"""The regression's chances for each row, and their totals by group, as compiled code."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from biaslab._core.types import Array, Values
from biaslab.inference import (
    ONLY_TABLE,
    TILE_ROWS,
    Kernel,
    RowFunction,
    Rows,
    Tiles,
    over_rows,
    score,
    summing,
)
from biaslab.models.process import Process
from biaslab.models.regression.group_effects import by_row
from biaslab.models.regression.model import Regression

KINDS = 2  # of chance: as a member of one's own group, and of the reference
DRAWS_PER_JOB = 32
WIDE = 64  # covariates, from which reading the rows costs more than a job of that size
# Everybody's rate is a smooth function of gamma, so for many groups it is interpolated.
NODES, FRESH_NODES = chebyshev.chebpts1(32), np.array([-0.61, 0.02, 0.43])
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))


class Predictions(NamedTuple):
    """`chances` are of being a case, and a case in the reference.

    `as_member` is the chance of being a case at each gamma that is tried.
    """

    chances: Array
    as_member: Array


class Predictor(NamedTuple):
    """One that is `quick` sums in single precision, and may try gammas at nodes alone.

    Its totals are 0 for a part that it leaves out.
    """

    regression: Regression
    quick: bool
    by_group: bool = True
    everyone: bool = True

    @property
    def parts(self) -> list["Predictor"]:
        """Whose totals add up to its own. Many groups' totals need more rows than everybody's."""
        if not self.interpolates:
            return [self]
        return [self._replace(everyone=False), self._replace(by_group=False)]

    @property
    def interpolates(self) -> bool:
        return self.quick and self.regression.effects.groups > len(NODES) + len(FRESH_NODES)

    def for_rows(self, theta: np.ndarray, group: np.ndarray, X: np.ndarray) -> Predictions:
        """In double precision, with rows first. Any nodes span theta's own gammas."""
        by_name = over_rows(
            _row_function(self),
            self.regression.process,
            theta[None],
            {"group": group, "X": X},
            np.random.default_rng(0),
        )
        return Predictions(by_name["chances"][0], by_name["as_member"][0])

    def totals(self, rows: Rows, thetas: np.ndarray, span: np.ndarray) -> np.ndarray:
        """Each kind of chance by group, and then everybody's at each gamma that is tried."""
        tiles = Tiles.of(rows, TILE_ROWS, ["group"])
        return score(_totals_kernel(self), tiles, ONLY_TABLE, thetas[None], span)[0]

    def at_each_gamma(self, tried: np.ndarray, gamma: np.ndarray, span: np.ndarray) -> np.ndarray:
        """From values at the gammas that were tried, those at each group's."""
        if not self.interpolates:
            return tried
        return _interpolated(tried, 2 * (gamma - span[0]) / (span[1] - span[0]) - 1)

    def interpolation_error(self, tried: np.ndarray) -> float:
        """The largest at the fresh nodes."""
        if not self.interpolates:
            return 0.0
        return abs(_interpolated(tried, FRESH_NODES) - tried[:, -len(FRESH_NODES) :]).max()

    def _gammas_to_try(self, gamma: Array, span: Array) -> Array:
        """The reference's comes first."""
        if not self.interpolates:
            return gamma
        places = (np.append(NODES, FRESH_NODES).astype(gamma.dtype) + 1) / 2
        return jnp.concatenate([gamma[:1], span.min() + jnp.ptp(span) * places])

    def predict(self, theta: Values, span: Array, columns: Values) -> tuple[list[Array], Array]:
        """The parts of `Predictions`, with rows last, inside compiled code."""
        regression, group, X = self.regression, columns["group"], columns["X"]
        groups, mean = regression.effects.groups, regression.family.mean
        baseline, gamma = regression.baseline(theta, X), jnp.pad(theta["gamma"], (1, 0))
        as_member = mean(baseline + self._gammas_to_try(gamma, span)[:, None])
        if groups <= len(NODES):
            cases = as_member[0]
            for other in range(1, groups):
                cases = jnp.where(group == other, as_member[other], cases)
        else:
            cases = mean(baseline + by_row(gamma, group))
        return [cases, as_member[0] if self.everyone else mean(baseline)], as_member


def _interpolated(tried: np.ndarray, places: np.ndarray) -> np.ndarray:
    series = TO_SERIES @ tried[:, 1 : 1 + len(NODES)].T
    return chebyshev.chebval(places, series[..., None], tensor=False)


@functools.lru_cache(maxsize=32)
def _row_function(predictor: Predictor) -> RowFunction:
    def for_rows(process: Process, theta: Values, columns: Values, key: jax.Array) -> Values:
        chances, as_member = predictor.predict(theta, jnp.pad(theta["gamma"], (1, 0)), columns)
        return {"chances": jnp.stack(chances, 1), "as_member": as_member.T}

    return for_rows


@functools.lru_cache(maxsize=32)
def _totals_kernel(predictor: Predictor) -> Kernel:
    regression = predictor.regression
    groups = regression.effects.groups

    def term(prepared: tuple[Values, Array], columns: Values, weights: Array) -> Array:
        chances, as_member = predictor.predict(*prepared, columns)
        members = (columns["group"][:, None] == jnp.arange(groups)) * weights[:, None]
        by_group = jnp.concatenate([chance @ members for chance in chances])
        everyone = as_member @ weights
        return jnp.append(
            by_group if predictor.by_group else jnp.zeros_like(by_group),
            everyone if predictor.everyone else jnp.zeros_like(everyone),
        )

    tried = 1 + len(NODES) + len(FRESH_NODES) if predictor.interpolates else groups
    return summing(
        lambda theta, span: (0.0, (regression.process.unpack(theta), span)),
        term,
        DRAWS_PER_JOB * (1 if regression.covariates < WIDE else 4),
        (KINDS * groups + tried,),
        single=predictor.quick,
    )
