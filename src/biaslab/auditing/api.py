"""The `audit` function."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from biaslab._core.blas import one_blas_thread
from biaslab._core.provenance import seed_or_new
from biaslab._core.resources import activity
from biaslab.estimands.summaries import PROB

from .analysis import analyse, method_for
from .data.gathering import gather
from .request import ErrorRates, Levels, Request
from .result import Audit
from .summarising import summarise


def audit(
    table: object,
    *,
    outcome: str,
    group: str | Sequence[str],
    positive: Levels | None = None,
    negative: Levels | None = None,
    reference: Levels | None = None,
    covariates: str | None = None,
    adjust: str = "flexible",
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
    prediction_positive: Levels | None = None,
    prediction_negative: Levels | None = None,
    score: str | None = None,
    verified: str | None = None,
    verified_positive: Levels | None = None,
    verified_by: str | Sequence[str] | None = None,
    constant_rates: bool = False,
    false_positive: "ErrorRates | None" = None,
    false_negative: "ErrorRates | None" = None,
    noise: str | None = None,
    missing: str | Sequence[str] | None = None,
    sheet: str | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = 1000,
    seed: int | None = None,
    progress: bool = True,
) -> Audit:
    """Estimate how an outcome differs between groups, and how much the covariates explain.

    With a `prediction`, it also compares a classifier's error rates. With verified labels or known
    error rates, it corrects the estimates for wrongly recorded labels.

    Args:
        table: A pandas, Polars or Arrow table, or the path of a file such as a CSV file, a Parquet
            file or a workbook.
        outcome: The column of recorded outcomes, or a condition such as "score >= 5". A numeric
            outcome may be an expression, such as "np.log(wage)".
        group: The column of the protected attribute, or a condition such as "age <= 25". If you
            give several columns, each combination of their values is a group.
        positive: The outcome's value or values that count as 1. You need it unless the outcome is
            0/1 or boolean.
        negative: The values that count as 0. You need it if the outcome has more than one value
            besides the positive ones.
        reference: The group that the others are compared with. The default is the largest group
            that is not a non-answer such as "Unknown".
        covariates: A formula of what to control for, such as "age + C(region)".
        adjust: "flexible" also allows for curves in the covariates, for their products, and for
            covariates that are missing more often in some groups or outcomes. "formula" fits the
            formula as written to the complete rows, which reproduces a published regression.
        where: A condition that chooses the rows to analyse, written as a pandas query.
        counts: A column that says how many identical people each row stands for.
        trials: If the outcome counts successes, the column that says out of how many people.
        weights: The column of a survey's sampling weights. With any sampling design, give the
            whole table and choose a subpopulation with `where`.
        strata: The column of a survey's strata.
        clusters: A column that names what related rows share, such as a person, a judge or a
            household.
        family: "binary" for a yes-or-no outcome, or "normal" for a number such as pay.
        link: "probit", or "logit", which also gives odds ratios.
        limit: For a numeric outcome, the smallest unexplained gap that would matter, as a share.
            It is 0.05 by default.
        pool: Whether to pull small groups' estimates towards those of similar groups, by partial
            pooling.
        by: A column or condition. The gap is then also given within each of its levels.
        compare: Other formulas of covariates, whose results are shown beside the main ones. The
            formula "1" controls for nothing.
        favourable: "positive" or "negative", whichever decision a person would want. Without it,
            the four-fifths table is given for both.
        prediction: A classifier's decisions, as a column or a condition.
        prediction_positive, prediction_negative: The prediction's values that count as 1 and as
            0, as for the outcome.
        score: A classifier's continuous score, which is higher where a case is more likely.
        verified: A column that holds the true label for some rows, and is empty for the rest.
        verified_positive: That column's positive value, if it is coded unlike the outcome.
        verified_by: Any columns that decided which rows were verified, such as a classifier's
            score. They help to estimate the error rates, but are not controlled for. If rows were
            chosen by their true label, name the `verified` column itself.
        constant_rates: With `verified`, whether to assume that a group's error rates are the same
            for all its people. That gives narrower intervals, which are wrong if it is untrue.
        false_positive, false_negative: A known error rate of the recorded labels, or a prior for
            it. Give one for all groups, or a dictionary by group.
        noise: "symmetric" or "separate", to estimate one or two error rates for each group from
            the recorded labels alone. Such estimates depend heavily on their prior.
        missing: The text that marks a missing value, in place of the usual list. An entry such as
            "q=9" adds a code for the column q alone.
        sheet: The sheet of a workbook, if several have the columns.
        prob: The probability that each interval holds.
        sampler, draws, seed: These are as in `fit`.
        progress: Whether to show in a terminal what is being done, once that takes two seconds.

    Returns:
        An `Audit`. Print it to see the finding, a row for each group, and what was assumed.
    """
    request = Request.among(locals() | {"seed": seed_or_new(seed)})
    method = method_for(request)
    with one_blas_thread(), activity("Reading the table", progress) as announce:
        people = gather(table, request)
        analysis = analyse(people, request, method, announce)
        announce("Summarising")
        file_name = Path(table).name if isinstance(table, str | os.PathLike) else None
        summary = summarise(file_name, people, analysis)

    main, sweep = analysis.main, analysis.review.sweep
    estimates = main.sections[0].estimates
    return Audit(
        {estimand.name: estimates.final_draws(estimand) for estimand in estimates.draws},
        main.adjusted.coefficients(main.slopes),
        summary,
        functools.partial(sweep, progress) if sweep else None,
    )
