"""Gamma at supposed error rates, in a small part of the time of a whole audit.

Each is a Laplace approximation, anchored to the full posterior without errors. It is checked: the
mode must be one on all the rows, and the posterior must keep its shape. Otherwise it is sampled.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.inference import engine
from biaslab.inference.samplers.base import Effort
from biaslab.inference.samplers.modes.newton import Mode, find_mode
from biaslab.inference.samplers.requests import Request, score_alone
from biaslab.inference.target.posterior import Posterior
from biaslab.inference.target.rows import Rows
from biaslab.models.regression.measurement import Misrecorded, Rate

from .noise import Noise
from .regression import Fitted, posterior_of

MOST_ROWS = 12_000
MOST_CORRECTIONS = 8
PROBE_DISTANCE, MOST_RESHAPING = 2.5, 1.25
MOST_TO_SAMPLE = 30  # parameters
BRIEF = Effort(draws=250, stops_early=True, without_gradients=True)


class Moments(NamedTuple):
    """Of each group's gamma."""

    mean: np.ndarray
    sd: np.ndarray


class Refitter:
    def __init__(self, naive: Fitted) -> None:
        regression = replace(naive.regression, measurement=Misrecorded())
        none = dict.fromkeys(regression.measurement.rates(regression.effects.groups), 0.0)
        self.whole = posterior_of(regression, naive.posterior.rows, Noise(fixed=none))
        self.some = self.whole.with_rows(_thinned(self.whole.rows))
        self.gamma = self.whole.model.process.slices["gamma"]
        self.has_design = naive.coupling is not None
        self.origin = Moments(naive.draws["gamma"].mean((0, 1)), naive.draws["gamma"].std((0, 1)))

        self.mode = find_mode(self.whole, naive.sample.draws.mean((0, 1)))
        self.rough = self.latest = find_mode(self.some, self.mode.point)
        self.to_whole = _root(self.mode.axes) @ np.linalg.inv(_root(self.rough.axes))
        self.shape = self._drops(self.some, self.rough)
        self.known = {(error, (0.0,) * regression.effects.groups): self.origin for error, _ in none}

    def at(self, error: str, rates: np.ndarray, wanted: np.ndarray) -> Moments:
        """`rates` are by group. It is NaN where gamma could not be found."""
        if (key := (error, tuple(rates))) not in self.known:
            fixed = self.whole.fixed.copy()
            for group, rate in enumerate(rates):
                fixed[self.whole.model.process.slices[Rate(error, group).site]] = rate
            start = self.latest if rates.all() else self.rough
            self.known[key] = self._refit(fixed, start.point, wanted)
        return self.known[key]

    def _refit(self, fixed: np.ndarray, start: np.ndarray, wanted: np.ndarray) -> Moments:
        some = replace(self.some, fixed=fixed, findings={})
        rough = self.latest = find_mode(some, start)
        mode = rough
        if self.some.rows is not self.whole.rows:
            mode = self._on_all_rows(replace(self.whole, fixed=fixed), rough)
        found, (at_origin, sd_at_origin) = self._laplace(mode), self._laplace(self.mode)
        with np.errstate(invalid="ignore", divide="ignore"):
            reshaping = abs(np.log(self._drops(some, rough) / self.shape)).max(0)
        trusted = mode.reached & rough.reached & (reshaping < np.log(MOST_RESHAPING))
        if trusted[wanted].all() or self.whole.model.size > MOST_TO_SAMPLE:
            mean = found.mean + (self.origin.mean - at_origin) * found.sd / sd_at_origin
            return Moments(
                *np.where(trusted, [mean, found.sd * self.origin.sd / sd_at_origin], np.nan)
            )
        (sample,) = engine.sample(some, [np.random.default_rng(0)], BRIEF)
        draws, on_some = some.model.split(sample.draws)["gamma"], self._laplace(rough)
        sampled = [draws.mean((0, 1)) + found.mean - on_some.mean, draws.std((0, 1))]
        if self.has_design:
            sampled[1] *= self.origin.sd / sd_at_origin
        return Moments(
            *np.where(sample.converged and (mode is rough or mode.reached), sampled, np.nan)
        )

    def _on_all_rows(self, whole: Posterior, rough: Mode) -> Mode:
        """Newton's method with the slope of all the rows, and the curvature of some."""
        point = self.mode.point + self.to_whole @ (rough.point - self.rough.point)
        axes = self.to_whole @ rough.axes
        for _ in range(MOST_CORRECTIONS):
            (height,), (gradient,) = whole.value_and_gradient(point[None], points_per_job=1)
            whitened = axes.T @ gradient
            point = point + axes @ whitened
            if np.isfinite(height) and whitened @ whitened < 0.25:
                return Mode(point, axes, height)
        return find_mode(whole, rough.point)

    def _laplace(self, mode: Mode) -> Moments:
        return Moments(mode.point[self.gamma], np.linalg.norm(mode.axes[self.gamma], axis=1))

    def _drops(self, posterior: Posterior, mode: Mode) -> np.ndarray:
        """How the log density falls as each gamma is moved up, and down, with the rest in tow."""
        steps = (
            PROBE_DISTANCE * (mode.axes[self.gamma] @ mode.axes.T) / self._laplace(mode).sd[:, None]
        )
        points = mode.point + np.vstack([0 * mode.point, steps, -steps])
        top, *around = score_alone(
            posterior, Request(points, len(posterior.rows.weights), False)
        ).log_posterior
        return top - np.reshape(around, (2, -1))


def _root(axes: np.ndarray) -> np.ndarray:
    """The symmetric square root of the covariance."""
    directions, lengths, _ = np.linalg.svd(axes)
    return directions * lengths @ directions.T


def _thinned(rows: Rows) -> Rows:
    """A sample of each group's cases and of its others, so that a rare outcome loses none."""
    if len(rows.weights) <= MOST_ROWS:
        return rows
    strata = 2 * rows.columns["group"] + rows.columns["Y"]
    sizes = np.bincount(strata)
    chances = np.minimum(MOST_ROWS / len(sizes) / np.maximum(sizes, 1), 1)
    kept = np.random.default_rng(0).random(len(strata)) < chances[strata]
    people, sampled = (np.bincount(strata, rows.weights * among) for among in (True, kept))
    return rows._replace(weights=rows.weights * (people / np.maximum(sampled, 1))[strata]).where(
        kept
    )
