"""Running a user's estimator on a replicate, and reading what it returns."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import by_name
from biaslab._core.errors import InputError, fault
from biaslab.estimands.summaries import Record
from biaslab.fitting.result import Fit

from . import audits
from .known import KnownValues

Estimator = Callable[[pd.DataFrame], object]
BIASLAB = "biaslab"  # the name of biaslab's own fits among the estimators
FIELDS = ("mean", "lower", "upper", "sd")


def checked_estimators(given: Mapping[str, Estimator] | None) -> dict[str, Estimator]:
    estimators = by_name("estimators", given)
    for name, estimator in estimators.items():
        if hasattr(estimator, "predict"):
            raise InputError(f"{name!r} is a classifier, so study it with `evaluate`.")
        if not isinstance(name, str) or name == BIASLAB or not callable(estimator):
            raise InputError(
                f"The estimator {name!r} must be a function, under a name other than {BIASLAB}."
            )
    return estimators


def estimator_rows(
    label: str, estimator: Estimator, table: pd.DataFrame, known: KnownValues
) -> list[Record]:
    """A row for each quantity, or a single failed one if the estimator gives no answer."""
    try:
        result = estimator(table)
    except Exception as error:
        return [{"parameter": "", "error": fault(error)}]
    if reason := _no_answer(result):
        return [{"parameter": "", "error": reason}]
    if audits.is_audit(result):
        audits.require_same_question(result, known.process, label)
        result = {name: x for name, x in audits.estimates(result).items() if name in known}
    if isinstance(result, Fit):
        result = result.summary()
    if isinstance(result, pd.DataFrame):
        result = result.to_dict("index")
    try:
        items = result.items() if hasattr(result, "items") else ()
        estimates = {str(name): _fields(value) for name, value in items}
    except (AttributeError, TypeError, ValueError, KeyError):
        estimates = {}
    if not estimates:
        raise InputError(
            f"The estimator {label!r} must return {{name: (estimate, lower, upper)}}, a Fit or an "
            f"Audit of the process's groups, but returned {result!r:.200}."
        )
    known.refuse_misspelt(estimates, label)
    return [
        {"parameter": name, **fields, "error": _flaw(fields)} for name, fields in estimates.items()
    ]


def _no_answer(result: object) -> str:
    if result is None:
        return "The estimator returned None."
    if isinstance(result, Fit) and not result.converged:
        return result.warnings[0]
    if audits.is_audit(result) and result.withheld:
        return f"The audit withheld its finding: {result.withheld}"
    return ""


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
    if fields.get("lower", -np.inf) > fields.get("upper", np.inf):
        return "The interval's ends are reversed."
    return ""
