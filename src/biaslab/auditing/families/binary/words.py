"""A yes-or-no outcome, or a classifier's error rates, in sentences and tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from biaslab.auditing.presentation import sections
from biaslab.auditing.presentation.claims import (
    LIKELY,
    MOST_NAMED,
    about_pooling,
    adjustments,
    differing_groups,
    no_difference,
    the_rest,
)
from biaslab.auditing.presentation.tables import interval_column, label_of, mean_column, observed
from biaslab.auditing.presentation.wording import (
    Column,
    Headline,
    Names,
    Words,
    counted,
    in_words,
    percent,
    points,
    unsigned,
)
from biaslab.auditing.summary import Estimate, Summary
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
    ERROR_RATES,
    FPR,
    GAMMA,
    GAP,
    ODDS_RATIO,
    RATE,
    TPR,
    TRUE_RATE,
    Estimand,
    Unit,
)

# A gap counts as small only if it is under both of these.
SMALL_GAP, SMALL_SHARE_OF_RARER_RATE = 0.025, 0.25


class Gap(NamedTuple):
    """A group's gap in some rate, and what that rate is in the reference."""

    estimate: Estimate
    reference_rate: float


def _headline(names: Names) -> Headline:
    return about_error_rates(names) if names.summary.prediction else about_the_outcome(names)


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


def _columns(names: Names, technical: bool) -> dict[str, Column]:
    return (_classifier_columns if names.summary.prediction else _rate_columns)(names, technical)


def _classifier_columns(names: Names, technical: bool) -> dict[str, Column]:
    columns = {"selected": mean_column(names, comparisons.SELECTION_RATE)}
    for measure in ERROR_RATES:
        columns[measure.name.upper() if technical else measure.label] = mean_column(names, measure)
        if technical:
            columns[f"{measure.name.upper()} gap, points"] = interval_column(names, measure.gap)
    return columns


def _rate_columns(names: Names, technical: bool) -> dict[str, Column]:
    summary, columns = names.summary, {"cases": observed("positives")}
    if "weights" in summary.settings and not summary.is_pooled:
        columns["weighted rate"] = mean_column(names, comparisons.RATE)
    else:
        label = "unweighted rate" if "weights" in summary.settings else "recorded rate"
        columns[label] = lambda group: percent(group["observed"]["rate"])
    if summary.is_pooled:
        columns["pooled rate"] = interval_column(names, comparisons.RATE)
    if summary.correction:
        columns["true rate"] = mean_column(names, TRUE_RATE)
    if not summary.is_adjusted or summary.withheld:
        columns[f"{label_of(names, GAP)}, points"] = interval_column(names, GAP)
    if summary.is_adjusted:
        columns["adjusted gap, points"] = interval_column(names, EFFECT)
    if technical:
        coefficient = ODDS_RATIO if summary.settings["link"] == "logit" else GAMMA
        columns[coefficient.label] = interval_column(names, coefficient)
    return columns


def _further_lines(names: Names, detail: bool) -> Iterator[str]:
    if names.summary.prediction and detail and not names.summary.withheld:
        yield from (about_the_outcome(names).text, "")


def _outcome_note(summary: Summary) -> str:
    negative = ", ".join(summary.negative) or "the rest"
    return f"Positive outcome: {summary.outcome}; negative: {negative}."


def _assumptions(summary: Summary) -> Iterator[str]:
    if summary.is_pooled:
        unpooled = ["the four-fifths table", *["the score's figures"] * bool(summary.score)]
        yield about_pooling(unpooled + ["the rates of label errors"] * bool(summary.correction))
    if summary.score and summary.correction:
        yield "The AUC concerns the true labels; calibration and thresholds, the recorded ones."
    if summary.correction != "verified":
        yield {
            None: "Labels are taken as recorded: no label errors are allowed for.",
            "given": "Label errors follow the rates that were given; any other rate is taken as 0.",
            "guessed": "Label errors are estimated from the recorded labels alone.",
        }[summary.correction]
        return
    labels = counted(sum(group["verified"] for group in summary.groups.values()), "verified label")
    covariates = ["the covariates"] if summary.controlled_for else []
    deciding = in_words(["the group", *covariates, "the recorded label", *summary.verified_by])
    choice = f"chosen at random, or by nothing but {deciding}"
    if summary.verified_by == [str(summary.verified).rpartition(" = ")[0]]:
        choice = "chosen by their true label, so they inform only each group's error rates"
    yield (
        f"Label errors are estimated from {labels}, in which {summary.verified} marks a case. "
        f"Those rows are taken as {choice}."
    )


WORDS = Words(
    headline=_headline,
    size=lambda _: EFFECT,
    rough_gap=lambda _, gap, sd: f"{points({'mean': gap, 'sd': sd})} points",
    columns=_columns,
    gap_columns=lambda _, technical: (
        {"gap, points": EFFECT} | ({"gamma": GAMMA} if technical else {})
    ),
    further_lines=_further_lines,
    outcome_note=_outcome_note,
    assumptions=_assumptions,
    page=Path(__file__).with_name("page.html"),
)
