"""Warnings about the people and the fits."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from biaslab._core.errors import joined, listing
from biaslab.auditing.chances.verification import extrapolations, perhaps_filled_in
from biaslab.auditing.data.people import People
from biaslab.auditing.summary import group_name
from biaslab.estimands.summaries import Record

TINY_GROUP, FEW_VERIFIED, MOST_LISTED = 30, 20, 8
FEWEST_TO_POOL, FEW_CLUSTERS, MOST_NAMED = 3, 5, 3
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
    if people.prediction:
        predicted, flagged = map(people.count, (people.known.prediction, people.prediction.values))
        if len(unflagged := levels[(predicted > 0) & (flagged == 0)]):
            yield f"No prediction is positive in {listing(unflagged)}, so it has no precision."
        if len(unpredicted := levels[predicted == 0]):
            yield f"Nobody in {listing(unpredicted)} has a prediction, so it has no error rates."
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
    loss, kept = (
        people.loss,
        dict(zip(people.levels, people.count(people.known.complete), strict=True)),
    )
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
    if partly := people.count(~people.known.complete).sum():
        sentences.append(f"The {partly:,.0f} who lack only a covariate still count in raw figures.")
    return " ".join(sentences)


def about_reversals(reversals: Sequence[Record], people: People) -> Iterator[str]:
    def size(gap: float) -> str:
        return f"{gap:+,.4g}" if people.amount else f"{100 * gap:+.1f} points"

    for reversal in reversals[:MOST_NAMED]:
        column, higher, lower = reversal["column"], reversal["higher"], reversal["lower"]
        advice = f" Add --by {shlex.quote(column)} for the gap within each level."
        if people.by and people.by.title == column:
            advice = ""
        yield (
            f"The gap for {reversal['group']} reverses between levels of {column}: about "
            f"{size(higher['gap'])} in {higher['level']}, and {size(lower['gap'])} in "
            f"{lower['level']}. The overall figure averages the two away.{advice}"
        )


def about_overlap(overlaps: Sequence[Record], people: People) -> Iterator[str]:
    for each in overlaps[:MOST_NAMED]:
        group, reference = (
            group_name(g, people.grouping) for g in (each["group"], people.levels[0])
        )
        cause = listing(each["covariates"])
        cause = f"the covariates taken together, chiefly {cause}" if each["together"] else cause
        yield (
            f"{group} and {reference} barely overlap in {cause}: they have {each['overlap']:.0%} "
            "of their distributions in common. The adjusted gap rests on the few people who are "
            "alike, and may not hold for the others."
        )


def about_the_model(people: People, check: Sequence[Record], advice: str) -> Iterator[str]:
    yield from people.design.warnings
    yield from people.controls.sparseness.warnings()
    missed = {group_name(band["group"], people.grouping): 0 for band in check if band["misfit"]}
    if missed and people.design.names.size:
        yield (
            f"The model misses the recorded outcomes of {listing(missed)} in some bands of its "
            f"predictions (predictive check). {advice}"
        )
