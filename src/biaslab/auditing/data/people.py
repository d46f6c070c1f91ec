"""The people in an audit: who is analysed, in which group, with which labels, and who was lost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError, listing
from biaslab.auditing.request import Request

from . import groups
from .comparisons import YYYYMMDD
from .covariates import Design, build_design, require_overlap, require_uncertain_outcome
from .decisions import Decisions, tally_decisions
from .labels import ColumnLabel, Label, LabelReader, label_reader, verified_label
from .missing import Gap, Loss, count_loss
from .outliers import outlier_warnings
from .question import Question
from .selection import depends_on, quantity_or_levels, unnamed_selectors
from .sheet import Sheet, chosen_rows, columns_besides
from .sparseness import Sparseness

Selection = dict[str, np.ndarray | pd.Categorical]


@dataclass(frozen=True)
class People:
    """The analysed rows. `group` indexes `levels`, whose first is the reference.

    `counts` say how many people each row is. `selection` holds the columns that decided which rows
    were `checked`. `decisions` also count those whose group is unknown. `warnings` are about the
    table itself.
    """

    levels: list[str]
    group: np.ndarray
    counts: np.ndarray
    design: Design
    outcome: Label
    prediction: Label | None
    verified: Label | None
    checked: np.ndarray
    selection: Selection
    sparseness: Sparseness
    decisions: list[Decisions]
    loss: Loss
    warnings: list[str]

    def count(self, among: Any = True) -> np.ndarray:
        """The number of people in each group, or of those among some rows."""
        return np.bincount(self.group, self.counts * among, len(self.levels))


def gather(source: Any, request: Request) -> People:
    question = Question.parsed(source, request)
    sheet, warnings = chosen_rows(question, request)
    readers = {"outcome": label_reader(question.outcome, sheet, request.positive, request.negative)}
    if question.prediction:
        given = (request.prediction_positive, request.prediction_negative)
        readers["prediction"] = label_reader(question.prediction, sheet, *given, "prediction-")
    parts = {part.title: groups.part_levels(part, sheet) for part in question.group}
    membership = groups.intersected(list(parts.values()))
    complete, loss = _complete_rows(question, sheet, membership, list(readers.values()))
    rows = complete & ~membership.isna()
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
    checked, selection = np.zeros(len(counts), bool), Selection()
    if question.verified:
        column = sheet.columns[question.verified]
        reader = ColumnLabel(column, sheet.counts, request.verified_positive, None, "verified-")
        verified, checked = verified_label(reader, outcome, rows), ~reader.missing[rows]
        strata = 2 * group + outcome.values
        selection, doubts = _selection(question, request, analysed, checked, strata, prediction)
        warnings += doubts

    matrix = question.covariates.matrix(analysed.columns, analysed.counts, analysed.frequencies)
    design = build_design(
        matrix._replace(X=matrix.X[origin], row_numbers=matrix.row_numbers[origin]), counts
    )
    sparseness = _require_estimable(design, levels, group[origin], outcome, counts)
    decisions = _decisions(sheet, complete, readers, prediction or outcome)
    return People(
        levels=levels,
        group=group[origin],
        counts=counts,
        design=design,
        outcome=outcome,
        prediction=prediction,
        verified=verified,
        checked=checked,
        selection=selection,
        sparseness=sparseness,
        decisions=tally_decisions(parts, membership, *decisions),
        loss=loss,
        warnings=[*warnings, *matrix.warnings, *_far_out(question, analysed)],
    )


def _complete_rows(
    question: Question, sheet: Sheet, membership: pd.Categorical, labels: list[LabelReader]
) -> tuple[np.ndarray, Loss]:
    """The rows that lack nothing, unless it is their group, and all who are left out."""
    columns = sheet.columns
    required = [*question.covariates.required_columns, *question.verified_by]
    required += filter(None, [question.size])
    gaps = [Gap(columns[name], columns[name].missing) for name in required]
    gaps += [Gap(column, label.missing) for label in labels for column in label.columns]
    if question.where:
        gaps += [Gap(columns[name], sheet.undecided) for name in question.where.columns]
    complete = ~np.any([gap.rows for gap in gaps], axis=0)
    grouping = [name for part in question.group for name in part.columns]
    gaps += [Gap(columns[name], membership.isna()) for name in grouping]
    lost = ~complete | membership.isna()
    people = sheet.counts * ~columns[question.size].missing if question.size else sheet.counts
    loss = count_loss(membership, people, lost, sheet.undecided, gaps)
    if not lost.all():
        return complete, loss
    if empty := [gap.column.name for gap in gaps if (gap.column.missing & gap.rows).all()]:
        raise InputError(f"No rows are left to analyse: column {empty[0]!r} is wholly empty.")
    cells = ", ".join(
        f"{name!r} ({sum(found.values()):,})" for name, found in loss.by_token.items()
    )
    raise InputError(f"No rows are left to analyse: all have missing values, in {cells}.")


def _require_estimable(
    design: Design, levels: list[str], group: np.ndarray, outcome: Label, counts: np.ndarray
) -> Sparseness:
    require_overlap(design, group, levels, counts)
    sparseness = Sparseness.of(design, outcome.values, counts)
    sparseness.require_enough()
    require_uncertain_outcome(design, outcome.values)
    return sparseness


def _decisions(
    sheet: Sheet, complete: np.ndarray, readers: Mapping[str, LabelReader], decision: Label
) -> tuple[np.ndarray, np.ndarray]:
    """In each row of the sheet, the people who were decided on, and the positive decisions."""
    if sheet.successes is not None and "prediction" not in readers:
        return sheet.counts * complete, sheet.successes * complete
    yes, no = readers.get("prediction", readers["outcome"]).answered(decision)
    return sheet.counts * (complete & (yes | no)), sheet.counts * (complete & yes)


def _by_outcome(sheet: Sheet, successes: np.ndarray, name: str) -> tuple[Label, np.ndarray, Any]:
    """Each row as its failures and its successes: their label, counts and places in the sheet."""
    counts = np.column_stack([sheet.counts - successes, successes])
    rows, succeeded = np.nonzero(counts)
    return Label(sheet.columns[name].name, [], [], succeeded == 1), counts[rows, succeeded], rows


def _selection(
    question: Question,
    request: Request,
    sheet: Sheet,
    checked: np.ndarray,
    strata: np.ndarray,
    prediction: Label | None,
) -> tuple[Selection, list[str]]:
    """What decided which rows were verified, and a warning if more seems to have."""
    named = {name: quantity_or_levels(sheet.columns[name]) for name in question.verified_by}
    suspects = []
    if (
        prediction
        and not named
        and depends_on(prediction.values * 1, checked, strata, sheet.counts)
    ):
        if request.constant_rates or request.false_positive or request.false_negative:
            suspects.append(prediction.column)
        else:
            named[prediction.column] = pd.Categorical(prediction.values)
    if question.is_searchable and not (question.verified_by or sheet.is_counted):
        used = [column.name for column in sheet.columns.values()]
        unused = columns_besides(question, used, sheet.row_numbers)
        suspects += unnamed_selectors(
            unused, checked, 2 * strata + prediction.values if named and prediction else strata
        )
    warning = (
        f"The verified rows are no random sample: they differ from the rest in "
        f"{listing(suspects, 5)}. If that decided the choice, name it (--verified-by), or the "
        "correction is biased."
    )
    return named, [warning] * bool(suspects)


def _far_out(question: Question, sheet: Sheet) -> Iterator[str]:
    conditions = [part for part in (*question.answers, question.where) if part and not part.bare]
    names = [*question.covariates.numeric_columns, *(n for c in conditions for n in c.columns)]
    for column in {sheet.columns[name].name: sheet.columns[name] for name in names}.values():
        is_coded = column.labels or column.is_categorical or column.mostly(YYYYMMDD)
        if column.is_numeric and not is_coded:
            yield from outlier_warnings(column)
