"""Gamma at supposed error rates, in a small part of the time of a whole audit.

Each is a Laplace approximation, anchored to the full posterior without errors. It is checked: the
mode must be one on all the rows, and the posterior must keep its shape. Otherwise it is sampled
if that is quick, and is unknown if not. Pooling is taken to move each gamma as it does at first.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.regression.fitting import Fitted, posterior_of
from biaslab.auditing.regression.noise import Noise
from biaslab.inference import GLM, Effort, Mode, Rows, engine, glm_mode
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.measurement import ERRORS, Misrecorded

MOST_ROWS, MOST_ROWS_A_GROUP = 12_000, 300
MOST_CORRECTIONS = 8
PROBE_DISTANCE, MOST_RESHAPING = 2.5, 1.25
FEW_GROUPS = 12
MOST_TO_REFIT, MOST_TO_SAMPLE = 600, 18  # parameters
ROWS_TO_SAMPLE = 200_000  # in all the runs of the sampler together
BRIEF = Effort(draws=250, sampler="mixture", stops_early=True)


class Moments(NamedTuple):
    """The posterior mean and sd of each group's gamma."""

    mean: np.ndarray
    sd: np.ndarray


class Refitter:
    """`whole` is the regression on all the rows, and `some` that on a sample of a large table."""

    def __init__(self, naive: Fitted) -> None:
        groups, posterior = naive.regression.groups, naive.posterior
        self.regression = replace(naive.regression, effects=FreeEffects(groups))
        if not posterior.glm:
            posterior = posterior_of(self.regression, posterior.rows)
        self.sampled_rows = _thinned(posterior.rows, groups)
        self.runs_left = ROWS_TO_SAMPLE // max(len(self.sampled_rows.weights), 2000)
        self.is_thinned = self.sampled_rows is not posterior.rows
        whole, some = posterior.glm, posterior.with_rows(self.sampled_rows).glm
        assert whole
        assert some
        self.whole, self.some = whole, some
        self.gamma = posterior.model.process.slices["gamma"]
        self.is_pooled = posterior is not naive.posterior
        self.has_design = naive.coupling is not None
        levels, slopes, _ = coefficients = naive.coefficients
        gamma = coefficients.gamma[..., 1:]
        self.origin = Moments(gamma.mean((0, 1)), gamma.std((0, 1)))
        self.known = {whole.error_rates.tobytes(): self.origin}
        self.is_too_large = posterior.model.size > MOST_TO_REFIT
        if self.is_too_large:
            return
        start = np.concatenate([levels[..., :1], gamma, slopes], -1).mean((0, 1))
        self.mode = glm_mode(whole, start)
        self.rough = self.latest = glm_mode(some, self.mode.point)
        self.to_whole = _root(self.mode.axes) @ np.linalg.inv(_root(self.rough.axes))
        self.shape = self._drops(some, self.rough)

    def at(self, error: str, rates: np.ndarray, wanted: np.ndarray) -> Moments:
        """Gamma if each group's labels are wrong at its rate, or NaN where it cannot be found."""
        error_rates = np.outer(np.array(ERRORS) == error, rates)
        if (key := error_rates.tobytes()) not in self.known:
            if self.is_too_large:
                return Moments(*np.full((2, len(wanted)), np.nan))
            start = self.latest if rates.all() else self.rough
            self.known[key] = self._refit(error_rates, start.point, wanted)
        return self.known[key]

    def _refit(self, error_rates: np.ndarray, start: np.ndarray, wanted: np.ndarray) -> Moments:
        some = replace(self.some, error_rates=error_rates)
        mode = rough = self.latest = glm_mode(some, start)
        if self.is_thinned:
            mode = self._on_all_rows(replace(self.whole, error_rates=error_rates), rough)
        laplace, (at_origin, sd_at_origin) = self._laplace(mode), self._laplace(self.mode)
        with np.errstate(invalid="ignore", divide="ignore"):
            reshaping = abs(np.log(self._drops(some, rough) / self.shape)).max(0)
        trusted = mode.reached & rough.reached & (reshaping < np.log(MOST_RESHAPING))
        if trusted[wanted].all() or len(start) > MOST_TO_SAMPLE or not self.runs_left:
            mean = laplace.mean + (self.origin.mean - at_origin) * laplace.sd / sd_at_origin
            sd = laplace.sd * self.origin.sd / sd_at_origin
            return Moments(*np.where(trusted, [mean, sd], np.nan))
        self.runs_left -= 1
        mean, sd = self._sampled(error_rates)
        mean += laplace.mean - self._laplace(rough).mean
        mean += (self.origin.mean - at_origin) * self.is_pooled
        sd *= self.origin.sd / sd_at_origin if self.has_design or self.is_pooled else 1
        return Moments(*np.where(mode is rough or mode.reached, [mean, sd], np.nan))

    def _sampled(self, error_rates: np.ndarray) -> Moments:
        regression = replace(self.regression, measurement=Misrecorded())
        rates = regression.measurement.rates(regression.effects.groups)
        noise = Noise(fixed=dict(zip(rates, error_rates.ravel(), strict=True)))
        posterior = posterior_of(regression, self.sampled_rows, noise)
        (sample,) = engine.sample(posterior, [np.random.default_rng(0)], BRIEF)
        draws = posterior.model.split(sample.draws)["gamma"]
        return Moments(*np.where(sample.converged, [draws.mean((0, 1)), draws.std((0, 1))], np.nan))

    def _on_all_rows(self, whole: GLM, rough: Mode) -> Mode:
        """Newton's method with the slope of all the rows, and the curvature of some."""
        point = self.mode.point + self.to_whole @ (rough.point - self.rough.point)
        axes = self.to_whole @ rough.axes
        for _ in range(MOST_CORRECTIONS):
            whitened = axes.T @ whole.gradient(point)
            point = point + axes @ whitened
            if whitened @ whitened < 0.25:
                return rough._replace(point=point, axes=axes, reached=True)
        return glm_mode(whole, rough.point)

    def _laplace(self, mode: Mode) -> Moments:
        return Moments(mode.point[self.gamma], np.linalg.norm(mode.axes[self.gamma], axis=1))

    def _drops(self, glm: GLM, mode: Mode) -> np.ndarray:
        """How far the log density falls as each gamma is moved up, and down.

        The other coefficients move to their conditional means. The fall is that of the normal
        approximation, plus what the rows add beyond the second order. Among many groups, only the
        rows of the gamma's own group and of the reference move enough to count.
        """
        sds, design = self._laplace(mode).sd[:, None], glm.design
        steps = PROBE_DISTANCE * (mode.axes[self.gamma] @ mode.axes.T) / sds @ glm.to_coefficients
        if design.cells <= FEW_GROUPS:
            gammas, rows = np.indices((len(steps), len(design.cell))).reshape(2, -1)
            moves = design.scores(steps.T).T.ravel()
        else:
            in_reference, others = np.flatnonzero(design.cell == 0), np.flatnonzero(design.cell)
            contrast = design.cell[others] - 1
            gammas = np.append(np.arange(len(steps)).repeat(len(in_reference)), contrast)
            rows = np.append(np.tile(in_reference, len(steps)), others)
            in_tow = np.einsum("ij,ij->i", design.X[others], steps[contrast, design.cells :])
            moves = design.take(in_reference).scores(steps.T).T
            moves = np.append(moves, steps[contrast, contrast + 1] + in_tow)
        scores = design.scores(mode.point @ glm.to_coefficients)
        value, first, second, _ = (term[rows] for term in glm.terms(scores))
        moving = replace(glm, design=design._replace(X=design.X[:, :0])).take(rows)
        beyond = (
            moving.terms(scores[rows] + move).value - value - move * (first + move * second / 2)
            for move in (moves, -moves)
        )
        return PROBE_DISTANCE**2 / 2 - np.array([np.bincount(gammas, part) for part in beyond])


def _root(axes: np.ndarray) -> np.ndarray:
    """The symmetric square root of the covariance."""
    directions, lengths, _ = np.linalg.svd(axes)
    return directions * lengths @ directions.T


def _thinned(rows: Rows, groups: int) -> Rows:
    """A sample of each group's cases and of its others, so that a rare outcome loses none."""
    if len(rows.weights) <= (most := max(MOST_ROWS, MOST_ROWS_A_GROUP * groups)):
        return rows
    strata = 2 * rows.columns["group"] + rows.columns["Y"]
    sizes = np.bincount(strata)
    chances = np.minimum(most / len(sizes) / np.maximum(sizes, 1), 1)
    kept = np.random.default_rng(0).random(len(strata)) < chances[strata]
    people, sampled = (np.bincount(strata, rows.weights * among) for among in (True, kept))
    return rows._replace(weights=rows.weights * (people / np.maximum(sampled, 1))[strata]).where(
        kept
    )
