"""The columns that a user's condition or formula names, and their values as it expects them."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..models.errors import InputError
from ..tables.cells import Column

QUOTED_OR_LOGICAL = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[&|]""")
EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


class Expression:
    """Python as pandas and formulaic read it, with odd column names in backticks."""

    def __init__(self, text: str) -> None:
        self.text, self._quoted = text.strip(), dict[str, str]()
        try:
            self._tree = ast.parse(QUOTED_OR_LOGICAL.sub(self._plain, self.text), mode="eval")
        except (SyntaxError, ValueError):
            raise InputError(
                f"Cannot read {text!r}. Compare with ==, put levels in quotes, and put column "
                "names that hold spaces or dashes in `backticks`."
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

    def tested_values(self) -> Iterator[tuple[str, Any]]:
        """Each column that is tested for equality with a constant, and that constant."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], EQUALITIES):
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


def frame_for(
    expressions: Iterable[Expression], columns: Mapping[str, Column], rows: Any = slice(None)
) -> pd.DataFrame:
    """The named columns as numbers, booleans or levels, spelled as the expressions spell them."""
    expressions = list(expressions)
    as_levels = {name for expression in expressions for name in expression.categorical}
    frame: dict[str, Any] = {}
    for name in dict.fromkeys(name for expression in expressions for name in expression.columns):
        column = columns[name]
        if column.is_boolean:
            frame[name] = column.among(column.spelled(True))
        elif column.is_numeric and not (name in as_levels and column.has_words):
            advice = f". If the column holds levels, write C({name}) in the formula"
            frame[name] = column.numbers(advice).astype(float, copy=False)
        else:
            frame[name] = column.levels
    for name, value in (pair for expression in expressions for pair in expression.tested_values()):
        has_levels = isinstance(frame[name], pd.Categorical)
        if has_levels != isinstance(value, str):
            kind = (
                "text, so put quotes around" if has_levels else "no text, so drop the quotes from"
            )
            raise InputError(f"Column {name!r} holds {kind} {value!r}.")
        if has_levels:
            frame[name] = frame[name].rename_categories({columns[name].level(value): value})
    return pd.DataFrame({name: values[rows] for name, values in frame.items()}, copy=False)


def holds(condition: Expression, columns: Mapping[str, Column]) -> np.ndarray:
    """Where a pandas query is true."""
    frame = frame_for([condition], columns)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
    for name in frame.select_dtypes(bool):
        frame[name] = pd.arrays.BooleanArray(frame[name].to_numpy(), columns[name].missing)
    try:
        result = frame.eval(condition.text, engine="python", local_dict={}, global_dict={})
    except Exception as error:
        raise InputError(f"Cannot apply the condition {condition.text!r}: {error}.") from None
    if not (isinstance(result, pd.Series) and pd.api.types.is_bool_dtype(result)):
        raise InputError(
            f"{condition.text!r} must be true or false for each row, as `age < 25` is."
        )
    return result.to_numpy(bool, na_value=False)
