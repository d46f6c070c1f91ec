"""An audit's options, parsed against its table's columns."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biaslab._core.errors import InputError
from biaslab.auditing.request import Request
from biaslab.io.tables.column import Column
from biaslab.io.tables.sources import open_table
from biaslab.io.tables.table import Table

from .expressions import Expression, possible_names
from .formula import Covariates

MOST_CELLS_TO_SEARCH = 10**6


@dataclass(frozen=True)
class Question:
    """`size` is the column of `counts` or `trials`, which says how many people a row is."""

    table: Table
    outcome: Expression
    group: list[Expression]
    covariates: Covariates
    where: Expression | None
    prediction: Expression | None
    verified: str | None
    verified_by: list[str]
    size: str | None

    @classmethod
    def parsed(cls, source: Any, request: Request) -> "Question":
        _require_compatible(request)
        size = request.counts or request.trials
        texts = [request.outcome, *np.atleast_1d(request.group), request.prediction]
        texts += [request.verified, size, request.covariates]
        hints = [name for text in texts if text for name in possible_names(str(text))]
        table = open_table(source, list(dict.fromkeys(hints)), request.sheet)

        def label(text: str, *levels: Any) -> Expression:
            found = Expression.column_or_condition(str(text), table)
            if not found.bare and any(given is not None for given in levels):
                raise InputError(f"The condition {text!r} needs no levels, nor trials.")
            return found

        question = cls(
            table,
            label(request.outcome, request.positive, request.negative, request.trials),
            _group_parts(request.group, table),
            Covariates(request.covariates, table),
            Expression(request.where, table) if request.where else None,
            label(request.prediction, request.prediction_positive, request.prediction_negative)
            if request.prediction
            else None,
            request.verified,
            _column_names(request.verified_by, table),
            size,
        )
        question._require_distinct_roles("trials" if request.trials else "counts")
        return question

    @functools.cached_property
    def every_column(self) -> list[Column]:
        return self.table.every_column()

    @property
    def is_searchable(self) -> bool:
        """Whether the table is small enough to look through the columns that are not in use."""
        return self.table.size * len(self.table.names) <= MOST_CELLS_TO_SEARCH

    @property
    def answers(self) -> list[Expression]:
        """The columns and conditions that every analysed row needs an answer to."""
        return [self.outcome, *self.group, *filter(None, [self.prediction])]

    @property
    def columns(self) -> list[str]:
        expressions = [
            *self.answers,
            *self.covariates.factors.values(),
            *filter(None, [self.where]),
        ]
        named = [name for expression in expressions for name in expression.columns]
        return list(
            dict.fromkeys([*named, *self.verified_by, *filter(None, [self.verified, self.size])])
        )

    def _require_distinct_roles(self, size_role: str) -> None:
        def places(names: list[str]) -> set[int]:
            return {self.table.positions(name)[0] for name in names}

        taken = {
            "the group": places([name for part in self.group for name in part.columns]),
            "a covariate": places(self.covariates.columns),
        }
        if self.verified and places([self.verified]) <= places(self.verified_by):
            raise InputError(
                "verified_by names what decided the choice of rows, not the true label."
            )
        for role, names in (
            (size_role, [self.size] if self.size else []),
            ("verified", [self.verified] if self.verified else []),
            ("outcome", self.outcome.columns),
        ):
            for other, positions in taken.items():
                if names and places(names) <= positions:
                    raise InputError(f"Column {names[0]!r} cannot be both the {role} and {other}.")
            taken[f"the {role}"] = places(names)


def _group_parts(given: str | Sequence[str], table: Table) -> list[Expression]:
    """Each part of the grouping is a column or a condition."""
    texts = (
        [str(given)] if isinstance(given, str) or not np.iterable(given) else list(map(str, given))
    )
    if len(texts) == 1 and not table.has(texts[0]):
        # Split at the commas that lie outside brackets and quotes.
        texts = re.findall(r"""(?:\[[^]]*]|\([^)]*\)|`[^`]*`|'[^']*'|"[^"]*"|[^,])+""", texts[0])
    if not texts:
        raise InputError("Name the group's column, or give a condition such as 'age <= 25'.")
    return [Expression.column_or_condition(text, table) for text in texts]


def _column_names(given: str | Sequence[str] | None, table: Table) -> list[str]:
    if isinstance(given, str):
        given = [given] if table.has(given) else re.split(r"[,+]", given)
    return [table.names[table.positions(str(name).strip("` "))[0]] for name in given or ()]


def _require_compatible(request: Request) -> None:
    for option in ("counts", "positive", "negative", "verified"):
        if request.trials and getattr(request, option) is not None:
            raise InputError(f"With trials, the outcome counts successes, so leave out {option}.")
    for option in (
        "prediction_positive",
        "prediction_negative",
        "verified_positive",
        "verified_by",
    ):
        needed = option.partition("_")[0]
        if getattr(request, option) is not None and not getattr(request, needed):
            raise InputError(f"{option} needs the column that it is about ({needed}).")
    for option in ("covariates", "where"):
        if not isinstance(getattr(request, option), str | None):
            raise InputError(f"Give {option} as one string, such as 'age + sex' or 'age > 25'.")
