"""The people in an audit: who is analysed, in which group, with which labels, and who was lost."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.auditing.request import Request

from . import groups
from .covariates import Design, build_design
from .labels import ColumnLabel, Label, LabelReader, label_reader, verified_label
from .missing import Gap, Loss, count_loss
from .outliers import outlier_warnings
from .question import Question
from .sheet import Sheet, chosen_rows


@dataclass(frozen=True)
class People:
    """The analysed rows. `group` indexes `levels`, whose first is the reference.

    `warnings` are about the table itself.
    """

    levels: list[str]
    group: np.ndarray
    weights: np.ndarray
    design: Design
    outcome: Label
    prediction: Label | None
    verified: Label | None
    checked: np.ndarray
    loss: Loss
    warnings: list[str]

    def count(self, among: Any = True) -> np.ndarray:
        """The number of people in each group, or of those among some rows."""
        return np.bincount(self.group, self.weights * among, len(self.levels))


def gather(source: Any, request: Request) -> People:
    question = Question.parsed(source, request)
    sheet, warnings = chosen_rows(question, request)
    readers = {"outcome": label_reader(question.outcome, sheet, request.positive, request.negative)}
    if question.prediction:
        given = (request.prediction_positive, request.prediction_negative)
        readers["prediction"] = label_reader(question.prediction, sheet, *given, "prediction-")
    membership = groups.intersected([groups.part_levels(part, sheet) for part in question.group])
    rows, loss = _complete_rows(question, sheet, membership, list(readers.values()))
    analysed = sheet.take(rows)

    reference = groups.by_its_label(request.reference, question.group, sheet)
    levels, group = groups.against_reference(membership[rows], analysed.counts, reference)
    counts, origin = analysed.counts, slice(None)
    if analysed.successes is None:
        outcome = readers["outcome"].label(rows)
    else:
        outcome, counts, origin = _by_outcome(
            analysed, analysed.successes, str(question.outcome.bare)
        )
    if outcome.values.all() or not outcome.values.any():
        share = "Every" if outcome.values.any() else "No"
        raise InputError(f"{share} analysed row has {outcome}, so there is no gap to estimate.")
    prediction = verified = None
    if question.prediction:
        prediction = readers["prediction"].label(rows)
        prediction = prediction._replace(values=prediction.values[origin])
    checked = np.zeros(len(counts), bool)
    if question.verified:
        column = sheet.columns[question.verified]
        reader = ColumnLabel(column, sheet.counts, request.verified_positive, None, "verified-")
        verified, checked = verified_label(reader, outcome, rows), ~reader.missing[rows]

    matrix = question.covariates.matrix(analysed.columns, analysed.counts, analysed.frequencies)
    design = build_design(
        matrix._replace(X=matrix.X[origin], row_numbers=matrix.row_numbers[origin]), counts
    )
    warnings += [*matrix.warnings, *_far_out(question, analysed)]
    return People(
        levels,
        group[origin],
        counts,
        design,
        outcome,
        prediction,
        verified,
        checked,
        loss,
        warnings,
    )


def _complete_rows(
    question: Question, sheet: Sheet, membership: pd.Categorical, labels: list[LabelReader]
) -> tuple[np.ndarray, Loss]:
    columns = sheet.columns
    required = [*question.covariates.required_columns, *filter(None, [question.size])]
    gaps = [Gap(columns[name], columns[name].missing) for name in required]
    gaps += [Gap(column, label.missing) for label in labels for column in label.columns]
    gaps += [
        Gap(columns[name], membership.isna()) for part in question.group for name in part.columns
    ]
    if question.where:
        gaps += [Gap(columns[name], sheet.undecided) for name in question.where.columns]
    lost = np.any([gap.rows for gap in gaps], axis=0)
    loss = count_loss(membership, sheet.counts, lost, sheet.undecided, gaps)
    if not lost.all():
        return ~lost, loss
    if empty := [gap.column.name for gap in gaps if (gap.column.missing & gap.rows).all()]:
        raise InputError(f"No rows are left to analyse: column {empty[0]!r} is wholly empty.")
    cells = ", ".join(
        f"{name!r} ({sum(found.values()):,})" for name, found in loss.by_token.items()
    )
    raise InputError(f"No rows are left to analyse: all have missing values, in {cells}.")


def _by_outcome(sheet: Sheet, successes: np.ndarray, name: str) -> tuple[Label, np.ndarray, Any]:
    """Each row as its failures and its successes: their label, counts and places in the sheet."""
    counts = np.column_stack([sheet.counts - successes, successes])
    rows, succeeded = np.nonzero(counts)
    return Label(sheet.columns[name].name, [], [], succeeded == 1), counts[rows, succeeded], rows


def _far_out(question: Question, sheet: Sheet) -> Iterator[str]:
    conditions = [part for part in (*question.answers, question.where) if part and not part.bare]
    names = [*question.covariates.numeric_columns, *(n for c in conditions for n in c.columns)]
    for column in {sheet.columns[name].name: sheet.columns[name] for name in names}.values():
        if column.is_numeric and not (column.labels or column.is_categorical):
            yield from outlier_warnings(column)
