"""Which rows have which values. Each figure uses every row that has its own columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError

from .expressions import Expression
from .groups import part_levels
from .labels import LabelReader
from .missing import Gap, Loss, count_loss
from .people import Known
from .question import Question
from .subtable import Subtable

FEWEST_TO_MISS = 20  # people, below which a group with no complete row is dropped with a warning


class Presence(NamedTuple):
    """Masks over a subtable's rows.

    Attributes:
        usable: Those that `where` keeps, and that have their count and their place in the design.
        rows: Those of them that count in some group's figures.
        known: Which have each further value.
        sections: Each one's level of `by`.
        loss: Who is left out of the regression.
        warnings: Sentences about those who lack a prediction, a score or a level of `by`.
    """

    usable: np.ndarray
    rows: np.ndarray
    known: Known
    sections: pd.Categorical | None
    loss: Loss
    warnings: list[str]


def presence(
    question: Question,
    subtable: Subtable,
    membership: pd.Categorical,
    readers: Mapping[str, LabelReader],
) -> Presence:
    columns = subtable.columns

    def gaps_in(names: Iterable[str]) -> list[Gap]:
        return [Gap(columns[name], columns[name].missing) for name in names]

    def gaps_of(part: Expression | None, role: str = "") -> list[Gap]:
        if reader := readers.get(role):
            return [Gap(column, reader.missing) for column in reader.columns]
        return gaps_in(part.required_columns if part else ())

    def having(gaps: Iterable[Gap]) -> np.ndarray:
        return ~np.any([np.zeros(len(subtable.counts), bool), *(gap.rows for gap in gaps)], axis=0)

    in_frame = gaps_in([*question.design.given, *filter(None, [question.size])])
    if question.where:
        in_frame += [Gap(columns[name], subtable.undecided) for name in question.where.columns]
    in_group = [Gap(columns[n], membership.isna()) for part in question.group for n in part.columns]
    in_outcome = gaps_of(question.outcome, "outcome")
    in_covariates = gaps_in(name for each in question.formulas for name in each.required_columns)
    gaps = [*in_covariates, *in_frame, *in_outcome, *in_group]
    known = Known(
        outcome=having(in_outcome),
        prediction=having(gaps_of(question.prediction, "prediction")) & bool(question.prediction),
        score=having(gaps_of(question.score)),
        complete=having(gaps),
    )
    people = subtable.counts * ~columns[question.size].missing if question.size else subtable.counts
    loss = count_loss(membership, people, ~known.complete, subtable.undecided, gaps)
    if not known.complete.any():
        raise _nobody_left(gaps, loss)

    usable, codes = having(in_frame), membership.codes.astype(int) + 1
    is_compared = np.bincount(codes, known.complete)[codes] > 0
    rows = usable & is_compared & (known.outcome | known.prediction)
    lost = ~is_compared & having([*in_frame, *in_outcome, *in_group])
    _require_every_group(membership, people * lost, in_covariates)
    sections = part_levels(question.by, subtable) if question.by else None
    lacking = [(question.prediction, ~known.prediction), (question.score, ~known.score)]
    lacking += [] if sections is None else [(question.by, sections.isna())]
    warnings = list(_about_the_lacking(lacking, people * rows))
    return Presence(usable, rows, known, sections, loss, warnings)


def _require_every_group(membership: pd.Categorical, lost: np.ndarray, gaps: list[Gap]) -> None:
    """A finding that left out a whole group would mislead. `lost` counts such groups' people."""
    sizes = np.bincount(membership.codes.clip(0), lost)
    if sizes.max() >= FEWEST_TO_MISS:
        rows = membership.codes == (code := sizes.argmax())
        shares = {gap.column.name: gap.rows[rows].mean() for gap in gaps}
        raise InputError(
            f"None of the {sizes.max():,.0f} people in the group {membership.categories[code]!r} "
            f"has every covariate: {max(shares, key=shares.__getitem__)!r} is missing most often. "
            "Leave that covariate out, or leave the group out with where."
        )


def _about_the_lacking(
    lacking: Iterable[tuple[Expression | None, np.ndarray]], people: np.ndarray
) -> Iterator[str]:
    for part, rows in lacking:
        if part and (count := people[rows].sum()):
            if count == people.sum():
                raise InputError(f"{part.title!r} is missing in every analysed row.")
            yield (
                f"{part.title!r} is missing for {count:,.0f} of {people.sum():,.0f} people, who "
                "are left out only of the figures that need it."
            )


def _nobody_left(gaps: Iterable[Gap], loss: Loss) -> InputError:
    if empty := [gap.column.name for gap in gaps if (gap.column.missing & gap.rows).all()]:
        return InputError(f"No rows are left to analyse: column {empty[0]!r} is wholly empty.")
    cells = ", ".join(
        f"{name!r} ({sum(by_token.values()):,})" for name, by_token in loss.by_token.items()
    )
    return InputError(f"No rows are left to analyse: all have missing values, in {cells}.")
