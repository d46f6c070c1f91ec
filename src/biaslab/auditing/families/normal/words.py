"""A numeric outcome in sentences and tables."""

from collections.abc import Iterator
from pathlib import Path

from biaslab.auditing.presentation import sections
from biaslab.auditing.presentation.claims import (
    MOST_NAMED,
    about_pooling,
    adjustments,
    differing_groups,
    no_difference,
    the_rest,
)
from biaslab.auditing.presentation.grid import Grid
from biaslab.auditing.presentation.tables import interval_column, mean_column, singled_out
from biaslab.auditing.presentation.wording import (
    Column,
    Headline,
    Names,
    Words,
    chance,
    figure,
    in_words,
    unsigned,
    with_span,
)
from biaslab.auditing.summary import Summary
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import GAMMA, GAMMA_PERCENT, UNEXPLAINED, Estimand, Unit


def about_the_amount(names: Names) -> Headline:
    summary, groups = names.summary, names.summary.groups
    size, adjusted = names.size, adjustments(summary)
    limit = f"{100 * summary.settings['limit']:g}%"
    chances = [groups[level]["p_over_limit"] for level in summary.others]
    subject = f"{names.outcome} {names.compared_groups}"
    if differing := differing_groups(summary, GAMMA, size):
        claims = [_claim(names, level) for level in differing[:MOST_NAMED]]
        text = (
            f"{adjusted.capitalize()}, {names.outcome} is {in_words(claims)} than for "
            f"{names.reference}{the_rest(summary, len(differing), len(claims))}."
        )
    elif (
        None not in chances
        and sum(chances) < 1 - summary.settings["prob"]
        and not sections.has_gaps_within(summary)
    ):
        return no_difference(f"{adjusted}, any gap in {subject} is under {limit}.")
    else:
        text = f"Inconclusive: {adjusted}, the data do not establish a difference in {subject}."
        if len(summary.others) == 1:
            gap = groups[summary.others[0]][size.name]
            text += f" The gap is {figure(gap, size.unit)} ({names.interval(gap, size.unit)})."
    if None in chances:
        return Headline(text)
    # A tiny group's chance is high only because little is known, and would read as a finding.
    shown = differing[0] if differing else max(summary.others, key=lambda g: groups[g]["n"])
    kind = "unexplained gap" if summary.controlled_for else "gap"
    whose = f" for {names.group(shown)}" if len(summary.others) > 1 else ""
    return Headline(
        f"{text} The chance that the {kind}{whose} exceeds {limit} is "
        f"{chance(groups[shown]['p_over_limit'])}."
    )


def _claim(names: Names, level: str) -> str:
    group, size = names.summary.groups[level], names.size
    gap, share = group[size.name], ""
    if not names.summary.is_logarithm and GAMMA_PERCENT.name in group:
        share = f"{unsigned(group[GAMMA_PERCENT.name], Unit.PERCENT)} of the reference's average; "
    return (
        f"{unsigned(gap, size.unit)} {group['conclusion']} for {names.group(level)} "
        f"({share}{names.interval(gap, size.unit)})"
    )


def _amount_columns(names: Names, technical: bool) -> dict[str, Column]:
    summary = names.summary
    average = comparisons.GEOMETRIC_MEAN if summary.is_logarithm else comparisons.AVERAGE
    columns = {average.label: mean_column(names, average)}
    if summary.controlled_for:
        raw = comparisons.GAP_PERCENT if summary.is_logarithm else comparisons.RAW_GAP
        columns["raw gap"] = interval_column(names, raw)
    label = "unexplained gap" if summary.controlled_for else "gap"
    columns[label] = interval_column(names, names.size)
    if summary.is_logarithm and technical:
        columns[GAMMA.label] = interval_column(names, comparisons.UNEXPLAINED)
    if summary.has_percentages:
        if not summary.is_logarithm:
            style = interval_column if technical else mean_column
            columns["in percent"] = style(names, comparisons.GAMMA_PERCENT)
        columns[f"chance over {100 * summary.settings['limit']:g}%"] = lambda group: (
            chance(group["p_over_limit"]) if "p_over_limit" in group else ""
        )
    return columns


def _gap_columns(summary: Summary, _: bool) -> dict[str, Estimand]:
    return {"gap": UNEXPLAINED} | ({"in percent": GAMMA_PERCENT} if summary.has_percentages else {})


def _further_lines(names: Names, detail: bool) -> Iterator[str]:
    summary = names.summary
    for level in (
        (summary.others if detail else singled_out(names)[:2]) if summary.controlled_for else ()
    ):
        rows = [
            [f"  {label}" if label.startswith("by ") else label, with_span(part, Unit.DIFFERENCE)]
            for label, part in sections.parts_of_a_numeric_gap(summary.groups[level]).items()
        ]
        yield from (*Grid([names.group(level), f"in {summary.outcome}"], rows).lines(), "")


def _outcome_note(summary: Summary) -> str:
    if summary.is_logarithm:
        percent = "Gaps in percent are between geometric means."
    elif summary.has_percentages:
        percent = "Gaps in percent are parts of the reference's average."
    else:
        percent = (
            "It is negative in places, or seems to be a logarithm already, so there is no gap in "
            "percent and no limit. For those, give the amount itself, or np.log of it."
        )
    return f"Numeric outcome: {summary.outcome}. {percent}"


def _rough_gap(summary: Summary, gap: float, sd: float) -> str:
    text = figure({"mean": gap, "sd": sd}, Unit.DIFFERENCE)
    return f"{text} in {summary.outcome}" if summary.is_logarithm else text


WORDS = Words(
    headline=about_the_amount,
    size=lambda summary: GAMMA_PERCENT if summary.is_logarithm else UNEXPLAINED,
    rough_gap=_rough_gap,
    columns=_amount_columns,
    gap_columns=_gap_columns,
    further_lines=_further_lines,
    outcome_note=_outcome_note,
    assumptions=lambda summary: iter([about_pooling(["raw gaps"])] * summary.is_pooled),
    page=Path(__file__).with_name("page.html"),
)
