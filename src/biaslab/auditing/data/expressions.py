"""The text of a condition, or of one factor in a formula: its syntax, and the columns it names."""

import ast
import functools
import keyword
import re
from collections.abc import Iterator

from biaslab._core.errors import InputError
from biaslab.io.tables.spelling import key
from biaslab.io.tables.table import Table

QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
WORD = r"\w+(?:\.\w+)*"
DASHED = re.compile(r"[^\W\d]\w*(?:-\w+)+")
OPERATORS = ("and", "or", "not", "in", "is", "True", "False", "None")
MODULES = ("np", "pd", "contr")
# These say what a missing value means, so it need not cost the row.
MISSING_AWARE = ("fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "ffill")


def possible_names(text: str) -> list[str]:
    """What may be columns' names in an option, for finding the header before any is known."""
    words = re.findall(rf"`([^`]*)`|{QUOTED}|((?!\d+\b){WORD})\b(?!\()", text)
    return [text, *filter(None, map("".join, words))]


def with_backticks(text: str, table: Table) -> str:
    """Quote names that Python cannot read, such as years.of.service, 1st_score and class."""

    def quoted(match: re.Match[str]) -> str:
        if not (word := match["word"]) or word in OPERATORS or re.fullmatch(r"[\d.e]+", word):
            return match.group()
        parts = word.split(".")
        for name in (".".join(parts[:count]) for count in range(len(parts), 0, -1)):
            if table.has(name):
                plain = name.isidentifier() and not keyword.iskeyword(name)
                return word if plain else f"`{name}`{word[len(name) :]}"
        return word

    for name in DASHED.findall(re.sub(QUOTED, " ", text)):
        if table.has(name):  # education-num would quietly mean education, less num
            raise InputError(f"In {text!r}, write `{name}` in backticks, or its dash is a minus.")
    return re.sub(f"{QUOTED}|(?P<word>{WORD})", quoted, text)


def in_code(name: str) -> str:
    """A column's name as it must be written in a formula or a condition."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def backtick_advice(text: str, table: Table) -> str:
    """For a text that could not be read, advice to quote a column's name if that may help."""
    unquoted = key(re.sub(QUOTED, " ", text))
    odd = [name for name in table.names if name and in_code(name) != name and key(name) in unquoted]
    return f"Write `{max(odd, key=len)}` in backticks." if odd else ""


class Expression:
    """Python as pandas reads it in a query: & and | are `and` and `or`, and ^2 is a square."""

    def __init__(self, text: str, table: Table) -> None:
        self.text, self._quoted = text.strip(), dict[str, str]()
        source = re.sub(
            rf"{QUOTED}|&&?|\|\|?|\^(?= *-?[\d.])",
            self._as_python,
            with_backticks(self.text, table),
        )
        try:
            self.tree = ast.parse(f"({source})", mode="eval").body
        except (SyntaxError, ValueError):
            advice = backtick_advice(text, table) or (
                "Compare with == or !=, join with and, or and not, and put levels, codes and "
                "dates in quotes."
            )
            raise InputError(f"Cannot read {text!r}. {advice}") from None
        for name in self.columns:
            if not table.has(name) and (advice := backtick_advice(text, table)):
                raise InputError(f"The table has no column {name!r}. {advice}")
            try:
                table.positions(name)
            except InputError as error:
                is_condition = isinstance(self.tree, ast.Compare | ast.BoolOp)
                hint = " A level goes in quotes." if is_condition else ""
                raise InputError(f"{error}{hint}") from None

    @classmethod
    def column_or_condition(cls, text: str, table: Table) -> "Expression":
        name = text.strip("` ")
        if table.has(name) or not re.search(r"[<>=(~]|\b(in|not|and|or|is) ", text):
            return cls(f"`{name}`", table)
        return cls(text, table)

    @classmethod
    def column_or_number(cls, text: str, table: Table) -> "Expression":
        name = text.strip("` ")
        is_name = table.has(name) or not re.search(r"[-+*/(]", text)
        return cls(f"`{name}`" if is_name else text, table)

    def _as_python(self, match: re.Match[str]) -> str:
        token = match.group()
        if token.startswith("`"):
            self._quoted[alias := f"_quoted_{len(self._quoted)}"] = token[1:-1]
            return alias
        return {"&": " and ", "|": " or ", "^": "**"}.get(token[0], token)

    def name_of(self, node: ast.AST) -> str | None:
        return self._quoted.get(node.id, node.id) if isinstance(node, ast.Name) else None

    def _column_names(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Name):
            yield self._quoted.get(node.id, node.id)
        for child in ast.iter_child_nodes(node):
            if not is_function(node, child):
                yield from self._column_names(child)

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self._column_names(self.tree)))

    @property
    def required_columns(self) -> list[str]:
        """The columns without whose values a row cannot be computed."""
        handled = {
            self.name_of(operand)
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in MISSING_AWARE
            for operand in (node.func.value, *node.args[:1] * is_module(node.func.value))
        }
        return [name for name in self.columns if name not in handled]

    @property
    def title(self) -> str:
        return self.bare or self.text

    @property
    def bare(self) -> str | None:
        """The column, if the expression is nothing else."""
        return self.name_of(self.tree)


def is_module(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in MODULES


def is_function(parent: ast.AST, node: ast.AST) -> bool:
    """Whether a name stands where only a function, a type or a module can."""
    if isinstance(parent, ast.Call) and isinstance(node, ast.Name):
        return node is parent.func or getattr(parent.func, "attr", "") == "astype"
    return isinstance(parent, ast.Attribute) and is_module(node)
