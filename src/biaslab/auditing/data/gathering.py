"""From a table and a question to the people who are analysed, and those who were lost."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.auditing.request import Request

from . import groups
from .amounts import Amount, computed
from .comparisons import YYYYMMDD
from .covariates import (
    Design,
    build_design,
    require_overlap,
    require_uncertain_outcome,
    require_unexplained_variation,
)
from .decisions import decisions_of
from .formula import Covariates
from .labels import ColumnLabel, LabelColumn, LabelReader, label_reader, verified_label
from .missing import Gap, Loss, count_loss
from .outliers import dominating_values, outlier_warnings
from .people import Controls, People, Score, Sections
from .question import Question
from .selection import Selection, Verifying, selection_of
from .sparseness import Sparseness
from .subtable import Subtable, by_outcome, chosen_rows
from .survey import require_replication

MOST_CELLS = 500  # of groups within the levels of `by`


class _Outcome(NamedTuple):
    """The outcome in rows that have one each, since a row of trials splits into two.

    `counts` says how many people each row is, and `origin` which analysed row it came from.
    """

    label: LabelColumn
    counts: np.ndarray
    origin: np.ndarray | slice


def gather(source: object, request: Request) -> People:
    return answering(Question.parsed(source, request), request)


def answering(question: Question, request: Request, may_lack_verified: bool = False) -> People:
    """The people whom a parsed question is about."""
    chosen = chosen_rows(question, request)
    subtable, frame = chosen.subtable, chosen.frame
    readers = _label_readers(question, request, subtable)
    parts = {part.title: groups.part_levels(part, subtable) for part in question.group}
    membership = groups.intersected(list(parts.values()), request.pool)
    sections = groups.part_levels(question.by, subtable) if question.by else None
    complete, loss = _complete_rows(
        question, subtable, membership, list(readers.values()), sections
    )
    rows = complete & ~membership.isna()
    analysed = subtable.take(rows)

    reference = groups.by_its_label(request.reference, question.group, subtable)
    levels, group = groups.against_reference(membership[rows], analysed.counts, reference)
    levels_by_group = None
    if request.pool:
        levels_by_group = groups.levels_by_group([part[rows] for part in parts.values()], group)
    outcome = _outcome(question, analysed, readers.get("outcome"), rows)
    origin, counts = outcome.origin, outcome.counts
    group = group[origin]
    survey = frame.survey(analysed.columns, analysed.counts).take(origin, counts)
    require_replication(survey, frame.names, group)

    prediction = _prediction(readers.get("prediction"), rows, origin)
    score = _score(question, analysed, origin)
    checked, verified = _verified(question, request, subtable, rows, outcome, may_lack_verified)
    controls_for = functools.partial(_controls, analysed, outcome, levels, group)
    controls = controls_for(question.covariates)

    selection, warnings = Selection(), list(chosen.warnings)
    if verified:
        verifying = Verifying(checked, 2 * group + outcome.label.values, controls.design.regressors)
        selection, doubts = selection_of(question, request, analysed, verifying, prediction)
        selection |= {score.title: score.values} if score else {}
        warnings += doubts
    warnings += [*controls.warnings, *_far_out(question, analysed, request.is_numeric)]
    warnings += frame.lonely_strata(survey, analysed.columns)
    decisions = None
    if request.is_numeric:
        warnings += _dominating_outcomes(question, analysed, outcome)
    else:
        tallies = _decisions(subtable, complete, readers, prediction or outcome.label)
        decisions = decisions_of(parts, membership, subtable, frame, *tallies)
    return People(
        levels=levels,
        grouping=list(parts),
        group=group,
        survey=survey.scaled(),
        controls=controls,
        alternatives={text: controls_for(other) for text, other in question.alternatives.items()},
        outcome=outcome.label,
        amount=Amount.of(question.outcome, outcome.label.values) if request.is_numeric else None,
        prediction=prediction,
        score=score,
        verified=verified,
        checked=checked,
        selection=selection,
        by=None if sections is None else _by(question, sections[rows][origin], len(levels), counts),
        levels_by_group=levels_by_group,
        decisions=decisions,
        row_numbers=analysed.row_numbers[origin],
        loss=loss,
        warnings=warnings,
    )


def _label_readers(
    question: Question, request: Request, subtable: Subtable
) -> dict[str, LabelReader]:
    readers = {}
    if not request.is_numeric:
        readers["outcome"] = label_reader(
            question.outcome, subtable, request.positive, request.negative
        )
    if question.prediction:
        given = (request.prediction_positive, request.prediction_negative)
        readers["prediction"] = label_reader(question.prediction, subtable, *given, "prediction-")
    return readers


def _outcome(
    question: Question, analysed: Subtable, reader: LabelReader | None, rows: np.ndarray
) -> _Outcome:
    origin: np.ndarray | slice
    counts, origin = analysed.counts, slice(None)
    if reader is None:
        outcome = LabelColumn(
            question.outcome.title, [], [], computed(question.outcome, analysed, "outcome")
        )
    elif analysed.successes is None:
        outcome = reader.label(rows)
    else:
        origin, succeeded, counts = by_outcome(counts, analysed.successes)
        outcome = LabelColumn(analysed.columns[str(question.outcome.bare)].name, [], [], succeeded)
    if (outcome.values == outcome.values[0]).all():
        share = "Every" if outcome.values.any() or not reader else "No"
        value = "" if reader else f" = {outcome.values[0]:g}"
        raise InputError(
            f"{share} analysed row has {outcome}{value}, so there is no gap to estimate."
        )
    return _Outcome(outcome, counts, origin)


def _prediction(
    reader: LabelReader | None, rows: np.ndarray, origin: np.ndarray | slice
) -> LabelColumn | None:
    if reader is None:
        return None
    prediction = reader.label(rows)
    return prediction._replace(values=prediction.values[origin])


def _score(question: Question, analysed: Subtable, origin: np.ndarray | slice) -> Score | None:
    if not question.score:
        return None
    return Score(question.score.title, computed(question.score, analysed, "score")[origin])


def _verified(
    question: Question,
    request: Request,
    subtable: Subtable,
    rows: np.ndarray,
    outcome: _Outcome,
    may_be_empty: bool,
) -> tuple[np.ndarray, LabelColumn | None]:
    """Which of the analysed rows were verified, and their true labels."""
    if not question.verified:
        return np.zeros(len(outcome.counts), bool), None
    column = subtable.columns[question.verified]
    reader = ColumnLabel(column, subtable.counts, request.verified_positive, None, "verified-")
    checked = ~reader.missing[rows]
    if may_be_empty and not checked.any():
        return checked, None
    return checked, verified_label(reader, outcome.label, rows)


def _controls(
    analysed: Subtable, outcome: _Outcome, levels: list[str], group: np.ndarray, formula: Covariates
) -> Controls:
    matrix = formula.matrix(analysed.columns, analysed.counts, analysed.frequencies)
    origin = outcome.origin
    of_people = matrix._replace(X=matrix.X[origin], row_numbers=matrix.row_numbers[origin])
    design = build_design(of_people, outcome.counts)
    sparseness = _require_estimable(design, levels, group, outcome.label, outcome.counts)
    sections = {name: values[origin] for name, values in matrix.sections.items()}
    return Controls(design, sparseness, sections, formula.columns_by_term, matrix.warnings)


def _dominating_outcomes(
    question: Question, analysed: Subtable, outcome: _Outcome
) -> Iterator[str]:
    """Warnings of extreme outcomes, unless their column has been warned about already."""
    column = analysed.columns[question.outcome.columns[0]]
    if not (column.is_numeric and any(outlier_warnings(column))):
        yield from dominating_values(outcome.label.values, column, outcome.counts)


def _by(question: Question, values: pd.Categorical, groups: int, counts: np.ndarray) -> Sections:
    assert question.by
    values, title = values.remove_unused_categories(), question.by.title
    sections = len(values.categories)
    if sections < 2:
        raise InputError(
            f"by needs two levels or more, but {title!r} has one in the analysed rows."
        )
    if sections * groups > min(MOST_CELLS, max(counts.sum() / 5, 20)):
        raise InputError(
            f"The {sections:,} levels of {title!r} and {groups} groups make {sections * groups:,} "
            f"cells. The limit for by is {MOST_CELLS}, or a fifth of the people. Merge levels or, "
            "for a quantity, give a condition such as 'age <= 25'."
        )
    return Sections(title, values.categories.tolist(), values.codes.astype(int))


def _complete_rows(
    question: Question,
    subtable: Subtable,
    membership: pd.Categorical,
    labels: list[LabelReader],
    sections: pd.Categorical | None,
) -> tuple[np.ndarray, Loss]:
    """The rows that lack nothing except perhaps their group, and a count of all left out."""
    columns = subtable.columns
    numbers = filter(None, [question.score, None if labels else question.outcome])
    required = [name for formula in question.formulas for name in formula.required_columns]
    required += [name for number in numbers for name in number.required_columns]
    required += [*question.verified_by, *question.design.given, *filter(None, [question.size])]
    gaps = [Gap(columns[name], columns[name].missing) for name in required]
    gaps += [Gap(column, label.missing) for label in labels for column in label.columns]
    if question.by and sections is not None:
        gaps += [Gap(columns[name], sections.isna()) for name in question.by.columns]
    if question.where:
        gaps += [Gap(columns[name], subtable.undecided) for name in question.where.columns]
    complete = ~np.any([gap.rows for gap in gaps], axis=0)
    grouping = [name for part in question.group for name in part.columns]
    gaps += [Gap(columns[name], membership.isna()) for name in grouping]
    lost = ~complete | membership.isna()
    people = subtable.counts * ~columns[question.size].missing if question.size else subtable.counts
    loss = count_loss(membership, people, lost, subtable.undecided, gaps)
    if not lost.all():
        return complete, loss
    if empty := [gap.column.name for gap in gaps if (gap.column.missing & gap.rows).all()]:
        raise InputError(f"No rows are left to analyse: column {empty[0]!r} is wholly empty.")
    cells = ", ".join(
        f"{name!r} ({sum(by_token.values()):,})" for name, by_token in loss.by_token.items()
    )
    raise InputError(f"No rows are left to analyse: all have missing values, in {cells}.")


def _require_estimable(
    design: Design, levels: list[str], group: np.ndarray, outcome: LabelColumn, counts: np.ndarray
) -> Sparseness:
    require_overlap(design, group, levels, counts)
    if outcome.values.dtype != bool:  # few people a column do not bias a linear model's slopes
        require_unexplained_variation(design, outcome.values)
        return Sparseness(0, counts.sum(), "", [])
    sparseness = Sparseness.of(design, outcome.values, counts)
    sparseness.require_enough()
    require_uncertain_outcome(design, outcome.values)
    return sparseness


def _decisions(
    subtable: Subtable,
    complete: np.ndarray,
    readers: Mapping[str, LabelReader],
    decision: LabelColumn,
) -> tuple[np.ndarray, np.ndarray]:
    """In each row of the subtable, the people who were decided on, and the positive decisions."""
    if subtable.successes is not None and "prediction" not in readers:
        return subtable.counts * complete, subtable.successes * complete
    yes, no = readers.get("prediction", readers["outcome"]).answered(decision)
    return subtable.counts * (complete & (yes | no)), subtable.counts * (complete & yes)


def _far_out(question: Question, subtable: Subtable, is_numeric: bool) -> Iterator[str]:
    conditions = [part for part in (*question.answers, question.where) if part and not part.bare]
    numbers = filter(None, [question.score, question.outcome if is_numeric else None])
    names = [name for formula in question.formulas for name in formula.numeric_columns]
    names += [name for part in (*conditions, *numbers) for name in part.columns]
    names += filter(None, [question.design.weights])
    for column in {subtable.columns[name].name: subtable.columns[name] for name in names}.values():
        if column.is_numeric and not (column.labels or column.is_categorical):
            warnings = list(outlier_warnings(column))
            if warnings and not column.mostly(YYYYMMDD):
                yield from warnings
