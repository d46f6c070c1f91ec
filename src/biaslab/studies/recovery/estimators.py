"""Running a user's estimator on a replicate, and reading what it returns."""

import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError, fault

Estimator = Callable[[pd.DataFrame], Any]
FIELDS = ("mean", "lower", "upper", "sd")


def estimator_rows(
    label: str, estimator: Estimator, table: pd.DataFrame, known: Collection[str]
) -> list[dict[str, Any]]:
    """A row for each quantity, or a single failed one if the estimator raises."""
    try:
        result = estimator(table)
    except Exception as error:
        return [{"parameter": "", "error": fault(error)}]
    if result is None:
        return [{"parameter": "", "error": "The estimator returned None."}]
    if isinstance(result, pd.DataFrame):
        result = result.to_dict("index")
    try:
        estimates = {name: _fields(value) for name, value in result.items()}
    except (AttributeError, TypeError, ValueError, KeyError):
        estimates = {}
    if not estimates:
        raise InputError(
            f"The estimator {label!r} must return {{name: (estimate, lower, upper)}}, "
            f"but returned {result!r:.200}."
        )
    require_known(estimates, known, f"quantity from the estimator {label!r}:")
    return [
        {"parameter": name, **fields, "error": _flaw(fields)} for name, fields in estimates.items()
    ]


def _fields(value: Any) -> dict[str, float]:
    if value is None or isinstance(value, numbers.Real) or getattr(value, "ndim", 1) == 0:
        value = {"mean": np.nan if value is None else value}
    elif isinstance(value, Mapping | pd.Series):
        value = {**value, "mean": value["estimate" if "estimate" in value else "mean"]}
    else:
        value = dict(zip(FIELDS[:3], value, strict=True))
    return {field: float(value[field]) for field in FIELDS if field in value}


def _flaw(fields: dict[str, float]) -> str:
    if not np.isfinite(fields["mean"]) or np.isnan(list(fields.values())).any():
        return "The estimate is not a finite number."
    return (
        "The interval's ends are reversed."
        if fields.get("lower", -np.inf) > fields.get("upper", np.inf)
        else ""
    )
