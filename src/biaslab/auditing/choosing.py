"""Choosing the rows whose true labels are most worth finding out."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.blas import one_blas_thread
from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError, printable
from biaslab._core.provenance import seed_or_new
from biaslab._core.resources import activity
from biaslab.estimands.summaries import PROB, Record, plain
from biaslab.io.tables.table import Loaded, Table

from .adjustment.adjusted import Adjusted
from .analysis import method_for, whole_table
from .chances import verification
from .chances.allocation import FALSE, MISSED, allocate, systematic_sample
from .data.gathering import answering
from .data.people import REFERENCE, People
from .data.question import Question
from .design.few_clusters import critical_value
from .findings import cautions
from .presentation.claims import MOST_NAMED
from .presentation.wording import counted, in_words
from .request import Levels, Request
from .summary import group_name


@dataclass(repr=False, eq=False)
class VerificationPlan:
    """The result of `plan_verification`: which rows to verify, and what that should achieve.

    Attributes:
        index: The chosen rows. For a pandas frame these are its own labels, and for any other table
            they are positions, counted from 0.
        row_numbers: The same rows as a spreadsheet or an editor numbers them.
        chances: The probability that each chosen row had of being chosen.
        expected_width: For each group, the width that gamma's interval is expected to have once
            these rows are verified.
        width_at_random: The width to expect if as many rows were verified at random. The further
            `expected_width` is below it, the more the choice gains.
        message: The plan in words.
        warnings: Sentences to read before you use the plan.
        seed: The seed, with which the same call chooses the same rows.
    """

    index: pd.Index
    row_numbers: np.ndarray
    chances: np.ndarray
    expected_width: dict[str, float]
    width_at_random: dict[str, float]
    message: str
    warnings: list[str]
    seed: int

    def to_dict(self) -> Record:
        """Return the plan as a dictionary of plain values, as `choose-rows --json` prints it."""
        fields = vars(self).copy()
        return plain({"rows": fields.pop("index").tolist(), **fields})

    def __repr__(self) -> str:
        return "\n".join(map(printable, [self.message, *(f"Warning: {w}" for w in self.warnings)]))


def choose_rows(table: object, *, progress: bool = True, **options: Any) -> pd.Index:
    """Choose the rows whose true labels are most worth finding out.

    This is a short form of `plan_verification`, which also returns what the choice should achieve.

    Args:
        table: A pandas or Polars data frame, or the path of a file.
        progress: Whether to print the plan and its warnings on standard error.
        **options: The arguments of `plan_verification`. It needs `outcome`, `group` and `budget`.

    Returns:
        The index of the chosen rows. For a pandas frame, `table.loc[rows]` selects them. For any
        other table it holds their positions, counted from 0.
    """
    plan = plan_verification(table, progress=progress, **options)
    if progress:
        print(plan, file=sys.stderr)
    return plan.index


def plan_verification(
    table: object,
    *,
    outcome: str,
    group: str | Sequence[str],
    budget: int,
    positive: Levels | None = None,
    negative: Levels | None = None,
    reference: Levels | None = None,
    covariates: str | None = None,
    where: str | None = None,
    verified: str | None = None,
    verified_positive: Levels | None = None,
    score: str | None = None,
    link: str = "probit",
    missing: str | Sequence[str] | None = None,
    sheet: str | None = None,
    prob: float = PROB,
    seed: int | None = None,
    progress: bool = True,
) -> VerificationPlan:
    """Plan which labels to verify, so that a limited budget narrows gamma's interval most.

    Gamma is the group's coefficient in an audit. Find out the true label of every chosen row, enter
    those labels in one column, and give that column to `audit` as `verified`. If the audit has the
    same outcome, group and covariates, it need not be told how the rows were chosen.

    Args:
        table: A pandas or Polars data frame, or the path of a file.
        outcome: The column of recorded labels, or a condition such as "score >= 5".
        group: The column of groups, several columns to intersect, or a condition.
        budget: How many more rows you can verify.
        positive: The level or levels of the outcome that count as 1, unless it is 0/1 or boolean.
        negative: The levels that count as 0, if several are left besides the positive ones.
        reference: The group with which the others are compared; by default the largest known one.
        covariates: A formula of what the audit will control for, such as "age + C(region)".
        where: A condition that selects the rows to consider.
        verified: A column of the true labels that you have so far, from a pilot. They show which
            errors occur, and their rows are not chosen again. Without a pilot, typical error rates
            are assumed, and the message says which.
        verified_positive: The level of `verified` that counts as 1, if it is coded unlike the
            outcome.
        score: A classifier's score, over whose range the chosen rows are spread evenly.
        link: The link of the audit's regression, "probit" or "logit".
        missing: The tokens that mean a missing value, as in `audit`.
        sheet: The sheet to read, if several sheets of a workbook have the columns.
        prob: The probability of the interval whose width is predicted.
        seed: The seed of all random numbers. If you give none, one is drawn and kept in the result.
        progress: Whether a terminal shows what is being done, if that takes a while.

    Returns:
        A `VerificationPlan`, whose `index` holds the chosen rows.
    """
    request = Request.among(locals() | {"seed": (seed := seed_or_new(seed))})
    budget = whole_number("budget", budget, 1, 10**9)

    with one_blas_thread(), activity("Choosing rows", progress):
        question = Question.parsed(table, request)
        reading = _OneReading(question.table, question.columns)
        question = replace(question, table=replace(question.table, load=reading.load))
        people = answering(question, request, may_lack_verified=True)
        if budget > (left := int((people.known.complete & ~people.checked).sum())):
            raise InputError(
                f"The budget is {budget:,}, but only {left:,} rows are left to verify."
            )
        if objection := verification.objection(people):
            raise InputError(f"The pilot cannot guide the choice, because {objection}.")
        adjusted = Adjusted.of(whole_table(people, request), people.controls, people.outcome.values)
        # The score must change no row's chance, so that the audit need not be told of it.
        allocation = allocate(replace(people, score=None), adjusted, method_for(request), budget)
        spread_over = people.score.values if people.score else allocation.chances
        chosen = _draw_rows(people, allocation.chances, spread_over, budget, seed)

    width_in_sds = 2 * critical_value(1 - prob)
    expected, at_random = (
        dict(zip(people.levels[1:], (width_in_sds * sd).tolist(), strict=True))
        for sd in (allocation.sd, allocation.sd_at_random)
    )
    warnings = [*people.warnings, *cautions.small_groups(people)]
    if people.loss.total:
        warnings.append(cautions.about_the_loss(people, where))
    row_numbers = people.row_numbers[chosen]
    return VerificationPlan(
        index=_index(table, np.searchsorted(reading.loaded.row_numbers, row_numbers)),
        row_numbers=row_numbers,
        chances=allocation.chances[chosen],
        expected_width=expected,
        width_at_random=at_random,
        message=_message(people, chosen, expected, at_random, allocation.has_pilot, prob),
        warnings=warnings,
        seed=seed,
    )


class _OneReading:
    """Reads some columns of a table together, and serves every later request for them."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table = table
        self.positions = sorted({position for name in names for position in table.positions(name)})

    @cached_property
    def loaded(self) -> Loaded:
        return self.table.load(self.positions)

    def load(self, positions: list[int]) -> Loaded:
        if not set(positions) <= set(self.positions):
            return self.table.load(positions)
        cells = dict(zip(self.positions, self.loaded.columns, strict=True))
        return self.loaded._replace(columns=[cells[position] for position in positions])


