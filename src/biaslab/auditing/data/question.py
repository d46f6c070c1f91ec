"""An audit's options, parsed against its table's columns."""

import functools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biaslab._core.errors import InputError
from biaslab.auditing.request import DesignColumns, Levels, Request
from biaslab.io.tables.column import Column
from biaslab.io.tables.sources import open_table
from biaslab.io.tables.table import Table

from .expressions import Expression, possible_names
from .formula import Covariates

MOST_CELLS_TO_SEARCH = 10**6


@dataclass(frozen=True)
class Question:
    """`size` is the column of `counts` or `trials`, which says how many people a row is.

    `alternatives` are the sets of covariates to compare with `covariates`, by their text.
    """

    table: Table
    outcome: Expression
    group: list[Expression]
    covariates: Covariates
    where: Expression | None
    prediction: Expression | None
    verified: str | None
    verified_by: list[str]
    size: str | None
    design: DesignColumns
    by: Expression | None
    score: Expression | None
    alternatives: dict[str, Covariates]

    @classmethod
    def parsed(cls, source: object, request: Request) -> "Question":
        outcome, grouping, controlling, reading, design, classifier, correction, _ = request
        size = reading.counts or outcome.trials
        compared = (
            [] if controlling.compare is None else np.atleast_1d(controlling.compare).tolist()
        )
        texts = [outcome.outcome, *np.atleast_1d(grouping.group), classifier.prediction]
        texts += [correction.verified, size, controlling.covariates, grouping.by, classifier.score]
        texts += [*design.given, *compared]
        hints = [name for text in texts if text for name in possible_names(str(text))]
        table = open_table(source, list(dict.fromkeys(hints)), reading.sheet)

        def label(text: str, *levels: Levels | None) -> Expression:
            expression = Expression.column_or_condition(str(text), table)
            if not expression.bare and any(given is not None for given in levels):
                raise InputError(f"The condition {text!r} needs no levels, nor trials.")
            return expression

        predicted = (classifier.prediction_positive, classifier.prediction_negative)
        question = cls(
            table=table,
            outcome=label(outcome.outcome, outcome.positive, outcome.negative, outcome.trials)
            if outcome.is_label
            else Expression.column_or_number(str(outcome.outcome), table),
            group=_group_parts(grouping.group, table),
            covariates=Covariates(controlling.covariates, table),
            where=Expression(reading.where, table) if reading.where else None,
            prediction=label(classifier.prediction, *predicted) if classifier.prediction else None,
            verified=correction.verified,
            verified_by=_column_names(correction.verified_by, table),
            size=size,
            design=design,
            by=Expression.column_or_condition(grouping.by, table) if grouping.by else None,
            score=Expression.column_or_number(classifier.score, table)
            if classifier.score
            else None,
            alternatives={
                str(text).strip() or "1": Covariates(str(text), table) for text in compared
            },
        )
        for number in filter(None, [question.outcome, question.score]):
            if not number.columns:
                raise InputError(f"{number.text!r} names no column of the table.")
        question._require_no_interaction_with_the_group()
        question._require_distinct_roles("trials" if outcome.trials else "counts")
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
        """The columns and conditions that say something of each row."""
        return [self.outcome, *self.group, *filter(None, [self.prediction, self.by, self.score])]

    @property
    def formulas(self) -> list[Covariates]:
        return [self.covariates, *self.alternatives.values()]

    @property
    def columns(self) -> list[str]:
        expressions = [
            *self.answers,
            *(factor for formula in self.formulas for factor in formula.factors.values()),
            *filter(None, [self.where]),
        ]
        named = [name for expression in expressions for name in expression.columns]
        named += [*self.verified_by, *self.design.given, *filter(None, [self.verified, self.size])]
        return list(dict.fromkeys(named))

    def _places(self, names: list[str]) -> set[int]:
        return {self.table.positions(name)[0] for name in names}

    def _require_no_interaction_with_the_group(self) -> None:
        grouping = self._places([part.bare for part in self.group if part.bare])
        for formula in self.formulas:
            for term, columns in formula.columns_by_term.items():
                others = [name for name in columns if not self._places([name]) & grouping]
                if 0 < len(others) < len(columns):
                    raise InputError(
                        f"The term {term!r} lets the gap vary with {others[0]!r}, and then no one "
                        f"gamma describes it. Leave the group out of the covariates, and use --by "
                        f"{shlex.quote(others[0])} for the gap within each level. For a quantity, "
                        "--by takes a condition."
                    )

    def _require_distinct_roles(self, size_role: str) -> None:
        places = self._places
        taken = {
            "the group": places([name for part in self.group for name in part.columns]),
            "a covariate": places([name for formula in self.formulas for name in formula.columns]),
        }
        if self.by and places(self.by.columns) <= places([p.bare for p in self.group if p.bare]):
            raise InputError(f"Column {self.by.columns[0]!r} cannot be both by and the group.")
        for role, names in (
            (size_role, [self.size] if self.size else []),
            ("verified label", [self.verified] if self.verified else []),
            ("outcome", self.outcome.columns),
        ):
            for other, positions in taken.items():
                if names and places(names) <= positions:
                    raise InputError(f"Column {names[0]!r} cannot be both the {role} and {other}.")
            taken[f"the {role}"] = places(names)
        others = {"by": self.by and self.by.bare, "score": self.score and self.score.bare}
        for option, name in (others | vars(self.design)).items():
            for role in (size_role, "outcome"):
                if (
                    name
                    and places([name]) == taken[f"the {role}"]
                    and (self.outcome.bare or role != "outcome")
                ):
                    raise InputError(f"Column {name!r} cannot be both {option} and the {role}.")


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
