"""From a table and a question to the people who are analysed, and those who were lost."""

from collections.abc import Iterator, Mapping
from typing import Any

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


def gather(source: Any, request: Request) -> People:
    return answering(Question.parsed(source, request), request)


def answering(question: Question, request: Request, may_lack_verified: bool = False) -> People:
    subtable, frame, warnings = chosen_rows(question, request)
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
    outcome, counts, origin = _outcome(question, analysed, readers.get("outcome"), rows)
    group = group[origin]
    survey = frame.survey(analysed.columns, analysed.counts).take(origin, counts)
    require_replication(survey, frame.names, group)

    prediction = score = verified = decisions = None
    if question.prediction:
        prediction = readers["prediction"].label(rows)
        prediction = prediction._replace(values=prediction.values[origin])
    if question.score:
        score = Score(question.score.title, computed(question.score, analysed, "score")[origin])
    checked, selection = np.zeros(len(counts), bool), Selection()
    if question.verified:
        column = subtable.columns[question.verified]
        reader = ColumnLabel(column, subtable.counts, request.verified_positive, None, "verified-")
        if (checked := ~reader.missing[rows]).any() or not may_lack_verified:
            verified = verified_label(reader, outcome, rows)

    def controls_for(formula: Covariates) -> Controls:
        matrix = formula.matrix(analysed.columns, analysed.counts, analysed.frequencies)
        of_people = matrix._replace(X=matrix.X[origin], row_numbers=matrix.row_numbers[origin])
        design = build_design(of_people, counts)
        sparseness = _require_estimable(design, levels, group, outcome, counts)
        sections = {name: values[origin] for name, values in matrix.sections.items()}
        return Controls(design, sparseness, sections, formula.columns_by_term, matrix.warnings)

    controls = controls_for(question.covariates)
    if verified:
        verifying = Verifying(checked, 2 * group + outcome.values, controls.design.regressors)
        selection, doubts = selection_of(question, request, analysed, verifying, prediction)
        selection |= {score.title: score.values} if score else {}
        warnings += doubts
    warnings += [*controls.warnings, *_far_out(question, analysed, request.is_numeric)]
    warnings += frame.lonely_strata(survey, analysed.columns)
    if request.is_numeric:
        column = analysed.columns[question.outcome.columns[0]]
        if not (column.is_numeric and any(outlier_warnings(column))):
            warnings += dominating_values(outcome.values, column, counts)
    else:
        tallies = _decisions(subtable, complete, readers, prediction or outcome)
        decisions = decisions_of(parts, membership, subtable, frame, *tallies)
    return People(
        levels=levels,
        grouping=list(parts),
        group=group,
        survey=survey.scaled(),
        controls=controls,
        alternatives={text: controls_for(other) for text, other in question.alternatives.items()},
        outcome=outcome,
        amount=Amount.of(question.outcome, outcome.values) if request.is_numeric else None,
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
) -> tuple[LabelColumn, np.ndarray, np.ndarray | slice]:
    """With the people and the place in the subtable of each row that has one outcome."""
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
        value = f" = {outcome.values[0]:g}" * (not reader)
        raise InputError(
            f"{share} analysed row has {outcome}{value}, so there is no gap to estimate."
        )
    return outcome, counts, origin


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
    """The rows that lack nothing, unless it is their group, and all who are left out."""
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
        f"{name!r} ({sum(found.values()):,})" for name, found in loss.by_token.items()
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
