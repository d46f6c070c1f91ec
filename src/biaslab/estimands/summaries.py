"""Turning draws into the numbers and sentences that people read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import open_probability
from biaslab.inference.engine import CHAINS, Sample

PROB = 0.95


def estimate(draws: np.ndarray, prob: float = PROB, axis: int | None = None) -> dict[str, Any]:
    """Mean, sd and the equal-tailed interval."""
    tail = (1 - open_probability("prob", prob)) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=axis)
    return {"mean": draws.mean(axis), "sd": draws.std(axis, ddof=1), "lower": lower, "upper": upper}


def estimate_table(draws: Mapping[str, np.ndarray], prob: float, label: str) -> pd.DataFrame:
    rows = [estimate(values, prob) for values in draws.values()]
    return pd.DataFrame(rows, pd.Index(list(draws), name=label))


def convergence_warnings(sample: Sample, names: Sequence[str]) -> list[str]:
    slowest, loosest = int(sample.ess.argmin()), int(sample.r_hat.argmax())
    figures = (
        f"the smallest bulk ESS is {sample.ess[slowest]:,.0f} ({names[slowest]}) and the largest "
        f"R-hat is {sample.r_hat[loosest]:.3f} ({names[loosest]})"
    )
    if sample.divergences:
        figures += f", with {sample.divergences} divergent draws of {CHAINS * sample.effort.draws}"
    if not sample.converged:
        return [f"The sampler did not converge, so do not trust these results: {figures}."]
    if sample.ess.min() < sample.effort.ess:
        return [f"The sampler mixed slowly, so interval ends are less precise: {figures}."]
    return []


def plain(value: Any) -> Any:
    """Built-in types only, with None for what JSON cannot hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
