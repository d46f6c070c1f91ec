"""Performance measures with Monte Carlo standard errors (Morris, White and Crowther, 2019)."""

from typing import Any

import numpy as np
import pandas as pd

SLACK = 1e-6  # quadrature error, which must not decide whether a constant is covered


def covers(rows: pd.DataFrame, value: Any) -> pd.Series:
    inside = (rows["lower"] - SLACK <= value) & (value <= rows["upper"] + SLACK)
    return inside.astype(float).where(rows["lower"].notna() & rows["upper"].notna())


def _average(values: pd.Series) -> tuple[float, float]:
    return values.mean(), values.sem()


def proportion(hits: pd.Series) -> tuple[float, float]:
    share = hits.mean()
    return share, np.sqrt(share * (1 - share) / max(hits.count(), 1))


def measures(rows: pd.DataFrame, signed: bool, boundary: bool) -> dict[str, float]:
    """For the successful replicates of one estimator, quantity and scenario."""
    absent, truth = (np.nan, np.nan), rows["truth"]
    on_zero = boundary and (abs(truth) < SLACK).all()  # where every interval excludes zero
    error, spread = rows["mean"] - truth, rows["mean"].std()
    mse, mse_error = _average(error**2)
    found = {
        "bias": _average(error),
        "empirical_se": (spread, spread / np.sqrt(2 * max(len(rows) - 1, 1))),
        "rmse": (np.sqrt(mse), mse_error / (2 * np.sqrt(mse)) if mse else 0.0),
        "posterior_sd": _average(rows["sd"]),
        "width": _average(rows["upper"] - rows["lower"]),
        "coverage": absent if boundary or truth.isna().any() else proportion(covers(rows, truth)),
        "contraction": _average(rows["contraction"]),
        "excludes_zero": proportion(1 - covers(rows, 0.0)) if signed and not on_zero else absent,
        "lower_limit": _average(rows["lower"]),
        "upper_limit": _average(rows["upper"]),
    }
    return {
        name + suffix: float(value)
        for name, pair in found.items()
        for suffix, value in zip(("", "_mcse"), pair, strict=True)
    }
