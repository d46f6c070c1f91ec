"""Computing an expression on some rows. One interpreter serves conditions and formulas alike."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import NoReturn

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from biaslab._core.errors import InputError, fault, listing
from biaslab.io.tables.column import Column
from biaslab.io.tables.frames import as_arrow

from . import counted
from .comparisons import Comparer, Operand, Test, Unreadable, answers, numbers_of
from .expressions import MISSING_AWARE, Expression, is_function, is_module
from .factors import categorical

TESTS: dict[type, Test] = {
    **dict.fromkeys((ast.Eq, ast.In, ast.Is), operator.eq),
    **dict.fromkeys((ast.NotEq, ast.NotIn, ast.IsNot), operator.ne),
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}
ARITHMETIC: dict[type, Callable[..., Operand]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
}
PANDAS = ("cut", "qcut", "isna", "notna", "Timestamp", "Timedelta", "to_datetime", "to_numeric")
FUNCTIONS: dict[str, Operand] = {
    **{name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{
        function.__name__: function for function in (round, int, float, str, bool, len, list, range)
    },
    **{"min": np.min, "max": np.max, "sum": np.sum, "mean": np.mean, "median": np.median},
    **TRANSFORMS,
    "pd": SimpleNamespace(**{name: getattr(pd, name) for name in PANDAS}),
}
LEVEL_MAKERS = ("C", "factor")


class Evaluator(ast.NodeVisitor):
    """A node's value is a `Column` until it is used, a Series with a value a row, or a constant."""

    def __init__(
        self, expression: Expression, columns: Mapping[str, Column], counts: np.ndarray | None
    ) -> None:
        self.expression, self.columns, self.counts = expression, columns, counts
        self.comparer = Comparer()

    def _result(self) -> Operand:
        try:
            with np.errstate(all="ignore"):
                return self.visit(self.expression.tree)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot compute {self.expression.text!r}. {fault(error)}") from None

    def as_condition(self) -> pd.arrays.BooleanArray:
        """True, false or undecided, for each row."""
        truth = self._truth(self._result())
        for cells in self.comparer.unreadable:
            cells.refuse(truth.isna().to_numpy())
        return truth.array

    def as_factor(self) -> Operand:
        """Numbers, levels, or one of formulaic's bases."""
        value = self._plain(self._result())
        decided = value.notna().to_numpy() if isinstance(value, pd.Series) else np.False_
        for cells in self.comparer.unreadable:
            cells.refuse(~decided)
        return value

    def generic_visit(self, node: ast.AST) -> NoReturn:
        raise InputError(f"Cannot compute {ast.unparse(node)!r} in {self.expression.text!r}.")

    # Kinds of value

    def _series(self, value: Operand) -> Operand:
        """A column as what it holds. Unreadable cells are missing until they decide a row."""
        if not isinstance(value, Column):
            return value
        if value.is_numeric or value.is_boolean:
            return pd.Series(self.comparer.numbers(value))
        return self.comparer.instants(value) if value.is_date else _text(value)

    def _number(self, value: Operand) -> Operand:
        """The same, with truth values as 1 and 0, so that they add up."""
        value = self._series(value)
        return value.astype(float) if _is_truth(value) else value

    def _plain(self, value: Operand) -> Operand:
        """The value as NumPy, pandas or formulaic can take it.

        Their result cannot be traced back to a cell, so every cell must be readable.
        """
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, Column) and value.is_numeric:
            return pd.Series(numbers_of(value))
        if isinstance(value, Column) and value.is_date:
            Unreadable(value, np.isnat(value.clock_times) & ~value.missing, True).refuse()
        value = self._series(value)
        if _is_truth(value):
            return value.astype(float if value.hasnans else bool)
        return value.astype(float) if _holds_large_integers(value) else value

    def _comparable(self, value: Operand) -> Operand:
        """Computed text and dates are compared by the same rules as a table's own."""
        if not isinstance(value, pd.Series):
            return value
        if value.dtype.kind in "biufm" or _holds_large_integers(value):
            numbers = self._number(value)  # pandas 2 refuses an na_value for plain integers
            return numbers.to_numpy(na_value=np.nan) if numbers.hasnans else numbers.to_numpy()
        return self._as_column(value)

    def _as_column(self, value: Operand) -> Column:
        if isinstance(value, Column):
            return value
        rows = next(iter(self.columns.values())).row_numbers
        return Column(self.expression.text, as_arrow(pd.Series(value)), rows, ())

    def _truth(self, value: Operand) -> pd.Series:
        value = self._series(value)
        if isinstance(value, pd.Series) and value.dropna().isin([0, 1]).all():
            return value.astype("boolean")
        raise InputError(
            f"{self.expression.text!r} must be true or false for each row, as `age < 25` is."
        )

    # Syntax

    def visit_Constant(self, node: ast.Constant) -> Operand:
        return node.value

    def visit_Name(self, node: ast.Name) -> Column:
        return self.columns[str(self.expression.name_of(node))]

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set) -> list[Operand]:
        return [self.visit(item) for item in node.elts]

    visit_Tuple = visit_Set = visit_List

    def visit_Dict(self, node: ast.Dict) -> dict[Operand, Operand]:
        return {
            self.visit(k): self.visit(v) for k, v in zip(node.keys, node.values, strict=True) if k
        }

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(end and self.visit(end) for end in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Operand:
        return self._plain(self.visit(node.value))[self._plain(self.visit(node.slice))]

    def visit_BoolOp(self, node: ast.BoolOp) -> pd.Series:
        join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
        return functools.reduce(join, (self._truth(self.visit(part)) for part in node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Operand:
        if isinstance(node.op, ast.Not | ast.Invert):
            return ~self._truth(self.visit(node.operand))
        value = self._number(self.visit(node.operand))
        return -value if isinstance(node.op, ast.USub) else value

    def visit_BinOp(self, node: ast.BinOp) -> Operand:
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, ast.BitXor) and _is_truth(left) and _is_truth(right):
            return left ^ right
        if type(node.op) not in ARITHMETIC:
            raise InputError(f"In {self.expression.text!r}, use + - * / // % or, for a power, **.")
        return ARITHMETIC[type(node.op)](self._number(left), self._number(right))

    def visit_Compare(self, node: ast.Compare) -> Operand:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        steps = []
        for test, left, right in zip(node.ops, sides, sides[1:], strict=False):
            if isinstance(test, ast.In | ast.NotIn) and isinstance(right, Column | pd.Series):
                raise InputError(
                    f"In {self.expression.text!r}, give `in` a list. To search in text, write "
                    "column.str.contains('word')."
                )
            steps.append(self._compare(TESTS[type(test)], left, right))
        return functools.reduce(operator.and_, steps)

    def _compare(self, test: Test, left: Operand, right: Operand) -> Operand:
        left = self._comparable(left)
        if not isinstance(right, list | range) or test not in (operator.eq, operator.ne):
            return self.comparer.compare(test, left, self._comparable(right))
        matches = answers(False, left.missing if isinstance(left, Column) else pd.isna(left))
        for item in right:
            matches |= self.comparer.compare(operator.eq, left, self._comparable(item))
        return matches if test is operator.eq else ~matches

    def visit_Attribute(self, node: ast.Attribute) -> Operand:
        if node.attr.startswith("_"):
            self.generic_visit(node)
        if is_module(node.value):
            if ast.unparse(node.value) == "pd" and node.attr not in PANDAS:
                raise InputError(f"Of pandas's functions, an expression may use {listing(PANDAS)}.")
            return getattr(FUNCTIONS[ast.unparse(node.value)], node.attr)
        if node.attr == "tz_convert" and isinstance(node.value, ast.Attribute):
            return self._series(self.visit(node.value.value)).dt.tz_convert
        owner = self.visit(node.value)
        if isinstance(owner, Column) and node.attr in ("str", "cat"):
            return getattr(
                _text(owner) if node.attr == "str" else pd.Series(owner.levels), node.attr
            )
        if isinstance(owner, Column) and node.attr == "dt":
            return pd.Series(self.comparer.dates(owner)).dt
        if node.attr in ("size", "shape"):
            self._refuse_with_counts(node.attr)
        return getattr(self._plain(owner), node.attr)

    # Calls

    def visit_Call(self, node: ast.Call) -> Operand:
        arguments = [
            self._function(argument) if is_function(node, argument) else self.visit(argument)
            for argument in node.args
        ]
        options = {str(option.arg): self.visit(option.value) for option in node.keywords}
        name = getattr(node.func, "attr", None) or str(self.expression.name_of(node.func))
        if name in LEVEL_MAKERS:
            return categorical(self._as_column(arguments[0]), *arguments[1:], **options)
        if name == "I":
            (value,) = arguments
            return self._number(value)
        if (
            name != "tz_convert"
            and isinstance(node.func, ast.Attribute)
            and not is_module(node.func.value)
        ):
            return self._method(name, self.visit(node.func.value), arguments, options)
        if name == "to_numeric" and options.get("errors") == "coerce":
            return pd.Series(self._as_column(*arguments).values)
        if name == "isin":
            return self._compare(operator.eq, *arguments)
        return self._apply(name, self._function(node.func), arguments, {"ddof": 0}, options)

    def _function(self, node: ast.expr) -> Operand:
        if not isinstance(node, ast.Name):
            return self.visit(node)
        if (name := self.expression.name_of(node)) not in FUNCTIONS:
            known = listing(["C", "I", "log", "sqrt", "abs", "scale", "poly", "bs", "cr", "pd.cut"])
            raise InputError(f"There is no function {name!r}. Use {known}, or any of np.")
        return FUNCTIONS[str(name)]

    def _method(
        self, name: str, owner: Operand, arguments: list[Operand], options: dict[str, Operand]
    ) -> Operand:
        if name in ("isin", "eq", "ne", "lt", "le", "gt", "ge"):
            return self._compare(getattr(operator, name, operator.eq), owner, *arguments, **options)
        if name == "between":
            return self._between(owner, *arguments, **options)
        if isinstance(owner, Column) and name in ("isna", "isnull", "notna", "notnull"):
            return answers(owner.missing == name.startswith("is"), False)
        if isinstance(owner, Column) and name == "astype" and arguments in ([str], ["str"]):
            return _text(owner)
        if name.startswith("_"):
            raise AttributeError(name)

        def method(receiver: Operand, *rest: Operand, **named: Operand) -> Operand:
            return getattr(receiver, name)(*rest, **named)

        return self._apply(name, method, [owner, *arguments], {"ddof": 1}, options)

    def _between(
        self, value: Operand, left: Operand, right: Operand, inclusive: str = "both"
    ) -> pd.Series:
        above = operator.ge if inclusive in ("both", "left") else operator.gt
        below = operator.le if inclusive in ("both", "right") else operator.lt
        return self._compare(above, value, left) & self._compare(below, value, right)

    def _apply(
        self,
        name: str,
        function: Callable[..., Operand],
        arguments: list[Operand],
        spread_defaults: dict[str, int],
        options: dict[str, Operand],
    ) -> Operand:
        if name == "select":
            arguments[0] = [self._truth(test).to_numpy(bool) for test in arguments[0]]
        arguments = self._plain(arguments)
        by_row = [value for value in arguments if isinstance(value, pd.Series)]
        statistic = name.removeprefix("nan")
        if by_row and arguments[0] is by_row[0] and statistic in counted.STATISTICS:
            known = by_row[0].notna().to_numpy()
            values, rest = by_row[0][known], arguments[1:]
            if self.counts is None or statistic in ("min", "max"):
                return function(values, *rest, **options)
            options = spread_defaults | options if statistic in ("std", "var") else options
            summarise = counted.STATISTICS[statistic]
            return summarise(values.to_numpy(float), self.counts[known], *rest, **options)
        if by_row and self.counts is not None and name in counted.TRANSFORMS:
            transform, values = counted.TRANSFORMS[name], by_row[0].to_numpy(float)
            result = transform(values, self.counts, *arguments[1:], **options)
        else:
            result = function(*arguments, **options)
        is_array = isinstance(result, pd.Series | np.ndarray) or hasattr(result, "__wrapped__")
        has_value_a_row = bool(by_row) and is_array and np.shape(result) == by_row[0].shape
        is_basis = name in TRANSFORMS and name not in counted.ACROSS_ROWS
        if by_row and not is_basis and (name in counted.ACROSS_ROWS or not has_value_a_row):
            self._refuse_with_counts(name)
        if not has_value_a_row:
            return result
        result = pd.Series(getattr(result, "__wrapped__", result))
        deciding = [] if name in MISSING_AWARE else by_row[:1] if name == "where" else by_row
        undecided = np.any([value.isna().to_numpy() for value in deciding], axis=0)
        return (
            answers(result, undecided)
            if result.dtype == bool
            else result.mask(undecided | result.isna())
        )

    def _refuse_with_counts(self, name: str) -> None:
        if self.counts is not None:
            raise InputError(
                f"In {self.expression.text!r}, {name} would go by rows and not by the people that "
                f"they count. Write the number itself, or use {listing(counted.STATISTICS)}."
            )


def _text(column: Column) -> pd.Series:
    return pd.Series(column.levels).astype("string")


def _is_truth(value: object) -> bool:
    return isinstance(value, pd.Series) and value.dtype.kind == "b"


def _holds_large_integers(value: object) -> bool:
    if not (isinstance(value, pd.Series) and value.dtype == object):
        return False
    return pd.api.types.infer_dtype(value) in ("integer", "mixed-integer-float", "floating")
