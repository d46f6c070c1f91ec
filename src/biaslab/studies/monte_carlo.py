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


def columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Each value, and its error under the same name with `_mcse`."""
    row: dict[str, float] = {}
    for name, estimate in estimates.items():
        row |= {name: float(estimate.value), f"{name}_mcse": float(estimate.mcse)}
    return row
