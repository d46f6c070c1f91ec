"""Numbers that an audit compares or ranks by: a numeric outcome, and a classifier's score."""

import ast
import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError

from .comparisons import numbers_of
from .evaluation import Evaluator
from .expressions import Expression
from .subtable import Subtable

LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log10": math.log(10), "log2": math.log(2)}
NEGLIGIBLE = 0.01  # a constant in a logarithm, as a share of the least amount
NAMED_LIKE_A_LOGARITHM = re.compile(
    r"(?i)(^|[\W_])(log(10|2|1p)?|ln)([\W_]|$)|^(log|ln|l)(wage|pay|sal|earn|inc)"
)


class Amount(NamedTuple):
    """What a numeric outcome is, which decides what a gap in percent means.

    For a logarithm, `to_natural_log` is the factor that makes it a natural one. Otherwise a gap is
    a part of the reference's average, if the outcome `has_ratios`: it is never negative, and does
    not seem to be a logarithm already.
    """

    to_natural_log: float | None
    has_ratios: bool
    offset: float = 0.0  # what is added before the logarithm is taken

    @classmethod
    def of(cls, outcome: Expression, values: np.ndarray) -> "Amount":
        if isinstance(call := outcome.tree, ast.Call):
            function = getattr(call.func, "attr", getattr(call.func, "id", ""))
            if factor := LOGARITHMS.get(function):
                offset = (function == "log1p") + _added_constant(call.args[0])
                if abs(offset) <= NEGLIGIBLE * math.exp(min(factor * values.min(), 500)):
                    return cls(factor, True, offset)
                return cls(None, False, offset)  # a percentage would change with the units
        is_logarithm = NAMED_LIKE_A_LOGARITHM.search(outcome.title)
        return cls(None, bool(values.min() >= 0 and not is_logarithm))


def _added_constant(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            direction = 1 if isinstance(sign, ast.Add) else -1
            return _added_constant(left) + direction * _added_constant(right)
    return 0.0


def computed(expression: Expression, subtable: Subtable, role: str) -> np.ndarray:
    """Compute an expression that must give a finite number for each row."""
    if expression.bare:
        column = subtable.columns[expression.bare]
        if not (column.is_numeric or column.is_boolean):
            raise InputError(f"{column.describe(0)}, but the {role} must be a number.")
        return numbers_of(column, could_be_levels=False).astype(float)
    result = Evaluator(expression, subtable.columns, subtable.frequencies).as_factor()
    if (
        not isinstance(result, pd.Series | np.ndarray)
        or result.dtype.kind not in "biuf"
        or result.ndim > 1
    ):
        raise InputError(f"The {role} {expression.text!r} must give a number for each row.")
    values = pd.Series(result).to_numpy(float, na_value=np.nan)
    if not (finite := np.isfinite(values)).all():
        row, name = int(finite.argmin()), expression.columns[0]
        raise InputError(
            f"{subtable.columns[name].describe(row)}, so the {role} {expression.text!r} is "
            f"{values[row]} there ({(~finite).sum():,} in all). Leave such rows out with --where."
        )
    return values
