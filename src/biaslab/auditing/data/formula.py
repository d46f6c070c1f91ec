"""A formula of covariates, as columns of numbers. No part of it may vanish."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term, Token
from formulaic.transforms import C

from biaslab._core.errors import InputError, fault
from biaslab._core.resources import require_memory
from biaslab._core.threads import in_threads
from biaslab.io.tables.column import Column
from biaslab.io.tables.table import Table

from .comparisons import Operand
from .evaluation import LEVEL_MAKERS, Evaluator
from .expressions import QUOTED, Expression, backtick_advice, in_code, with_backticks
from .factors import Levels, Variables, bare_factor, identifier_warnings

PATSY_QUOTED = re.compile(r"""\bQ\((["'])(.*?)\1\)""")
MOST_LEVELS = 200
MOST_COLUMNS = 500


class Matrix(NamedTuple):
    """`names` and `terms` describe the columns of `X`. `absent_terms` have none: one level.

    `variables` are what the terms are made of, before any coding or product.
    """

    X: np.ndarray
    names: np.ndarray
    terms: np.ndarray
    row_numbers: np.ndarray
    absent_terms: list[str]
    warnings: list[str]
    variables: Variables


class Covariates:
    """A parsed formula. The intercept is always there."""

    def __init__(self, text: str | None, table: Table) -> None:
        text = (text or "").strip() or "1"
        source = with_backticks(PATSY_QUOTED.sub(r"`\2`", text), table)
        source = re.sub(r"\bas\.factor\(", "factor(", source)
        # formulaic mangles some names in backticks, so it is given them in hexadecimal.
        source = re.sub(QUOTED, _encoded, source)
        try:
            parsed = Formula(source)
        except (FormulaicError, SyntaxError) as error:
            advice = backtick_advice(text, table) or (
                "Join terms with +, and put arithmetic and comparisons inside I(), as in "
                "I(2 * age) or I(age > 40)."
            )
            reason = _decoded(str(error)).splitlines()[0].partition(" (")[0].rstrip(".")
            raise InputError(f"Cannot read the covariates {text!r}: {reason}. {advice}") from None
        if not isinstance(parsed, SimpleFormula):
            raise InputError(f"Give the covariates alone, without ~ or |, instead of {text!r}.")
        written = [_factors(term) for term in parsed if term.degree]
        self.terms = [
            Term([Factor(_title(factor), eval_method="lookup") for factor in term])
            for term in written
        ]
        self._operations = list(
            _operations(DefaultFormulaParser(include_intercept=False).get_ast(source))
        )
        for operation in self._operations:
            _require_nothing_vanishes(operation)
        self.factors = {
            _title(factor): Expression(_as_code(factor), table)
            for term in written
            for factor in term
        }

    @property
    def columns(self) -> list[str]:
        return [name for factor in self.factors.values() for name in factor.columns]

    @property
    def columns_by_term(self) -> dict[str, list[str]]:
        return {
            str(term): [
                name for factor in _factors(term) for name in self.factors[factor.expr].columns
            ]
            for term in self.terms
        }

    @property
    def required_columns(self) -> list[str]:
        return [name for factor in self.factors.values() for name in factor.required_columns]

    @property
    def numeric_columns(self) -> list[str]:
        """Those that are not wrapped in C(), which may still turn out to hold levels."""
        return [
            name
            for text, factor in self.factors.items()
            if text.partition("(")[0] not in LEVEL_MAKERS or factor.bare
            for name in factor.columns
        ]

    def matrix(
        self, columns: Mapping[str, Column], counts: np.ndarray, frequencies: np.ndarray | None
    ) -> Matrix:
        """`frequencies` are the `counts`, unless every row is one person."""
        row_numbers, warnings = next(iter(columns.values())).row_numbers, list[str]()
        if not self.terms:
            none = np.array([], str)
            return Matrix(np.empty((len(counts), 0)), none, none, row_numbers, [], [], {})
        values: dict[str, Operand] = {}
        for text, factor in self.factors.items():
            if factor.bare:
                values[text] = bare_factor(columns[factor.bare], counts)
                if not isinstance(values[text], Levels):
                    warnings += identifier_warnings(columns[factor.bare], counts)
            else:
                computed = Evaluator(factor, columns, frequencies).as_factor()
                values[text] = _checked(text, computed, row_numbers)
        self._require_no_ratios(values)
        self._require_room(values, counts)
        by_term = self._expanded(values, len(counts))
        names = np.array([name for coded in by_term.values() for name in coded], str)
        terms = np.array([term for term, coded in by_term.items() for _ in coded], str)
        X = _side_by_side([c for coded in by_term.values() for c in coded.values()], len(counts))
        if not all(np.isfinite(column).all() for column in X.T):
            row, index = np.argwhere(~np.isfinite(X))[0]
            name, value = names[index].item(), X[row, index]
            remedy = " For a column with zeros, use log1p." * bool("log(" in name and value < 0)
            raise InputError(
                f"The covariate {name!r} is {value} in row {row_numbers[row]}.{remedy}"
            )
        absent = [term for term, coded in by_term.items() if not coded]
        variables = self._variables(values, columns)
        return Matrix(X, names, terms, row_numbers, absent, warnings, variables)

    def _variables(self, values: Mapping[str, Operand], columns: Mapping[str, Column]) -> Variables:
        """Factors of the same columns, such as age and its square, are one variable."""
        variables: Variables = {}
        for text, factor in sorted(self.factors.items(), key=lambda item: not item[1].bare):
            value, name = values[text], ", ".join(factor.columns)
            is_whole_column = factor.bare or text.partition("(")[0] in LEVEL_MAKERS
            if isinstance(value, Levels):
                value = value.values
            elif not (type(value) is np.ndarray and value.ndim == 1):  # a spline's basis, say
                if name not in columns or not columns[name].is_numeric:
                    continue
                value, is_whole_column = columns[name].values, True
            elif all(np.isin(part, (0, 1)).all() for part in (value[:1000], value)):
                value = pd.Categorical.from_codes(value.astype(int), ["0", "1"])
            if is_whole_column and len(factor.columns) == 1:
                variables.setdefault(name, value)
            elif name not in variables or isinstance(value, pd.Categorical):
                variables[text] = value
        return variables

    def _expanded(
        self, values: Mapping[str, Operand], rows: int
    ) -> dict[str, dict[str, np.ndarray]]:
        """Each term's columns, by name. A number that enters no interaction is its own column."""
        uses = Counter(factor.expr for term in self.terms for factor in term.factors)
        by_term = {
            str(term): {text: values[text]}
            for term in self.terms
            if term.degree == uses[text := term.factors[0].expr] == 1
            and type(values[text]) is np.ndarray
            and values[text].shape == (rows,)
            and values[text].dtype.kind == "f"
        }
        if others := [term for term in self.terms if str(term) not in by_term]:
            by_term |= _coded(others, values, rows)
        return {str(term): by_term[str(term)] for term in self.terms}

    def _require_no_ratios(self, values: Mapping[str, Operand]) -> None:
        for operation in self._operations:
            if operation.operator.symbol == "/":
                above, below = map(_factors_under, operation.args)
                if not any(isinstance(values.get(_title(f)), Levels) for f in above):
                    a, b = _as_code(above[-1]), _as_code(below[0]) if below else "2"
                    raise InputError(
                        f"In a formula, {a}/{b} is no ratio: it means {a} + {a}:{b}. Write "
                        f"I({a} / {b}) for the ratio."
                    )

    def _require_room(self, values: Mapping[str, Operand], counts: np.ndarray) -> None:
        widths = {text: _width(text, value, counts.sum()) for text, value in values.items()}
        width = sum(math.prod(widths[f.expr] for f in _factors(term)) for term in self.terms)
        if width > MOST_COLUMNS:
            raise InputError(f"The covariates make {width:,} columns; the limit is {MOST_COLUMNS}.")
        what = f"An audit of {len(counts):,} rows and {width} covariate columns"
        require_memory(16 * len(counts) * width, what, "Use a sample of the rows.")


def _coded(
    terms: list[Term], values: Mapping[str, Operand], rows: int
) -> dict[str, dict[str, np.ndarray]]:
    """formulaic codes the levels and multiplies the factors out, but computes none of them."""
    context = {
        text: C(pd.Series(value.values), value.contrasts) if isinstance(value, Levels) else value
        for text, value in values.items()
    }
    try:
        with np.errstate(all="ignore"):
            coded = SimpleFormula([*Formula("1"), *terms]).get_model_matrix(
                pd.DataFrame(index=range(rows)), context, na_action="ignore"
            )
        return {
            str(part.term): {name: coded[name].to_numpy() for name in part.columns}
            for part in coded.model_spec.structure[1:]
        }
    except Exception as error:
        raise InputError(f"Cannot compute the covariates. {fault(error)}") from None


def _side_by_side(columns: list[np.ndarray], rows: int) -> np.ndarray:
    X = np.empty((rows, len(columns)), order="F")  # since columns are worked on in turn
    list(in_threads(lambda index: np.copyto(X[:, index], columns[index]), range(len(columns))))
    return X


def _factors(term: Term) -> list[Factor]:
    return [factor for factor in term.factors if factor.eval_method.value != "literal"]


def _as_code(factor: Factor) -> str:
    return in_code(_title(factor)) if factor.eval_method.value == "lookup" else _title(factor)


def _title(factor: Factor) -> str:
    """As results name it: a column that stands alone needs no backticks."""
    text = _decoded(factor.expr)
    return text.strip("`") if factor.eval_method.value == "lookup" else text


def _encoded(quoted: re.Match[str]) -> str:
    text = quoted.group()
    return f"_hex_{text[1:-1].encode().hex()}_" if text.startswith("`") else text


def _decoded(text: str) -> str:
    return re.sub(r"_hex_([\da-f]*)_", lambda hit: in_code(bytes.fromhex(hit[1]).decode()), text)


def _operations(node: object) -> Iterator[ASTNode]:
    if isinstance(node, ASTNode):
        yield node
        for operand in node.args:
            yield from _operations(operand)


def _terms_under(node: ASTNode | Token) -> list[Term]:
    return [term for term in node.to_terms() if term.degree]


def _factors_under(node: ASTNode | Token) -> list[Factor]:
    return list(dict.fromkeys(factor for term in _terms_under(node) for factor in _factors(term)))


def _require_nothing_vanishes(operation: ASTNode) -> None:
    """A formula's powers and products are interactions, and x interacted with itself is just x."""
    symbol, (*left, right) = operation.operator.symbol, operation.args
    if symbol == "+":
        return
    earlier = _factors_under(left[0]) if left else []
    power, repeated = "2", []
    if symbol in ("**", "^") and len(_terms_under(left[0])) == 1:
        power, repeated = str(right), earlier
    elif symbol in ("*", ":"):
        repeated = [factor for factor in earlier if factor in _factors_under(right)]
    if repeated:
        name = _as_code(repeated[0])
        raise InputError(
            f"In a formula, {symbol} makes interactions, so the power of {name} would vanish. "
            f"Write I({name}**{power}) for it."
        )
    if symbol == "-":
        present = _terms_under(left[0]) if left else []
        if absent := [term for term in _terms_under(right) if term not in present]:
            name = _as_code(_factors(absent[0])[0])
            first = _as_code(earlier[-1]) if earlier else "0"
            raise InputError(
                f"In a formula, - removes a term, so {name} would vanish. Write "
                f"I({first} - {name}) for a difference, or + {name} to include it."
            )


def _checked(text: str, value: Operand, row_numbers: np.ndarray) -> Operand:
    """A computed factor as numbers, or as levels that every row has one of."""
    if isinstance(value, pd.Series):
        if value.dtype.kind in "biuf":
            return value.to_numpy(float, na_value=np.nan)
        if value.dtype.kind in "mM":
            raise InputError(f"{text!r} holds times. Write .dt.days or .dt.year for a number.")
        value = Levels(pd.Categorical(value).remove_unused_categories())
    if isinstance(value, Levels) and (unmatched := value.values.isna()).any():
        raise InputError(
            f"The covariate {text!r} gives no level to row {row_numbers[unmatched.argmax()]} "
            f"({unmatched.sum():,} in all). Cover every value, or leave those rows out (--where)."
        )
    if np.isscalar(value):
        raise InputError(f"The covariate {text!r} is one number for everybody. Leave it out.")
    return value


def _width(text: str, value: Operand, people: float) -> int:
    """About how many columns a factor makes."""
    if not isinstance(value, Levels):
        return 1
    levels = len(value.values.categories)
    if levels > min(MOST_LEVELS, max(20, people // 2)):
        raise InputError(
            f"The covariate {text!r} has {levels:,} levels for {people:,.0f} people, like an "
            f"identifier. The limit is {MOST_LEVELS} levels, or half the people; leave it out or "
            "merge its levels."
        )
    return max(levels - 1, 1)
