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

from .covariates import require_overlap, require_uncertain_outcome
from .noise import Noise, assumed_noise
from .people import gather
from .regression import Regression
from .request import Request
from .result import Audit


def audit(
    table: Any,
    *,
    outcome: str,
    group: str | Sequence[str],
    positive: Any = None,
    reference: Any = None,
    covariates: str | None = None,
    where: str | None = None,
    counts: str | None = None,
    link: str = "probit",
    prediction: str | None = None,
    prediction_positive: Any = None,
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
        table: A pandas or Polars frame, or the path of a CSV, TSV, Parquet or xlsx file.
        outcome: The column of recorded outcomes.
        group: A column, several to intersect, or a condition such as "age <= 25".
        positive: The level or levels that count as 1. Needed unless the outcome is 0/1 or boolean.
        reference: The group that the others are compared with; by default the largest.
        covariates: A formulaic formula of what to control for, such as "age + C(region)".
        where: A pandas query that chooses the rows.
        counts: A column that says how many people each row stands for.
        link: "probit" or "logit".
        prediction, prediction_positive: A classifier's column, and its positive level or levels.
        verified, verified_positive: A partly filled column of true labels, and its positive
            level if it is coded unlike the outcome.
        constant_rates: With `verified`, keep error rates from varying with the covariates.
        false_positive, false_negative: A known error rate or a prior for it, either for all
            groups or as a mapping by group.
        noise: "symmetric" or "separate" estimates error rates from the recorded labels alone.
        missing: The tokens that mean a missing value, replacing the usual list.
        sheet: The sheet of a workbook, where several have the columns.
        prob: The probability that intervals hold.
        sampler, draws, seed: As in `fit`.
    """
    require_known([link], LINK_SCALE, "link")
    seed, prob = seed_or_new(seed), open_probability("prob", prob)
    request = Request(**{name: value for name, value in locals().items() if name != "table"})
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
