"""An audit's conclusions in sentences, which the terminal and the page share."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Estimate, Record
from biaslab.estimands.comparisons import (
    EFFECT,
    FPR,
    GAMMA,
    GAP,
    RATE,
    TPR,
    TRUE_RATE,
    Estimand,
    Unit,
)

from . import scores, sections
from .amounts import about_the_amount
from .claims import MOST_NAMED, NO_DIFFERENCE, differing_groups, the_rest
from .wording import Names, counted, in_words, percent, points, span

LIKELY = {HIGHER: "more likely", LOWER: "less likely"}
# A bound is narrow under both of these: in points, and as a part of the rarer outcome's rate.
NARROW, NARROW_PART = 0.025, 0.25


def finding(names: Names) -> str:
    """The answer to the question that was asked: about the classifier, if there is one."""
    summary = names.summary
    if summary.withheld:
        return f"No finding: {summary.withheld}."
    more = [*_about_the_correction(names), *sections.sentences(names), *scores.sentences(names)]
    return " ".join([_lead(names), *more])


def _lead(names: Names) -> str:
    if names.summary.is_numeric:
        return about_the_amount(names)
    return _about_errors(names) if names.summary.prediction else about_the_outcome(names)


def is_narrow(names: Names) -> bool:
    """Whether the finding is that every gap is small."""
    return not names.summary.withheld and _lead(names).startswith(NO_DIFFERENCE)


def _interval(names: Names, gap: Estimate) -> str:
    return f"{names.level} interval {span(gap, Unit.POINTS)}"


def about_the_outcome(names: Names) -> str:
    summary, groups = names.summary, names.summary.groups
    size = EFFECT if summary.is_adjusted else GAP
    allowed = ["the covariates"] * bool(summary.controlled_for) + ["label errors"] * bool(
        summary.correction
    )
    opening = f"allowing for {' and '.join(allowed)}" if allowed else "with nothing controlled for"
    if not (differing := differing_groups(summary, GAMMA, size)):
        rate = (TRUE_RATE if summary.correction else RATE).name
        return _undecided(
            names, f"{opening}, ", f"the rate of {names.judged_outcome}", {size: rate}
        )

    def claim(level: str) -> str:
        gap, direction = groups[level][size.name], groups[level]["conclusions"][GAMMA.name]
        rates = (percent(groups[at][RATE.name]["mean"]) for at in (level, summary.reference))
        recorded = "" if summary.is_adjusted else "{} against {}; ".format(*rates)
        return (
            f"{points(gap)[1:]} percentage points {LIKELY[direction]} "
            f"for {names.group(level)} ({recorded}{_interval(names, gap)})"
        )

    claims = list(map(claim, differing[:MOST_NAMED]))
    return (
        f"{opening.capitalize()}, {names.judged_outcome} is {in_words(claims)} than for "
        f"{names.reference}{the_rest(summary, len(differing), len(claims))}."
    )


def _about_errors(names: Names) -> str:
    summary, groups = names.summary, names.summary.groups
    opening = "allowing for label errors, " * bool(summary.correction)
    sizes: dict[str, dict[Estimand, float]] = {}
    for measure in (FPR, TPR):
        for level in differing_groups(summary, measure, measure.gap):
            sizes.setdefault(level, {})[measure] = abs(groups[level][measure.gap.name]["mean"])
    if not sizes:
        subject = f"the error rates of {names.prediction}"
        return _undecided(names, opening, subject, {m.gap: m.name for m in (FPR, TPR)})

    def error(level: str, measure: Estimand) -> str:
        rates = [groups[at][measure.name]["mean"] for at in (level, summary.reference)]
        if measure is FPR:
            return "wrongly flags {} of non-cases against {} (false positives)".format(
                *map(percent, rates)
            )
        return "misses {} of cases against {} (false negatives)".format(
            *(percent(1 - r) for r in rates)
        )

    named = sorted(sizes, key=lambda level: -max(sizes[level].values()))[:MOST_NAMED]
    claims = [
        f"for {names.group(level)} it "
        + " and ".join(
            error(level, m)
            for m in sorted(sizes[level], key=sizes[level].__getitem__, reverse=True)
        )
        for level in named
    ]
    lead = f"{opening}{names.prediction} has unequal error rates. Compared with {names.reference}, "
    rest = the_rest(summary, len(sizes), len(named))
    return f"{lead[0].upper()}{lead[1:]}{'; '.join(claims)}{rest}."


def _undecided(names: Names, opening: str, subject: str, rates: dict[Estimand, str]) -> str:
    """`rates` names, for each kind of gap, the rate that it is a gap in."""
    summary = names.summary
    resting = [level for level, group in summary.groups.items() if group.get("rests_on_prior")]
    compared = (
        [] if summary.reference in resting else [g for g in summary.others if g not in resting]
    )
    gaps = [(summary.groups[g][gap.name], rate) for g in compared for gap, rate in rates.items()]
    gaps = [pair for pair in gaps if pair[0]]
    complete = len(gaps) == len(summary.others) * len(rates)
    who = names.group(summary.others[0]) if len(summary.others) == 1 else "any other group"
    between = f"between {names.reference} and {who}"
    verdict = (
        f"Inconclusive: {opening}the data do not establish a difference in {subject} {between}."
    )
    if not gaps:
        return verdict

    # Widened so that all the gaps lie within the bound together.
    miss = 1 - summary.settings["prob"]
    widening = ndtri(miss / 2 / len(gaps)) / ndtri(miss / 2)
    bounds = [
        max(abs(g["mean"] + widening * (g[end] - g["mean"])) for end in ("lower", "upper"))
        for g, _ in gaps
    ]
    usual = [summary.groups[summary.reference][rate]["mean"] for _, rate in gaps]
    widest = points({"mean": min(max(bounds), 1), "sd": max(bounds) / 2})[1:]
    # A classifier may hardly ever err, and then no gap is small beside its error rate.
    least = NARROW / 5 if summary.prediction else 0
    limits = (np.clip(NARROW_PART * min(p, 1 - p), least, NARROW) for p in usual)
    if (
        complete
        and not sections.show_gaps(summary)
        and all(bound <= limit for bound, limit in zip(bounds, limits, strict=True))
    ):
        return (
            f"{NO_DIFFERENCE}: {opening}any gap in {subject} {between} is small, at most "
            f"{widest} percentage points."
        )
    if len(summary.others) == len(rates) == 1:
        ((gap, _),) = gaps
        return f"{verdict} The gap is {points(gap)} percentage points ({_interval(names, gap)})."
    size = (
        f"up to {widest} percentage points" if complete else f"{widest} percentage points or more"
    )
    return f"{verdict} A gap of {size} is not ruled out."


def _about_the_correction(names: Names) -> Iterator[str]:
    summary, groups = names.summary, names.summary.groups
    if not summary.correction:
        return
    if summary.correction == "guessed":
        yield (
            "The correction has only the recorded labels to go on, so how many cases go "
            "unrecorded, and with it the true rates, rests on its prior and on the model's shape."
        )
        return
    informed = [level for level in groups if not groups[level].get("rests_on_prior")]
    if len(informed) < len(groups):
        resting = [names.group(level) for level in groups if level not in informed]
        who = in_words(resting) if len(resting) <= MOST_NAMED else counted(len(resting), "group")
        yield f"For {who}, verified labels say too little, so the correction rests on its prior."
    largest = differing_groups(summary, GAMMA, EFFECT)
    largest += sorted(
        summary.others, key=lambda g: (groups[g]["conclusion"] == INCONCLUSIVE, -groups[g]["n"])
    )
    shown = [g for g in dict.fromkeys(largest) if g in informed][: MOST_NAMED - 1]
    shown += [summary.reference] * (summary.reference in informed)
    if not shown:
        return

    def each(key: str, word: str) -> str:
        return in_words(
            [f"{percent(groups[g][key]['mean'])} {word} {names.group(g)}" for g in shown]
        )

    how = "an estimated " if summary.correction == "verified" else "by the given rates, "
    if "false_negative" in summary.errors_seen:
        yield f"Cases go unrecorded: {how}{each('false_negative', 'of those among')}."
    if "false_positive" in summary.errors_seen:
        wrong = each("false_positive", "of non-cases among")
        yield f"Some are wrongly recorded as cases: {how}{wrong}."
    recorded = in_words([percent(groups[level][RATE.name]["mean"]) for level in shown])
    yield f"The true rates are about {each('true_rate', 'for')}, where the records show {recorded}."


def tipping_points(names: Names, points_table: list[Record], level: str) -> list[str]:
    summary, name = names.summary, names.group(level)

    def worded(conclusion: str) -> str:
        return (
            conclusion
            if conclusion == INCONCLUSIVE
            else f"that {names.outcome} is {LIKELY[conclusion]} for {name}"
        )

    def sentence(point: Record) -> str:
        missed = point["error"] == "false_negative"
        error = "cases went unrecorded" if missed else "non-cases were recorded as cases"
        who = name if point["in"] == "group" else names.reference
        return (
            f"If {percent(point['rate'])} of {error} among {who} "
            f"alone, it would be {worded(point['becomes'])}."
        )

    changes = [
        row for row in points_table if row["group"] == level and isinstance(row["becomes"], str)
    ]
    unmoved = f"No error rate that was tried for {name} or {names.reference} alone changes that."
    sentences = [sentence(row) for row in sorted(changes, key=lambda row: row["rate"])] or [unmoved]
    said = summary.groups[level]["conclusions"]
    start = worded(said.get(GAMMA.naive.name, said[GAMMA.name]))
    return [f"With labels as recorded, the finding for {name} is {start}.", *sentences]
