"""The `audit` function."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from biaslab._core.blas import one_blas_thread
from biaslab._core.checks import open_probability, require_known
from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new
from biaslab._core.resources import activity
from biaslab.estimands.comparisons import GAMMA
from biaslab.estimands.summaries import PROB
from biaslab.inference.engine import checked_effort
from biaslab.models.regression.families import LINK_SCALE
from biaslab.models.regression.model import FAMILIES

from .data.gathering import gather
from .estimation.analysis import analyse
from .estimation.impact import DIRECTIONS
from .estimation.sensitivity import sweep
from .estimation.summarising import summarise
from .estimation.within import gaps_within
from .request import Request
from .result import Audit

LIMIT = 0.05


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
    weights: str | None = None,
    strata: str | None = None,
    clusters: str | None = None,
    family: str = "binary",
    link: str = "probit",
    limit: float | None = None,
    pool: bool = False,
    by: str | None = None,
    compare: str | Sequence[str] | None = None,
    favourable: str | None = None,
    prediction: str | None = None,
    prediction_positive: Any = None,
    prediction_negative: Any = None,
    score: str | None = None,
    verified: str | None = None,
    verified_positive: Any = None,
    verified_by: str | Sequence[str] | None = None,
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
    progress: bool = True,
) -> Audit:
    """Estimate the gap between groups, where it comes from, and what label errors do to it.

    Args:
        table: A pandas or Polars frame, or the path of a file in any format of docs/files.md.
        outcome: The column of recorded outcomes, or a condition such as "score >= 5". A numeric
            outcome may be an expression, such as "np.log(wage)".
        group: A column, several to intersect, or a condition such as "age <= 25".
        positive: The level or levels that count as 1. Needed unless the outcome is 0/1 or boolean.
        negative: The levels that count as 0. Needed if several are left besides the positive.
        reference: The group that the others are compared with; by default the largest known one.
        covariates: A formulaic formula of what to control for, such as "age + C(region)".
        where: A pandas query that chooses the rows.
        counts: A column that says how many people each row stands for.
        trials: A column of people, out of whom the outcome's column counts successes.
        weights, strata, clusters: The columns of a sampling design, alone or together. Clusters
            are whatever rows share: a person, judge, household or prompt. `where` chooses a
            subpopulation, so give the whole table.
        family: "binary" for a yes-or-no outcome, or "normal" for a number such as pay.
        limit: For a numeric outcome, the unexplained gap that would matter, as a share. It is 0.05
            by default.
        pool: Let small or intersecting groups borrow strength from each other.
        by: A column or condition, within each of whose levels the gap is also given.
        compare: Other sets of covariates to show side by side, on the same rows. "1" is none.
        link: "probit" or "logit", which also gives odds ratios.
        favourable: "positive" or "negative", whichever decision a person would want. Without it,
            the four-fifths table is given both ways.
        prediction, prediction_positive, prediction_negative: A classifier's column or condition,
            and its levels, as for the outcome.
        score: A classifier's continuous score, which is higher where a case is more likely.
        verified, verified_positive: A partly filled column of true labels, and its positive
            level if it is coded unlike the outcome.
        verified_by: Columns that decided which rows were verified, such as a classifier's score.
            They inform the error rates, and are not controlled for.
        constant_rates: With `verified`, keep error rates from varying with the covariates.
        false_positive, false_negative: A known error rate or a prior for it, either for all
            groups or as a mapping by group.
        noise: "symmetric" or "separate" estimates error rates from the recorded labels alone.
        missing: The tokens that mean a missing value, replacing the usual list. One written
            as "q=9" is added for that column alone.
        sheet: The sheet of a workbook, where several have the columns.
        prob: The probability that intervals hold.
        sampler, draws, seed: As in `fit`.
        progress: Whether a terminal shows what is being done, once that takes two seconds.
    """
    require_known([link], LINK_SCALE, "link")
    require_known([family], FAMILIES, "family")
    seed, prob = seed_or_new(seed), open_probability("prob", prob)
    has_limit = limit is not None
    if family == "normal":
        limit = _checked_limit(limit)
    arguments = dict(locals())
    request = Request(**{name: arguments[name] for name in Request._fields})
    require_known(filter(None, [favourable]), DIRECTIONS, "favourable decision")
    effort = checked_effort(draws, sampler)._replace(stops_early=sampler == "auto")

    with one_blas_thread(), activity("Reading the table", progress) as announce:
        people = gather(table, request)
        if has_limit and people.amount and not people.amount.has_ratios:
            raise InputError(
                f"limit is a percentage, and {outcome!r} has none: it is negative in places, or "
                "seems to be a logarithm already. Give the amount itself, or np.log of it."
            )
        analysis = analyse(people, request, effort, announce)
        alternatives = {
            text: analyse(replace(people, controls=controls), request, effort, announce)
            for text, controls in people.alternatives.items()
        }
        within = gaps_within(people, analysis.estimates, analysis.method) if people.by else None
        file_name = Path(table).name if isinstance(table, str | os.PathLike) else None
        summary = summarise(request, file_name, people, analysis, within, alternatives)

    estimates, sensitivity = analysis.estimates, None
    if not (summary.is_numeric or summary.is_pooled):
        as_recorded = analysis.verdicts.get(GAMMA.naive, analysis.verdicts[GAMMA])
        start = (people.levels, estimates.fits["naive"], estimates.adjusted, as_recorded)
        sensitivity = functools.partial(sweep, *start, prob, progress)
    beta = np.moveaxis(estimates.beta / people.design.spreads, -1, 0)
    return Audit(
        {estimand.name: estimates.final_draws(estimand) for estimand in estimates.draws},
        dict(zip(people.design.names.tolist(), beta, strict=True)),
        summary,
        sensitivity,
    )


def _checked_limit(limit: float | None) -> float:
    if isinstance(limit, int | float) and limit >= 1:
        raise InputError(f"Give limit as a share, such as {limit / 100:g} for {limit:g}%.")
    return LIMIT if limit is None else open_probability("limit", limit)
