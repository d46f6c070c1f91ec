"""Warnings about the people and the fits."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from biaslab._core.errors import joined, listing
from biaslab.auditing.chances.verification import extrapolations, perhaps_filled_in
from biaslab.auditing.data.people import People
from biaslab.auditing.data.separation import separable
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.regression.fitting import Fitted
from biaslab.auditing.regression.noise import OPEN_PRIOR, SCEPTICAL_PRIOR, Noise
from biaslab.auditing.summary import group_name
from biaslab.estimands.comparisons import AUC, GAMMA, RATE, SCEPTICAL_GAMMA
from biaslab.estimands.summaries import Record, convergence_warnings
from biaslab.inference.diagnostics import shape

TINY_GROUP, FEW_VERIFIED, MOST_LISTED = 30, 20, 8
FEWEST_TO_POOL, FEW_CLUSTERS, MOST_REVERSALS = 3, 5, 3
SURVEY_WEIGHT = 1000  # people a row, on average, beyond which counts look like something else
POOLING_ADVICE = " Pooling (--pool) would let them borrow strength from the other groups."


def _fewer_than(limit: int, levels: list[str], people: np.ndarray) -> list[str]:
    return [f"{level} ({n:.0f})" for level, n in zip(levels, people, strict=True) if n < limit]


def for_every_reader(people: People, where: str | None, resting: np.ndarray) -> Iterator[str]:
    levels, sizes = np.array(people.levels, object), people.count()
    yield from people.warnings
    if people.loss.total:
        yield about_the_loss(people, where)
    if not people.levels_by_group:
        advice = POOLING_ADVICE if len(sizes) >= FEWEST_TO_POOL else ""
        yield from (text + advice for text in small_groups(people))
    yield from _about_the_design(people)
    if sizes.sum() > SURVEY_WEIGHT * len(people.counts) > 100 * SURVEY_WEIGHT:
        yield (
            f"The counts make {sizes.sum():,.0f} people. If they are survey weights, not "
            "frequencies, every interval is far too narrow: name them in --weights."
        )
    if people.prediction and not (flagged := people.count(people.prediction.values)).all():
        unflagged = listing(levels[flagged == 0])
        yield f"No prediction is positive in {unflagged}, so it has no precision."
    yield from perhaps_filled_in(people)
    if beyond := list(extrapolations(people)):
        yield from beyond
    elif resting.any():
        yield (
            f"The correction for {listing(levels[resting], MOST_LISTED)} rests on its prior, not "
            "on data: the verified rows there hold too few true cases, recorded cases or others. "
            "Verify more rows, of both recorded labels, or give a known error rate."
        )
    elif people.verified and (
        few := _fewer_than(FEW_VERIFIED, people.levels, people.count(people.checked))
    ):
        yield f"The correction is rough where few labels are verified: {joined(few, MOST_LISTED)}."


def small_groups(people: People) -> Iterator[str]:
    if tiny := _fewer_than(TINY_GROUP, people.levels, people.count()):
        yield f"These groups are small, so their estimates are rough: {joined(tiny, MOST_LISTED)}."


def _about_the_design(people: People) -> Iterator[str]:
    survey = people.survey
    clusters = survey.clusters_in(people.group, len(people.levels))
    clusters = np.where(
        (clusters < people.count()) & (not people.levels_by_group), clusters, np.inf
    )
    if few := _fewer_than(FEW_CLUSTERS, people.levels, clusters):
        yield (
            "These groups lie in very few clusters, so their intervals are wide and rough: "
            f"{joined(few, MOST_LISTED)}."
        )


def _part(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def about_the_loss(people: People, where: str | None) -> str:
    loss, kept = people.loss, dict(zip(people.levels, people.count(), strict=True))
    groups = [
        f"{level} {lost:,} ({_part(lost / (lost + kept[level]))})"
        if level in kept
        else f"{level} {lost:,} (all)"
        for level, lost in loss.by_group.items()
    ]
    tokens = [
        f"{token!r} in {column} ({count:,})"
        for column, counts in loss.by_token.items()
        for token, count in counts.items()
    ]
    sentences = [f"Dropped {loss.total:,} for missing values: {joined(groups, MOST_LISTED)}."]
    if loss.undecided:
        sentences.append(f"For {loss.undecided:,} of them, {where!r} cannot be decided.")
    if tokens:
        sentences.append(f"Found: {', '.join(tokens)}.")
    return " ".join(sentences)


def about_reversals(reversals: Sequence[Record], people: People) -> Iterator[str]:
    def size(gap: float) -> str:
        return f"{gap:+,.4g}" if people.amount else f"{100 * gap:+.1f} points"

    for reversal in reversals[:MOST_REVERSALS]:
        column, higher, lower = reversal["column"], reversal["higher"], reversal["lower"]
        advice = f" Add --by {shlex.quote(column)} for the gap within each level."
        if people.by and people.by.title == column:
            advice = ""
        yield (
            f"The recorded gap for {reversal['group']} reverses between levels of {column}: about "
            f"{size(higher['gap'])} in {higher['level']}, and {size(lower['gap'])} in "
            f"{lower['level']}. The overall figure averages the two away.{advice}"
        )


def unconverged(fits: Iterable[Fitted]) -> Iterator[str]:
    for fit in fits:
        if not fit.sample.converged:
            yield from convergence_warnings(fit.sample, fit.posterior.model.free_names)


def for_the_analyst(
    people: People,
    estimates: Estimates,
    check: pd.DataFrame,
    influence: Record | None,
) -> Iterator[str]:
    yield from people.design.warnings
    yield from people.sparseness.warnings()
    if separated := people.sparseness.separated:
        yield (
            f"Everyone has the same outcome in {listing(separated)} (a separated level), so those "
            "people say nothing about the groups, and only the prior bounds its coefficient."
        )
    if people.amount:
        return
    if (
        people.score
        and np.nansum((area := estimates.proportions[AUC]).size * (area.rate - 0.5)) < 0
    ):
        yield (
            f"A higher {people.score.title} goes with fewer cases, but is taken to mean that a "
            "case is more likely. If it is meant the other way, put a minus sign before it."
        )
    if not people.levels_by_group:  # or the other groups limit gamma
        yield from _limited_by_the_prior(people, estimates)
    if influence:
        yield _prior_decides(influence)
    missed = [group_name(g, people.grouping) for g in check["group"][check["misfit"]].unique()]
    if missed and people.design.names.size:
        wrong_labels = " Wrong labels can also cause this." * ("corrected" not in estimates.fits)
        yield (
            f"The model misses the recorded rates of {listing(missed)} at some levels of risk "
            f"(predictive check). Try transformed covariates or interactions.{wrong_labels}"
        )


def _limited_by_the_prior(people: People, estimates: Estimates) -> Iterator[str]:
    recorded = estimates.proportions[RATE].counted
    if uniform := np.array(people.levels)[np.isin(recorded.rate, (0, 1))].tolist():
        yield (
            f"Everyone has the same outcome in the group {listing(uniform)}, so the prior, not "
            "the data, limits the size of gamma."
        )
    elif people.design.names.size and separable(
        people.design.X, people.outcome.values, people.group
    ):
        yield (
            "The group and the covariates together decide every outcome, as a fixed rule would, so "
            "the prior, not the data, limits the size of gamma. Read the average effect instead."
        )


def prior_influence(noise: Noise, estimates: Estimates) -> Record | None:
    """How far the prior decides the error rates that rest on the recorded labels alone."""
    if not noise.guessed:
        return None
    corrected = estimates.fits["corrected"]
    posterior, sample = corrected.posterior, corrected.sample
    variances = shape.prior_variance(posterior.model, posterior.fixed)
    narrowing = shape.contraction(sample.draws.reshape(-1, len(variances)), variances)
    by_site = dict(zip(posterior.model.free_names, narrowing, strict=True))
    shifts = (estimates.draws[GAMMA] - estimates.draws[SCEPTICAL_GAMMA]).mean((0, 1))
    return {
        "priors": {GAMMA.name: OPEN_PRIOR, SCEPTICAL_GAMMA.name: SCEPTICAL_PRIOR},
        "least_contraction": min(by_site[rate.site] for rate in noise.guessed),
        "largest_shift": abs(shifts).max(),
    }


def _prior_decides(influence: Record) -> str:
    who = "The prior" if influence["least_contraction"] < shape.UNINFORMED else "The model's shape"
    return (
        f"{who} largely decides the error rates that rest on recorded labels alone, and misfit "
        f"looks like noise there. Their least contraction is {influence['least_contraction']:.2f}, "
        f"and changing their prior from {' to '.join(influence['priors'].values())} moves gamma by "
        f"{influence['largest_shift']:.3f}. Verified labels would settle it."
    )
