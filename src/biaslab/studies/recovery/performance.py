"""Performance measures with Monte Carlo standard errors (Morris, White and Crowther, 2019)."""

import numpy as np
import pandas as pd

from biaslab.studies.monte_carlo import ABSENT, columns, mean, proportion, root_mean_square
from biaslab.truths.monte_carlo import Estimate

SLACK = 1e-6  # quadrature error, which must not decide whether a constant is covered


def covers(rows: pd.DataFrame, value: float | pd.Series) -> pd.Series:
    """For each row, 1 if its interval holds the value, 0 if not, and NaN if it has none."""
    inside = (rows["lower"] - SLACK <= value) & (value <= rows["upper"] + SLACK)
    return inside.astype(float).where(rows["lower"].notna() & rows["upper"].notna())


def measures(rows: pd.DataFrame, signed: bool, boundary: bool) -> dict[str, float]:
    """The measures of the successful replicates of one estimator, quantity and scenario."""
    truth = rows["truth"]
    on_zero = boundary and (abs(truth) < SLACK).all()  # where every interval excludes zero
    error, spread = rows["mean"] - truth, rows["mean"].std()
    bias = mean(error)
    # A simulated truth is off by the same amount in every replicate, so that does not average out.
    truth_mcse = rows["truth_mcse"].fillna(0).mean() if "truth_mcse" in rows else 0.0
    estimates = {
        "estimate": mean(rows["mean"]),
        "bias": Estimate(bias.value, np.hypot(bias.mcse, truth_mcse)),
        "empirical_se": Estimate(spread, spread / np.sqrt(2 * max(len(rows) - 1, 1))),
        "rmse": root_mean_square(error),
        "posterior_sd": mean(rows["sd"]),
        "width": mean(rows["upper"] - rows["lower"]),
        "coverage": ABSENT if boundary or truth.isna().any() else proportion(covers(rows, truth)),
        "contraction": mean(rows["contraction"]),
        "excludes_zero": proportion(1 - covers(rows, 0.0)) if signed and not on_zero else ABSENT,
        "lower_limit": mean(rows["lower"]),
        "upper_limit": mean(rows["upper"]),
    }
    return columns(estimates)
