"""Rescaling covariates so that one weak prior suits every coefficient.

Unit variance is not enough. A long tail inflates the sd, and terms such as a year and its square
differ by a sliver of theirs. Either way the true coefficients are huge, the prior holds them
back, and what they should have explained is put down to the group.
"""

import functools
from collections.abc import Mapping

import numpy as np

from biaslab.inference import summed_over_chunks

SAMPLE = 4096  # values, of a column where few repeat
FARTHEST = 5.0  # wilder values must not decide which columns are alike
SLIVER = 0.05  # a share of a column's variance that the columns before it leave unexplained


def regressors(
    X: np.ndarray, weights: np.ndarray, quarters: Mapping[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """X @ mixing less a constant, and `mixing`. Well-behaved columns of X stay as they are.

    `quarters` holds the ends of the densest quarter of each column that has over two values.
    """
    mixing, continuous = np.eye(X.shape[1]), list(quarters)
    if not continuous:
        return X, mixing
    centre, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
    for column, (low, high) in quarters.items():
        scale[column] = min(1, 4 * (high - low))  # a normal column's densest quarter spans 0.64
        centre[column] = np.clip(0, low - scale[column], high + scale[column])
    if centre.any() or (scale < 1).any():
        X = X - centre
        X /= scale

    mean, covariance = _usual_moments(X, weights)
    before = sorted(set(range(X.shape[1])) - set(continuous))
    # Where no column is nearly a combination of the others, none need be regressed on them.
    sds = np.sqrt(covariance.diagonal().clip(1e-300))
    is_collinear = np.linalg.eigvalsh(covariance / np.outer(sds, sds))[0] < SLIVER
    for column in continuous if is_collinear else ():
        slopes, *_ = np.linalg.lstsq(covariance[np.ix_(before, before)], covariance[before, column])
        unexplained = covariance[column, column] - slopes @ covariance[before, column]
        if 1e-10 * covariance[column, column] < unexplained < SLIVER * covariance[column, column]:
            mixing[before, column] = -slopes
            mixing[:, column] /= np.sqrt(unexplained)
        before.append(column)
    if (mixed := mixing.diagonal() != 1).any():
        X = (mixing.T @ X.T).T
        X -= mixed * (mean @ mixing)
    return X, mixing / scale[:, None]


def _usual_moments(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the rows that have no outlier.

    If most rows have one, all the rows are used, with the outliers clipped.
    """

    def moments(rows: slice, keep_wild: bool = False) -> tuple[np.ndarray, ...]:
        tamed = X[rows].clip(-FARTHEST, FARTHEST)
        usual = (tamed == X[rows]).all(1) | keep_wild
        roots = np.sqrt(weights[rows] * usual)
        tamed *= roots[:, None]
        return usual.sum(), roots.dot(roots), roots.dot(tamed), tamed.T.dot(tamed)

    for keep_wild in (False, True):
        of_chunk = functools.partial(moments, keep_wild=keep_wild)
        count, weight, totals, products = summed_over_chunks(of_chunk, len(X))
        if 2 * count > len(X):
            break
    return totals / weight, products / weight - np.outer(totals, totals) / weight**2


def densest_quarter(column: np.ndarray) -> tuple[float, float]:
    """The ends of the shortest interval that holds a quarter of the column's distinct values.

    Each value counts once, so that frequencies and a heap of zeros make no difference.
    """
    sample = column[:: max(len(column) // SAMPLE, 1)]
    values = np.unique(sample)
    if 2 * len(values) < len(sample) < len(column):  # so it may have missed most of the values
        values = np.unique(column)
    if 1e-4 * abs(values).max() < np.ptp(values) < 1e30:
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are one.
        values[abs(values) < 1e-12 * np.sort(abs(values))[3 * len(values) // 4]] = 0
        values = values[np.diff(values.astype(np.float32), prepend=-np.inf) > 0]
    count = max(len(values) // 4, 1)
    start = (values[count:] - values[:-count]).argmin()
    return values[start], values[start + count]
