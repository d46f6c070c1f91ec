"""Rescaling covariates so that one weak prior suits every coefficient.

Unit variance is not enough. A long tail inflates the sd, and terms such as a year and its square
differ by a sliver of theirs. Either way the true coefficients are huge, the prior holds them
back, and what they should have explained is put down to the group.
"""

from collections.abc import Mapping

import numpy as np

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
    for at, (low, high) in quarters.items():
        scale[at] = min(1, 4 * (high - low))  # a normal column's densest quarter spans 0.64
        centre[at] = np.clip(0, low - scale[at], high + scale[at])
    if centre.any() or (scale < 1).any():
        X = (X - centre) / scale

    tamed = X.clip(-FARTHEST, FARTHEST)
    wild = (tamed != X).any(1)
    usual = np.where(wild, 0, weights) if 2 * wild.sum() < len(X) else weights
    mean = usual @ tamed / usual.sum()
    covariance = (tamed.T * usual) @ tamed / usual.sum() - np.outer(mean, mean)
    before = sorted(set(range(X.shape[1])) - set(continuous))
    for at in continuous:
        slopes, *_ = np.linalg.lstsq(covariance[np.ix_(before, before)], covariance[before, at])
        left = covariance[at, at] - slopes @ covariance[before, at]
        if 1e-10 * covariance[at, at] < left < SLIVER * covariance[at, at]:
            mixing[before, at] = -slopes
            mixing[:, at] /= np.sqrt(left)
        before.append(at)
    if (mixed := mixing.diagonal() != 1).any():
        X = X @ mixing - mixed * (mean @ mixing)
    return X, mixing / scale[:, None]


def densest_quarter(column: np.ndarray) -> tuple[float, float]:
    """Of the distinct values, so that counts and a heap of zeros make no difference."""
    values = np.unique(column)
    if 1e-4 * abs(values).max() < np.ptp(values) < 1e30:
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are one.
        values[abs(values) < 1e-12 * np.quantile(abs(values), 0.75)] = 0
        values = values[np.unique(values.astype(np.float32), return_index=True)[1]]
    count = max(len(values) // 4, 1)
    start = (values[count:] - values[:-count]).argmin()
    return values[start], values[start + count]
