"""What a reader must know beside the finding: the four-fifths rule, and what was assumed."""

import math
from collections.abc import Callable, Iterator

from biaslab.auditing.summary import Impact
from biaslab.estimands.summaries import Record

from .wording import Names, counted, in_words, ratio

MOST_NAMED = 4


def four_fifths(names: Names, direction: str) -> str:
    rows = [row for row in names.summary.impact if row.favourable == direction]
    desirability = "unfavourable" if direction == "negative" else "favourable"
    wanted = f"{names.decision} is {desirability}"
    lead = f"Four-fifths rule, {'as' if 'favourable' in names.summary.settings else 'if'} {wanted}"
    if all(row.ratio is None for row in rows):
        return f"{lead}: nobody of a known group is favoured, so there is no ratio."
    if not any(row.known and row.group != row.most_favoured for row in rows):
        return f"{lead}: there are no two known groups to compare."
    if not (under := _under(names, rows, lambda row: row.ratio if row.known else None)):
        return f"{lead}: no known group's recorded ratio to the most favoured is under 0.80."
    verdict = f"{lead}: the recorded ratio to the most favoured group is under 0.80 for {under}."
    small = [
        f"{names.group(row.group, row.attribute)} has only {counted(row.n, 'person', 'people')}"
        for row in rows
        if row.group == row.most_favoured and row.ratio_without_small is None
    ]
    if not small:
        return verdict
    without = _under(names, rows, lambda row: row.ratio_without_small) or "none"
    return (
        f"{verdict} But of the most favoured, {in_words(small)}. Leaving out groups with under 2% "
        f"of the people, it is under 0.80 for {without}."
    )


def _under(names: Names, rows: list[Impact], ratio_of: Callable[[Impact], float | None]) -> str:
    """Name the groups under four fifths, starting with those for which the evidence is firmest."""
    under = [row for row in rows if (value := ratio_of(row)) is not None and value < 0.8]
    under.sort(key=lambda row: (-round(row.p_under_four_fifths or 0, 1), -row.n))
    named = [
        f"{names.group(row.group, row.attribute)} ({ratio(ratio_of(row))}, "
        f"{counted(row.n, 'person', 'people')})"
        for row in under[:MOST_NAMED]
    ]
    if len(under) > MOST_NAMED:
        named.append(f"{len(under) - MOST_NAMED} more")
    return in_words(named)


def directions(names: Names) -> list[str]:
    return list(dict.fromkeys(row.favourable for row in names.summary.impact))


def notes(names: Names) -> list[str]:
    return [*_question(names), *assumptions(names)]


def _question(names: Names) -> Iterator[str]:
    """How the question was read."""
    summary = names.summary
    yield names.words.outcome_note(summary)
    if summary.prediction:
        yield f"Positive prediction: {summary.prediction}."
    default = "" if "reference" in summary.settings else ", the largest known group"
    yield f"Reference: {names.reference}{default}."
    controls = f"Controlled for: {', '.join(summary.controlled_for) or 'nothing'}."
    if summary.adjustment:
        controls += _beyond_the_formula(summary.adjustment, summary.settings["adjust"])
    if summary.prediction and summary.controlled_for:
        controls += " That concerns the outcome: the prediction's error rates are not adjusted."
    yield controls


def _beyond_the_formula(adjustment: Record, adjust: str) -> str:
    if adjust == "formula":
        return " The formula is fitted as written."
    curves, products = adjustment["curves"], adjustment["products"]
    allowed = []
    if curves:
        named = in_words(curves) if len(curves) <= 2 * MOST_NAMED else f"{len(curves)} of them"
        allowed.append(f"curves in {named}")
    if products:
        pairs = math.comb(len(adjustment["variables"]), 2)
        some = (
            "each pair" if len(products) == pairs else f"{len(products):,} of the {pairs:,} pairs"
        )
        allowed.append(f"products of {some}" if pairs > 1 else "their product")
    text = f" The adjusted gap also allows for {', and for '.join(allowed)}." if allowed else ""
    if adjustment["reweighted"]:
        text += " Those who have every covariate are weighted to stand for those who lack one."
    return text


def _design(names: Names) -> str:
    settings, design = names.summary.settings, names.summary.design or {}
    if not design:
        return (
            "People are taken as independent. If rows share a person, household, judge or branch "
            "(--clusters), or come from a survey (--weights, --strata), the intervals may be too "
            "narrow."
        )
    parts = [f"the weights in {settings['weights']}"] if "weights" in settings else []
    for option, one in (("strata", "stratum"), ("clusters", "cluster")):
        if option in settings:
            parts.append(f"{counted(design[option], one, option)} ({settings[option]})")
    text = f"Intervals allow for {in_words(parts)}."
    if "weights" in settings:
        text += " Rates and gaps are weighted, and counts of people are not."
    if "clusters" not in settings:
        text += " People are otherwise taken as independent."
    return text


def assumptions(names: Names) -> Iterator[str]:
    summary = names.summary
    yield _design(names)
    yield from names.words.assumptions(summary)
    yield "These are associations, not causes: " + (
        "anything left out that differs between the groups stays in the adjusted gap."
        if summary.controlled_for
        else "the groups may differ in other ways that explain a gap."
    )
    if not summary.is_pooled and (len(summary.groups) > 2 or summary.prediction or summary.by):
        yield (
            "A difference counts as found only after allowing for the number of comparisons. Each "
            "interval stands alone, so a few may exclude zero by chance."
        )
