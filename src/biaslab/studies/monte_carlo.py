"""Averages over replicates, each with its Monte Carlo standard error. NaN is left out."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from biaslab.truths.monte_carlo import Estimate

ABSENT = Estimate(np.nan, np.nan)


def _present(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, float)
    return array[~np.isnan(array)]


def mean(values: ArrayLike) -> Estimate:
    present = _present(values)
    if len(present) < 2:
        return Estimate(present[0], np.nan) if len(present) else ABSENT
    with np.errstate(invalid="ignore"):  # an interval may have an infinite end
        return Estimate(present.mean(), present.std(ddof=1) / np.sqrt(len(present)))


def root_mean_square(errors: ArrayLike) -> Estimate:
    square, mcse = mean(np.square(errors))
    return Estimate(np.sqrt(square), mcse / (2 * np.sqrt(square)) if square else 0.0)


def proportion(hits: ArrayLike) -> Estimate:
    present = _present(hits)
    if not len(present):
        return ABSENT
    share = present.mean()
    return Estimate(share, np.sqrt(share * (1 - share) / len(present)))


def proportion_bars(shares: ArrayLike, trials: ArrayLike) -> np.ndarray:
    """How far Wilson's 95% interval reaches below and above each share, as Matplotlib takes it.

    Bars from the standard error would have no length at a share of 0 or 1.
    """
    from scipy.stats import binomtest  # slow to import, and only plots need it

    shares, trials = np.asarray(shares, float), np.asarray(trials, int)
    bars = np.full((2, len(shares)), np.nan)
    for point in np.flatnonzero(~np.isnan(shares)):
        share, count = shares[point], trials[point]
        interval = binomtest(round(share * count), count).proportion_ci(method="wilson")
        bars[:, point] = share - interval.low, interval.high - share
    return bars.clip(0)


def columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Each value, and its error under the same name with `_mcse`."""
    row: dict[str, float] = {}
    for name, estimate in estimates.items():
        row |= {name: float(estimate.value), f"{name}_mcse": float(estimate.mcse)}
    return row
