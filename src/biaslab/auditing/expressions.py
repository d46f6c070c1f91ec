"""The columns that a user's condition or formula names, and their values as it expects them."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.io.tables.cells import Column

QUOTED_OR_LOGICAL = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[&|]""")
BACKTICKS = "Column names that hold spaces or dashes go in `backticks`."
DASHED = re.compile(r"[^\W\d]\w*(?:-\w+)+")
DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([/.-])\d\d?\1\d{2,4}\b")
EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


class Expression:
    """Python as pandas and formulaic read it, with odd column names in backticks."""

    def __init__(self, text: str) -> None:
        self.text, self._quoted = text.strip(), dict[str, str]()
        try:
            self._tree = ast.parse(QUOTED_OR_LOGICAL.sub(self._plain, self.text), mode="eval")
        except (SyntaxError, ValueError):
            raise InputError(
                f"Cannot read {text!r}. Compare with ==, and put levels in quotes. {BACKTICKS}"
            ) from None

    def _plain(self, match: re.Match[str]) -> str:
        token = match.group()
        if token.startswith("`"):
            self._quoted[alias := f"_quoted_{len(self._quoted)}"] = token[1:-1]
            return alias
        return {"&": " and ", "|": " or "}.get(token, token)

    def _name(self, node: ast.AST) -> str | None:
        return self._quoted.get(node.id, node.id) if isinstance(node, ast.Name) else None

    @property
    def columns(self) -> list[str]:
        nodes = list(ast.walk(self._tree))
        functions = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = (self._name(node) for node in nodes if node not in functions)
        return list(dict.fromkeys(name for name in names if name and name not in ("np", "contr")))

    @property
    def categorical(self) -> list[str]:
        """The columns wrapped in C()."""
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call) and node.args)
        return [
            name
            for call in calls
            if self._name(call.func) == "C" and (name := self._name(call.args[0]))
        ]

    @property
    def bare(self) -> str | None:
        """The column, if the expression is nothing else."""
        return self._name(self._tree.body)

    def tested_values(self, tests: Any = EQUALITIES) -> Iterator[tuple[str, Any]]:
        """Each column that is compared with a constant, and that constant."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], tests):
                sides = [node.left, node.comparators[0]]
            elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "isin":
                sides = [node.func.value, *node.args]  # type: ignore[attr-defined]
            else:
                continue
            for name in filter(None, map(self._name, sides)):
                for side in sides:
                    parts = side.elts if isinstance(side, ast.List | ast.Tuple) else [side]
                    yield from (
                        (name, part.value) for part in parts if isinstance(part, ast.Constant)
                    )


def require_backticks(text: str, is_column: Callable[[str], bool]) -> None:
    """In a formula, education-num would quietly mean the column education, less the term num."""
    for name in DASHED.findall(QUOTED_OR_LOGICAL.sub(" ", text)):
        if is_column(name):
            raise InputError(f"In {text!r}, write `{name}` in backticks, or its dash is a minus.")


def frame_for(
    expressions: Iterable[Expression], columns: Mapping[str, Column], rows: Any = slice(None)
) -> pd.DataFrame:
    """The named columns as numbers, booleans, dates or levels, spelled as the expressions do."""
    expressions = list(expressions)
    tested = [pair for expression in expressions for pair in expression.tested_values()]
    as_levels = {name for expression in expressions for name in expression.categorical}
    as_levels |= {name for name, value in tested if isinstance(value, str)}
    bare = {expression.bare for expression in expressions}
    frame: dict[str, Any] = {}
    for name in dict.fromkeys(name for expression in expressions for name in expression.columns):
        column = columns[name]
        if column.is_boolean:
            frame[name] = column.among(column.spelled(True))
        elif column.is_date and name not in bare:
            frame[name] = column.cells.to_pandas(date_as_object=False).array
        elif _holds_levels(column, name in as_levels, name in bare):
            frame[name] = column.levels
        else:
            frame[name] = column.numbers(
                f". If the column holds levels, write C({name}) in a formula, and put each level "
                "in quotes in a condition"
            )
    for name, value in tested:
        has_levels = isinstance(frame[name], pd.Categorical)
        if has_levels != isinstance(value, str) and not columns[name].is_date:
            kind = (
                "text, so put quotes around" if has_levels else "no text, so drop the quotes from"
            )
            raise InputError(f"Column {name!r} holds {kind} {value!r}.")
        if has_levels:
            frame[name] = frame[name].rename_categories({columns[name].level(value): value})
    for name, value in (pair for own in expressions for pair in own.tested_values(ast.cmpop)):
        has_levels = isinstance(frame[name], pd.Categorical)
        if has_levels and isinstance(value, str) and (name, value) not in tested:
            _require_sortable(name, frame[name], value)
    return pd.DataFrame({name: values[rows] for name, values in frame.items()}, copy=False)


def _holds_levels(column: Column, asked: bool, bare: bool) -> bool:
    if not column.is_numeric or (bare and column.is_categorical):
        return True
    if column.typed or not asked:
        return False
    # As numbers, the codes 1.1 and 1.10 would merge.
    return column.has_words or pd.Series(column.numbers()).nunique() < len(column.levels.categories)


def _require_sortable(name: str, levels: pd.Categorical, value: str) -> None:
    if not levels.ordered and any(map(DAY_OR_MONTH_FIRST.match, [value, *levels.categories[:1]])):
        raise InputError(
            f"Column {name!r} holds text, so comparing it with {value!r} would go by spelling. "
            "Write dates as 2020-12-31, in the table and in the condition."
        )


def holds(condition: Expression, columns: Mapping[str, Column]) -> np.ndarray:
    """Where a pandas query is true."""
    frame = frame_for([condition], columns)
    for name in frame.select_dtypes("category"):
        if not frame[name].cat.ordered:
            frame[name] = frame[name].astype("str")
    for name in frame.select_dtypes(bool):
        frame[name] = pd.arrays.BooleanArray(frame[name].to_numpy(), columns[name].missing)
    dates = {name for name in frame if columns[name].is_date}
    if exact := [pair for pair in condition.tested_values() if pair[0] in dates]:
        # pandas would compare each date with the text itself, and find no match.
        raise InputError("Compare the dates in {!r} with {!r} by <, <=, > or >=.".format(*exact[0]))
    try:
        result = frame.eval(condition.text, engine="python", local_dict={}, global_dict={})
    except Exception as error:
        raise InputError(f"Cannot apply the condition {condition.text!r}: {error}.") from None
    if not (isinstance(result, pd.Series) and pd.api.types.is_bool_dtype(result)):
        raise InputError(
            f"{condition.text!r} must be true or false for each row, as `age < 25` is."
        )
    return result.to_numpy(bool, na_value=False)
