"""Choosing the rows whose true labels are most worth finding out."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import open_probability, require_known, whole_number
from biaslab._core.errors import InputError, printable
from biaslab._core.provenance import seed_or_new
from biaslab._core.resources import activity
from biaslab.estimands.summaries import PROB, plain
from biaslab.io.tables.table import Table
from biaslab.models.regression.families import LINK_SCALE

from .data.amounts import computed
from .data.gathering import answering
from .data.missing import missing_tokens
from .data.people import People
from .data.question import Question
from .data.sheet import Sheet
from .estimation import cautions, verification
from .estimation.allocation import FALSE, MISSED, allocate, systematic_sample
from .estimation.sampling.few_clusters import critical_value
from .presentation.claims import MOST_NAMED
from .presentation.wording import counted, in_words
from .request import Request
from .summary import Record


@dataclass(repr=False, eq=False)
class VerificationPlan:
    """Which rows to verify, and what that should achieve.

    Attributes:
        index: Their labels in a pandas frame, and otherwise their places among the rows, from 0.
        row_numbers: The same rows as a spreadsheet or editor numbers them.
        chances: The chance that each had of being chosen.
        expected_width: For each group, the expected width of gamma's interval.
        width_at_random: The same if as many rows were verified at random.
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
        """The object that `biaslab choose-rows --json` prints."""
        fields = vars(self).copy()
        return plain({"rows": fields.pop("index").tolist(), **fields})

    def __repr__(self) -> str:
        return "\n".join(map(printable, [self.message, *(f"Warning: {w}" for w in self.warnings)]))


def choose_rows(table: Any, *, progress: bool = True, **options: Any) -> pd.Index:
    """The index of the `budget` rows best verified next, as in `table.loc[rows]`.

    It takes the arguments of `plan_verification`, which also returns the width to expect. Unless
    `progress` is off, that is said on standard error.
    """
    plan = plan_verification(table, progress=progress, **options)
    if progress:
        print(plan, file=sys.stderr)
    return plan.index


def plan_verification(
    table: Any,
    *,
    outcome: str,
    group: str | Sequence[str],
    budget: int,
    positive: Any = None,
    negative: Any = None,
    reference: Any = None,
    covariates: str | None = None,
    where: str | None = None,
    verified: str | None = None,
    verified_positive: Any = None,
    score: str | None = None,
    link: str = "probit",
    missing: str | Sequence[str] | None = None,
    sheet: str | None = None,
    prob: float = PROB,
    seed: int | None = None,
    progress: bool = True,
) -> VerificationPlan:
    """Spend a budget of true labels where they narrow gamma most.

    Enter the true labels of all the chosen rows in one column, and give it to `audit` as
    `verified`, with the same outcome, group and covariates. It needs to be told nothing else.

    Args:
        budget: How many more rows can be verified.
        verified: The true labels so far, if there is a pilot. Those rows are not chosen again.
        score: A classifier's score, over whose range the chosen rows are spread evenly.

    The other arguments are as in `audit`.
    """
    require_known([link], LINK_SCALE, "link")
    seed, prob = seed_or_new(seed), open_probability("prob", prob)
    arguments = dict(locals())
    request = Request(**{name: arguments[name] for name in arguments.keys() & Request._fields})
    budget = whole_number("budget", budget, 1, 10**9)

    with activity("Choosing rows", progress):
        question = Question.parsed(table, request)
        # The score is read apart, since a row without one must keep its chance.
        people = answering(replace(question, score=None), request, may_lack_verified=True)
        if budget > (left := int((~people.checked).sum())):
            raise InputError(
                f"The budget is {budget:,}, but only {left:,} rows are left to verify."
            )
        if objection := verification.objection(people):
            raise InputError(f"The pilot cannot guide the choice, because {objection}.")
        allocation, generator = allocate(people, link, budget), np.random.default_rng(seed)
        along = _scores(question, request, people) if score else allocation.chances
        keys = (generator.random(len(along)), along, people.outcome.values, people.group)
        chosen = systematic_sample(allocation.chances, np.lexsort(keys), budget, generator)

    reach = 2 * critical_value(1 - prob)
    expected, at_random = (
        dict(zip(people.levels[1:], (reach * sd).tolist(), strict=True))
        for sd in (allocation.sd, allocation.sd_at_random)
    )
    warnings = [
        *people.warnings,
        *cautions.small_groups(people),
        *[cautions.about_the_loss(people, where)] * bool(people.loss.total),
    ]
    return VerificationPlan(
        _index(table, question.table, people.row_numbers[chosen], question.outcome.columns[0]),
        people.row_numbers[chosen],
        allocation.chances[chosen],
        expected,
        at_random,
        _message(people, chosen, expected, at_random, allocation.has_pilot, prob),
        warnings,
        seed,
    )


def _scores(question: Question, request: Request, people: People) -> np.ndarray:
    """NaN for a row that has none."""
    assert question.score
    columns = question.table.read(
        question.score.columns, missing_tokens(request.missing, question.table)
    )
    whole = Sheet.of(columns)
    sheet = whole.take(np.isin(whole.row_numbers, people.row_numbers))
    known = ~np.any([column.missing for column in sheet.columns.values()], axis=0)
    found = np.full(len(known), np.nan)
    if known.any():
        found[known] = computed(question.score, sheet.take(known), "score")
    return found


def _index(source: Any, table: Table, row_numbers: np.ndarray, column: str) -> pd.Index:
    places = np.searchsorted(table.read([column])[column].row_numbers, row_numbers)
    if not isinstance(source, pd.DataFrame):
        return pd.Index(places)
    if not source.index.is_unique:
        raise InputError("The table's index has repeats, so it cannot name rows. Reset it first.")
    return source.index[places]


def _message(
    people: People,
    chosen: np.ndarray,
    expected: dict[str, float],
    at_random: dict[str, float],
    has_pilot: np.ndarray,
    prob: float,
) -> str:
    sizes = dict(zip(people.levels, people.count(), strict=True))
    widths = [
        f"{expected[level]:.2g} for {level} ({at_random[level]:.2g} with random rows)"
        for level in sorted(expected, key=sizes.__getitem__, reverse=True)[:MOST_NAMED]
    ]
    unknown = [level for level, known in zip(people.levels, has_pilot, strict=True) if not known]
    where = "" if len(unknown) == len(has_pilot) else f" in {in_words(unknown[:MOST_NAMED])}"
    guess = (
        f" For want of a pilot{where}, that supposes that {MISSED:.0%} of the rarer outcome go "
        f"unrecorded and {FALSE:.0%} of its records are wrong."
    )
    return (
        f"Verify {counted(len(chosen), 'row')}, of which {people.outcome.values[chosen].sum():,} "
        f"are recorded as cases ({people.outcome}). Expect the {100 * prob:g}% interval of gamma "
        f"against {people.levels[0]} to have a width of about {in_words(widths)}."
        + guess
        * bool(unknown)
    )
