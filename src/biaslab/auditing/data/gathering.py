"""From a table and a question to the people who are analysed, and those who were lost."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from biaslab._core.errors import InputError
from biaslab.auditing.request import Request
from biaslab.inference import distinct_rows

from . import groups
from .amounts import Amount, computed
from .comparisons import YYYYMMDD
from .controls import CompleteRows
from .decisions import decisions_of
from .factors import Variables
from .labels import ColumnLabel, LabelColumn, LabelReader, label_reader, verified_label
from .outliers import dominating_values, outlier_warnings
from .people import Known, People, Score, Sections
from .presence import presence
from .question import Question
from .selection import Selection, Verifying, selection_of, unnamed_reasons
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
    membership = groups.intersected(list(parts.values()), request.grouping.pool)
    present = presence(question, subtable, membership, readers)
    rows, analysed = present.rows, subtable.take(present.rows)

    reference = groups.by_its_label(request.grouping.reference, question.group, subtable)
    levels, group = groups.against_reference(membership[rows], analysed.counts, reference)
    levels_by_group = None
    if request.grouping.pool:
        levels_by_group = groups.levels_by_group([part[rows] for part in parts.values()], group)
    outcome = _outcome(question, analysed, readers.get("outcome"), rows)
    origin, counts = outcome.origin, outcome.counts
    group, known = group[origin], Known(*(mask[rows][origin] for mask in present.known))
    _require_variation(outcome.label, known.complete)
    survey = frame.survey(analysed.columns, analysed.counts).take(origin, counts)
    require_replication(survey, frame.names, group)

    complete = CompleteRows.of(
        analysed, present.known.complete[rows], origin, outcome.label.values, counts, levels, group
    )
    controls = complete.controls(question.covariates)
    alternatives = {text: complete.controls(other) for text, other in question.alternatives.items()}
    prediction = _prediction(readers.get("prediction"), rows, origin)
    checked, verified = _verified(question, request, subtable, rows, outcome, may_lack_verified)
    warnings = [*chosen.warnings, *controls.warnings, *present.warnings]
    warnings += _far_out(question, analysed, request.outcome.is_label)
    warnings += frame.lonely_strata(survey, analysed.columns)
    amount = decisions = None
    if request.outcome.is_label:
        tallies = _decisions(subtable, present.usable, readers, prediction or outcome.label)
        decisions = decisions_of(parts, membership, subtable, frame, *tallies)
    else:
        amount = Amount.of(question.outcome, outcome.label.values)
        warnings += _dominating_outcomes(question, analysed, outcome)
    people = People(
        levels=levels,
        grouping=list(parts),
        group=group,
        survey=survey.scaled(),
        known=known,
        controls=controls,
        alternatives=alternatives,
        raw_covariates=_raw_covariates(question, analysed, known, origin),
        outcome=outcome.label,
        amount=amount,
        prediction=prediction,
        score=_score(question, analysed, present.known.score[rows], origin),
        verified=verified,
        checked=checked & known.outcome,
        selection=selection_of(question, analysed, len(levels)) if verified else Selection({}),
        by=_by(question, present.sections[rows][origin], len(levels), counts, known.complete)
        if present.sections is not None
        else None,
        levels_by_group=levels_by_group,
        decisions=decisions,
        row_numbers=analysed.row_numbers[origin],
        loss=present.loss,
        warnings=warnings,
    )
    if verified:
        warnings += unnamed_reasons(question, analysed, _verifying(people))
    return people


def _verifying(people: People) -> Verifying:
    """Which rows were verified, with all that a correction allows to have decided it."""
    survey = people.survey
    strata = [people.group, people.outcome.values, *people.known, survey.stratum]
    strata += [people.prediction.values] if people.prediction else []
    strata += [people.by.section] if people.by else []
    numbers = [survey.weight] * survey.is_weighted + ([people.score.values] if people.score else [])
    X = [each.design.regressors for each in (people.controls, *people.alternatives.values())]
    X += [stats.norm.ppf(stats.rankdata(values) / (len(values) + 1)) for values in numbers]
    return Verifying(people.checked, distinct_rows(strata)[1], np.column_stack(X))


def _label_readers(
    question: Question, request: Request, subtable: Subtable
) -> dict[str, LabelReader]:
    readers, outcome, classifier = {}, request.outcome, request.classifier
    if outcome.is_label:
        given = (outcome.positive, outcome.negative)
        readers["outcome"] = label_reader(question.outcome, subtable, *given)
    if question.prediction:
        given = (classifier.prediction_positive, classifier.prediction_negative)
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
    return _Outcome(outcome, counts, origin)


def _require_variation(outcome: LabelColumn, complete: np.ndarray) -> None:
    values = outcome.values[complete]
    if (values == values[0]).all():
        is_label = values.dtype == bool
        share = "No" if is_label and not values[0] else "Every"
        value = "" if is_label else f" = {values[0]:g}"
        raise InputError(
            f"{share} analysed row has {outcome}{value}, so there is no gap to estimate."
        )


def _prediction(
    reader: LabelReader | None, rows: np.ndarray, origin: np.ndarray | slice
) -> LabelColumn | None:
    if reader is None:
        return None
    prediction = reader.label(rows)
    return prediction._replace(values=prediction.values[origin])


def _score(
    question: Question, analysed: Subtable, known: np.ndarray, origin: np.ndarray | slice
) -> Score | None:
    if not question.score:
        return None
    values = np.zeros(len(known))
    values[known] = computed(question.score, analysed.take(known), "score")
    return Score(question.score.title, values[origin])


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
    reader = ColumnLabel(
        column, subtable.counts, request.correction.verified_positive, None, "verified-"
    )
    checked = ~reader.missing[rows]
    if may_be_empty and not checked.any():
        return checked, None
    return checked, verified_label(reader, outcome.label, rows)


def _raw_covariates(
    question: Question, analysed: Subtable, known: Known, origin: np.ndarray | slice
) -> Variables:
    if (known.complete == known.outcome).all():
        return {}
    columns = {analysed.columns[name] for formula in question.formulas for name in formula.columns}
    return {
        column.name: column.values[origin].astype(float)
        if column.is_numeric and not (column.labels or column.is_categorical)
        else column.levels[origin]
        for column in sorted(columns, key=lambda column: column.name)
    }


def _dominating_outcomes(
    question: Question, analysed: Subtable, outcome: _Outcome
) -> Iterator[str]:
    """Warnings of extreme outcomes, unless their column has been warned about already."""
    column = analysed.columns[question.outcome.columns[0]]
    if not (column.is_numeric and any(outlier_warnings(column))):
        yield from dominating_values(outcome.label.values, column, outcome.counts)


def _by(
    question: Question,
    values: pd.Categorical,
    groups: int,
    counts: np.ndarray,
    complete: np.ndarray,
) -> Sections:
    assert question.by
    title = question.by.title
    values = values.set_categories(values[complete].remove_unused_categories().categories)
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


def _decisions(
    subtable: Subtable,
    usable: np.ndarray,
    readers: Mapping[str, LabelReader],
    decision: LabelColumn,
) -> tuple[np.ndarray, np.ndarray]:
    """In each row of the subtable, the people who were decided on, and the positive decisions."""
    if subtable.successes is not None and "prediction" not in readers:
        decided = usable & ~readers["outcome"].missing
        return subtable.counts * decided, subtable.successes * decided
    yes, no = readers.get("prediction", readers["outcome"]).answered(decision)
    return subtable.counts * (usable & (yes | no)), subtable.counts * (usable & yes)


def _far_out(question: Question, subtable: Subtable, is_label: bool) -> Iterator[str]:
    conditions = [part for part in (*question.answers, question.where) if part and not part.bare]
    numbers = filter(None, [question.score, None if is_label else question.outcome])
    names = [name for formula in question.formulas for name in formula.numeric_columns]
    names += [name for part in (*conditions, *numbers) for name in part.columns]
    names += filter(None, [question.design.weights])
    for column in {subtable.columns[name].name: subtable.columns[name] for name in names}.values():
        if column.is_numeric and not (column.labels or column.is_categorical):
            warnings = list(outlier_warnings(column))
            if warnings and not column.mostly(YYYYMMDD):
                yield from warnings
