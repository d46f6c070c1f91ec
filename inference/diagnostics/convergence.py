"""Bulk ESS and R-hat as in Vehtari et al. (2021), batched over tables and parameters.

These are NumPyro's estimators on rank-normalised split chains. They agree with ArviZ's, which
cost more than a whole fit to call and most of a second to import.
"""

import functools

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri


@functools.lru_cache(maxsize=8)
def _normal_scores(count: int) -> np.ndarray:
    return ndtri((np.arange(count) + 0.625) / (count + 0.25))


def _rank_normalised(series: np.ndarray, halves: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores as (halves, draws, series), and the series in order."""
    count = series.shape[1]
    order = np.argsort(series, axis=1) + count * np.arange(len(series))[:, None]
    scores = np.empty(series.size)
    scores[order] = _normal_scores(count)
    return np.moveaxis(scores.reshape(len(series), halves, -1), 0, -1), series.take(order)


def ess_and_r_hat(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For draws of shape (..., chains, draws, parameters), two arrays (..., parameters)."""
    *batch, chains, length, parameters = draws.shape
    even = np.moveaxis(draws[..., : length - length % 2, :], -1, -3)
    series = even.reshape(-1, chains * even.shape[-1])
    scores, ordered = _rank_normalised(series, 2 * chains)
    with np.errstate(invalid="ignore"):
        folded, _ = _rank_normalised(abs(series - ordered[:, [series.shape[1] // 2]]), 2 * chains)
    # Ties are ranked arbitrarily, which could make a chain that never moves look lively.
    distinct = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(1)
    ess = effective_sample_size(scores)
    ess = np.where(ess > 0, np.minimum(ess, 4 * distinct), 4 * distinct)
    r_hat = np.maximum(gelman_rubin(scores), gelman_rubin(folded))
    broken = ~np.isfinite(ordered[:, [0, -1]]).all(1)
    ess[broken], r_hat[broken] = 0, np.inf
    return ess.reshape(*batch, parameters), r_hat.reshape(*batch, parameters)
