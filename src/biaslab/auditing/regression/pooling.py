"""Partial pooling of shares that were estimated for each cell alone."""

import numpy as np

from biaslab.auditing.design.counts import JEFFREYS
from biaslab.inference import Rows, engine
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import PooledEffects
from biaslab.models.regression.measurement import Measurement
from biaslab.models.regression.model import Regression

from .fitting import Diagnostics, Fitted, Method, posterior_of

RAREST = 1e-12


def pooled_scores(
    shares: np.ndarray, effects: PooledEffects, method: Method, purpose: str
) -> tuple[np.ndarray, Diagnostics]:
    """From draws of shares (chains, draws, cells), pooled draws on the link's scale.

    Each cell enters as the counts whose posterior has its mean and its own part of its variance.
    The error that the cells share, as from clusters or from one estimate of wrong labels, is added
    afterwards. A cell whose draws are NaN has no counts.
    """
    link, flat = Link(method.link), shares.reshape(method.size, -1)
    has_draws = np.isfinite(flat).all(0)
    known = flat[:, has_draws]
    mean = known.mean(0).clip(RAREST, 1 - RAREST)
    deviations, variance = known - mean, known.var(0).clip(RAREST**2)
    precisions = mean * (1 - mean) / variance
    others = (deviations @ precisions)[:, None] - deviations * precisions
    shared = (deviations * others).mean(0) ** 2 / others.var(0).clip(1e-300)

    # Beta(a, b) has the mean m = a / (a + b), and the variance m (1 - m) / (a + b + 1).
    size = mean * (1 - mean) / np.maximum(variance - shared, 0.05 * variance) - 1
    counts = np.zeros((2, len(has_draws)))
    counts[:, has_draws] = (np.array([1 - mean, mean]) * size - JEFFREYS).clip(0)
    labels, cells = np.indices(counts.shape).reshape(2, -1)
    columns = {"group": cells, "X": np.empty((len(cells), 0)), "Y": labels == 1}
    regression = Regression(Binary(method.link), effects, 0, Measurement())
    posterior = posterior_of(regression, Rows.of(columns, counts.ravel()))
    (sample,) = engine.sample(posterior, [method.generator(purpose)], method.effort)
    fit = Fitted(regression, posterior, sample)
    scores = fit.coefficients.levels

    def overall(by_cell: np.ndarray) -> np.ndarray:
        level = link.quantile((by_cell @ precisions / precisions.sum()).clip(RAREST, 1 - RAREST))
        return (level - level.mean()).reshape(method.shape)

    if has_draws.any():
        before, after = overall(known), overall(link.cdf(scores[..., has_draws], np))
        lost = max(1 - after.var() / max(before.var(), 1e-300), 0)
        scores = scores + lost**0.5 * before[..., None]
    return scores, fit.diagnostics