def _draw_rows(
    people: People, chances: np.ndarray, spread_over: np.ndarray, budget: int, seed: int
) -> np.ndarray:
    """Sample systematically, in the order of the group, the label and then `spread_over`."""
    generator = np.random.default_rng(seed)
    tie_breakers = generator.random(len(spread_over))
    order = np.lexsort((tie_breakers, spread_over, people.outcome.values, people.group))
    return systematic_sample(chances, order, budget, generator)


def _index(source: object, positions: np.ndarray) -> pd.Index:
    if not isinstance(source, pd.DataFrame):
        return pd.Index(positions)
    if not source.index.is_unique:
        raise InputError("The table's index has repeats, so it cannot name rows. Reset it first.")
    return source.index[positions]


def _message(
    people: People,
    chosen: np.ndarray,
    expected: dict[str, float],
    at_random: dict[str, float],
    has_pilot: np.ndarray,
    prob: float,
) -> str:
    names = {level: group_name(level, people.grouping) for level in people.levels}
    widths = [
        f"{expected[level]:.2g} for {names[level]} ({at_random[level]:.2g} with random rows)"
        for level in sorted(expected, key=expected.__getitem__, reverse=True)[:MOST_NAMED]
    ]
    if unnamed := len(expected) - len(widths):
        widths.append(f"less for {counted(unnamed, 'other group')}")
    unknown = [name for name, known in zip(names.values(), has_pilot, strict=True) if not known]
    where = "" if len(unknown) == len(has_pilot) else f" in {in_words(unknown[:MOST_NAMED])}"
    guess = (
        f" With no pilot{where}, this supposes that {MISSED:.0%} of the people who truly have the "
        f"rarer outcome are recorded with the other, and that {FALSE:.0%} of its records are "
        "false."
    )
    expectation = (
        f"Verify {counted(len(chosen), 'row')}, of which {people.outcome.values[chosen].sum():,} "
        f"are recorded as cases ({people.outcome}). Expect the {100 * prob:g}% interval of gamma "
        f"against {names[people.levels[REFERENCE]]} to have a width of about "
        f"{in_words(widths)}."
    )
    return expectation + guess if unknown else expectation
