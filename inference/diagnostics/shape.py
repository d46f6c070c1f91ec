"""What a posterior's draws say about it: its modes, and how far the data narrowed the prior."""

from typing import NamedTuple

import numpy as np

from biaslab.inference.density.model import Model
from biaslab.inference.density.prior import prior_draws

UNINFORMED = 0.5  # a contraction below this leaves most of the prior's variance in place
# A window's share of the draws, and how low a valley must be against the lower peak. Narrow
# windows see small modes, but are noisy.
VALLEYS = ((0.04, 0.6), (0.01, 0.3))


def trimmed_variance(draws: np.ndarray) -> np.ndarray:
    """Winsorised at 0.5% a side, so that a Cauchy prior has one too."""
    return draws.clip(*np.quantile(draws, [0.005, 0.995], axis=-2, keepdims=True)).var(-2)


def prior_variance(model: Model, fixed: np.ndarray) -> np.ndarray:
    return trimmed_variance(prior_draws(model, fixed))


def contraction(draws: np.ndarray, prior_variances: np.ndarray) -> np.ndarray:
    """1 - posterior variance / prior variance, for draws of shape (..., draws, parameters)."""
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant has none
        return 1 - trimmed_variance(draws) / prior_variances


class TwoModes(NamedTuple):
    low: float
    high: float
    low_share: float


def two_modes(draws: np.ndarray) -> TwoModes | None:
    """The medians either side of the deepest valley and the mass below it, if there is a valley.

    The density is taken over windows of equal mass, so sharp and broad modes count alike.
    """
    ordered = np.unique(draws)  # a chain that lingers on one value is no peak
    for share, depth in VALLEYS:
        window = int(share * max(len(ordered), 4000))
        if len(ordered) < 4 * window:
            continue
        log_widths = np.log(np.maximum(ordered[window:] - ordered[:-window], 1e-300))
        log_density = -np.convolve(log_widths, np.ones(window // 2), "valid") / (window // 2)
        left, right = np.maximum.accumulate([log_density, log_density[::-1]], axis=1)
        dip = log_density - np.minimum(left, right[::-1])
        if dip.min() < np.log(depth):
            below = draws < ordered[dip.argmin() + 3 * window // 4]
            return TwoModes(np.median(draws[below]), np.median(draws[~below]), below.mean())
    return None
