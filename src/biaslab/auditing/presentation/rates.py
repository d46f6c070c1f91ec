"""The finding about the rate of a yes-or-no outcome, or about a classifier's error rates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from biaslab.auditing.summary import Estimate, Summary
from biaslab.estimands.comparisons import (
    EFFECT,
    ERROR_RATES,
    FPR,
    GAMMA,
    GAP,
    RATE,
    TPR,
    TRUE_RATE,
    Estimand,
    Unit,
)

from . import sections
from .claims import (
    LIKELY,
    MOST_NAMED,
    Headline,
    adjustments,
    differing_groups,
    no_difference,
    the_rest,
)
from .wording import Names, in_words, percent, points, unsigned

# A gap counts as small only if it is under both of these.
SMALL_GAP, SMALL_SHARE_OF_RARER_RATE = 0.025, 0.25


class Gap(NamedTuple):
    """A group's gap in some rate, and what that rate is in the reference."""

    estimate: Estimate
    reference_rate: float


def about_the_outcome(names: Names) -> Headline:
    summary, groups = names.summary, names.summary.groups
    size, adjusted = EFFECT if summary.is_adjusted else GAP, adjustments(summary)
    if not (differing := differing_groups(summary, GAMMA, size)):
        rates = {size: TRUE_RATE if summary.correction else RATE}
        return _undecided(names, f"{adjusted}, ", f"the rate of {names.judged_outcome}", rates)

    def claim(level: str) -> str:
        gap, direction = groups[level][size.name], groups[level]["conclusions"][GAMMA.name]
        rate, reference_rate = (groups[g][RATE.name]["mean"] for g in (level, summary.reference))
        recorded = f"{percent(rate)} against {percent(reference_rate)}; "
        return (
            f"{unsigned(gap, Unit.POINTS)} percentage points {LIKELY[direction]} for "
            f"{names.group(level)} ({'' if summary.is_adjusted else recorded}"
            f"{names.interval(gap, Unit.POINTS)})"
        )

    claims = list(map(claim, differing[:MOST_NAMED]))
    return Headline(
        f"{adjusted.capitalize()}, {names.judged_outcome} is {in_words(claims)} than for "
        f"{names.reference}{the_rest(summary, len(differing), len(claims))}."
    )


def about_error_rates(names: Names) -> Headline:
    summary, groups = names.summary, names.summary.groups
    adjusted = "allowing for label errors, " if summary.correction else ""
    sizes: dict[str, dict[Estimand, float]] = {}
    for measure in ERROR_RATES:
        for level in differing_groups(summary, measure, measure.gap):
            sizes.setdefault(level, {})[measure] = abs(groups[level][measure.gap.name]["mean"])
    if not sizes:
        subject = f"the error rates of {names.prediction}"
        return _undecided(names, adjusted, subject, {FPR.gap: FPR, TPR.gap: TPR})

    def claim(level: str) -> str:
        largest_first = sorted(sizes[level], key=sizes[level].__getitem__, reverse=True)
        errors = " and ".join(_error(summary, level, measure) for measure in largest_first)
        return f"for {names.group(level)} it {errors}"

    named = sorted(sizes, key=lambda level: -max(sizes[level].values()))[:MOST_NAMED]
    text = (
        f"{adjusted}{names.prediction} has unequal error rates. Compared with {names.reference}, "
        f"{'; '.join(map(claim, named))}{the_rest(summary, len(sizes), len(named))}."
    )
    return Headline(text[0].upper() + text[1:])


def _error(summary: Summary, level: str, measure: Estimand) -> str:
    rate, reference_rate = (
        summary.groups[group][measure.name]["mean"] for group in (level, summary.reference)
    )
    if measure is FPR:
        return (
            f"wrongly flags {percent(rate)} of non-cases against {percent(reference_rate)} "
            "(false positives)"
        )
    return (
        f"misses {percent(1 - rate)} of cases against {percent(1 - reference_rate)} "
        "(false negatives)"
    )


def _undecided(
    names: Names, adjusted: str, subject: str, rates: Mapping[Estimand, Estimand]
) -> Headline:
    """The headline when no group is found to differ. `rates` maps each kind of gap to its rate."""
    summary, subject = names.summary, f"{subject} {names.compared_groups}"
    verdict = f"Inconclusive: {adjusted}the data do not establish a difference in {subject}."
    if not (gaps := _measurable_gaps(summary, rates)):
        return Headline(verdict)
    bounds = _simultaneous_bounds(gaps, summary.settings["prob"])
    widest = unsigned({"mean": min(max(bounds), 1), "sd": max(bounds) / 2}, Unit.POINTS)
    has_every_gap = len(gaps) == len(summary.others) * len(rates)
    if (
        has_every_gap
        and not sections.has_gaps_within(summary)
        and all(bound <= _small(summary, gap) for bound, gap in zip(bounds, gaps, strict=True))
    ):
        return no_difference(
            f"{adjusted}any gap in {subject} is small, at most {widest} percentage points."
        )
    if len(summary.others) == len(rates) == 1:
        (gap,) = gaps
        interval = names.interval(gap.estimate, Unit.POINTS)
        return Headline(
            f"{verdict} The gap is {points(gap.estimate)} percentage points ({interval})."
        )
    size = f"{widest} percentage points"
    size = f"up to {size}" if has_every_gap else f"{size} or more"
    return Headline(f"{verdict} A gap of {size} is not ruled out.")


def _measurable_gaps(summary: Summary, rates: Mapping[Estimand, Estimand]) -> list[Gap]:
    return [
        Gap(estimate, summary.groups[summary.reference][rate.name]["mean"])
        for level in summary.others
        if sections.is_supported(summary, level)
        for gap, rate in rates.items()
        if (estimate := summary.groups[level][gap.name])
    ]


def _simultaneous_bounds(gaps: Sequence[Gap], prob: float) -> list[float]:
    """How large each gap may be, with Bonferroni's widening so that all the bounds hold at once."""
    tail = (1 - prob) / 2
    widening = ndtri(tail / len(gaps)) / ndtri(tail)

    def bound(estimate: Estimate) -> float:
        mean = estimate["mean"]
        return max(abs(mean + widening * (estimate[end] - mean)) for end in ("lower", "upper"))

    return [bound(gap.estimate) for gap in gaps]


def _small(summary: Summary, gap: Gap) -> float:
    """The largest size at which a gap counts as small."""
    # A classifier may hardly ever err, and then no gap would be small beside its error rate.
    least = SMALL_GAP / 5 if summary.prediction else 0
    rarer_rate = min(gap.reference_rate, 1 - gap.reference_rate)
    return np.clip(SMALL_SHARE_OF_RARER_RATE * rarer_rate, least, SMALL_GAP)
