"""Turning draws into the numbers and sentences that people read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd

from biaslab._core.checks import open_probability
from biaslab._core.errors import joined
from biaslab._core.fingerprint import fingerprint
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import CHAINS

PROB = 0.95
Record: TypeAlias = dict[str, Any]  # one JSON object, or one row of a table, by field


def estimate(draws: np.ndarray, prob: float = PROB, axis: int | None = None) -> Record:
    """The draws' mean and sd, and the ends of their equal-tailed interval."""
    tail = (1 - open_probability("prob", prob)) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=axis)
    return {"mean": draws.mean(axis), "sd": draws.std(axis, ddof=1), "lower": lower, "upper": upper}


def estimate_table(draws: Mapping[str, np.ndarray], prob: float, label: str) -> pd.DataFrame:
    rows = [estimate(values, prob) for values in draws.values()]
    table = pd.DataFrame(rows, pd.Index(list(draws), name=label))
    # Rounding gives a constant an sd near 1e-17, which would print the column in e-notation.
    table.loc[[np.ptp(values) == 0 for values in draws.values()], "sd"] = 0.0
    return table


def _diagnostics(sample: Sample, names: Sequence[str]) -> str:
    lowest_ess, highest_r_hat = int(sample.ess.argmin()), int(sample.r_hat.argmax())
    figures = (
        f"the smallest bulk ESS is {sample.ess[lowest_ess]:,.0f} ({names[lowest_ess]}) and the "
        f"largest R-hat is {sample.r_hat[highest_r_hat]:.3f} ({names[highest_r_hat]})"
    )
    if sample.divergences:
        figures += f", with {sample.divergences} divergent draws of {CHAINS * sample.effort.draws}"
    return figures


def failure(sample: Sample, names: Sequence[str]) -> str:
    """The reason why a study leaves a fit out, or an empty string if it does not."""
    if sample.converged:
        return ""
    if sample.impossible:
        return "The model gives the table probability 0 at every value that was tried."
    return f"The {sample.sampler} sampler did not converge: {_diagnostics(sample, names)}."


def ridge_warning(names: Sequence[str]) -> str:
    return (
        f"{joined(names[:-1], 8)} and {names[-1]} are not identified together: the data fit "
        "equally well along a ridge of their values, so the priors decide, at any n. If you know "
        "one of them, give it in `fixed` or as a narrow prior."
    )


def convergence_warnings(sample: Sample, names: Sequence[str]) -> list[str]:
    figures = _diagnostics(sample, names)
    warnings = []
    if not sample.converged:
        warnings.append(f"The sampler did not converge, so do not trust these results: {figures}.")
    elif sample.ess.min() < sample.effort.ess:
        warnings.append(f"The sampler mixed slowly, so interval ends are less precise: {figures}.")
    if sample.doubt:
        warnings.append(
            f"The fit cannot be sure of the posterior's modes: {sample.doubt}. Compare fits with "
            "other seeds, or rule mirror images out by the priors."
        )
    return warnings


def plain(value: object) -> Any:
    """The value as JSON can hold it. NaN becomes None, and a function becomes a label."""
    if isinstance(value, float):  # first, since an audit of many groups holds thousands
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    return f"{getattr(value, '__name__', type(value).__name__)} #{fingerprint(value)[:8]}"
