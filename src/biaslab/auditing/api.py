"""The `audit` function."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from biaslab._core.checks import open_probability, require_known
from biaslab._core.provenance import seed_or_new
from biaslab.estimands.summaries import PROB
from biaslab.inference.engine import checked_effort
from biaslab.models.regression import LINK_SCALE

from .data.covariates import require_overlap, require_uncertain_outcome
from .data.people import gather
from .noise import Noise, assumed_noise
from .regression import Regression
from .request import Request
from .result import Audit


def audit(
    table: Any,
    *,
    outcome: str,
    group: str | Sequence[str],
    positive: Any = None,
    negative: Any = None,
    reference: Any = None,
    covariates: str | None = None,
    where: str | None = None,
    counts: str | None = None,
    trials: str | None = None,
    link: str = "probit",
    prediction: str | None = None,
    prediction_positive: Any = None,
    prediction_negative: Any = None,
    verified: str | None = None,
    verified_positive: Any = None,
    constant_rates: bool = False,
    false_positive: Any = None,
    false_negative: Any = None,
    noise: str | None = None,
    missing: str | Sequence[str] | None = None,
    sheet: str | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = 1000,
    seed: int | None = None,
) -> Audit:
    """Estimate the gap between groups, where it comes from, and what label errors do to it.

    Args:
        table: A pandas or Polars frame, or the path of a file in any format of docs/files.md.
        outcome: The column of recorded outcomes, or a condition such as "score >= 5".
        group: A column, several to intersect, or a condition such as "age <= 25".
        positive: The level or levels that count as 1. Needed unless the outcome is 0/1 or boolean.
        negative: The levels that count as 0. Needed if several are left besides the positive.
        reference: The group that the others are compared with; by default the largest known one.
        covariates: A formulaic formula of what to control for, such as "age + C(region)".
        where: A pandas query that chooses the rows.
        counts: A column that says how many people each row stands for.
        trials: A column of people, out of whom the outcome's column counts successes.
        link: "probit" or "logit".
        prediction, prediction_positive, prediction_negative: A classifier's column or condition,
            and its levels, as for the outcome.
        verified, verified_positive: A partly filled column of true labels, and its positive
            level if it is coded unlike the outcome.
        constant_rates: With `verified`, keep error rates from varying with the covariates.
        false_positive, false_negative: A known error rate or a prior for it, either for all
            groups or as a mapping by group.
        noise: "symmetric" or "separate" estimates error rates from the recorded labels alone.
        missing: The tokens that mean a missing value, replacing the usual list. One written
            as "q=9" is added for that column alone.
        sheet: The sheet of a workbook, where several have the columns.
        prob: The probability that intervals hold.
        sampler, draws, seed: As in `fit`.
    """
    require_known([link], LINK_SCALE, "link")
    seed, prob = seed_or_new(seed), open_probability("prob", prob)
    arguments = dict(locals())
    request = Request(**{name: arguments[name] for name in Request._fields})
    effort = checked_effort(draws, sampler)

    people = gather(table, request)
    require_overlap(people.design, people.group, people.levels, people.weights)
    require_uncertain_outcome(people.design, people.outcome.values)
    assumed = assumed_noise(request, people)

    def fitted(under: Noise) -> Regression:
        return Regression.fitted(people, link, under, effort, seed)

    naive = fitted(Noise())
    return Audit(
        request,
        people,
        naive,
        corrected=fitted(assumed) if assumed.kind != "none" else None,
        sceptical=fitted(assumed.sceptical()) if assumed.guessed else None,
        file_name=Path(table).name if isinstance(table, str | os.PathLike) else None,
    )
