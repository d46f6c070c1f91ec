"""The finding about a numeric outcome."""

from biaslab.estimands.comparisons import GAMMA, GAMMA_PERCENT, Unit

from . import sections
from .claims import MOST_NAMED, Headline, adjustments, differing_groups, no_difference, the_rest
from .wording import Names, chance, figure, in_words, unsigned


def about_the_amount(names: Names) -> Headline:
    summary, groups = names.summary, names.summary.groups
    size, adjusted = sections.size_of_a_gap(summary), adjustments(summary)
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
    group, size = names.summary.groups[level], sections.size_of_a_gap(names.summary)
    gap, share = group[size.name], ""
    if not names.summary.is_logarithm and GAMMA_PERCENT.name in group:
        share = f"{unsigned(group[GAMMA_PERCENT.name], Unit.PERCENT)} of the reference's average; "
    return (
        f"{unsigned(gap, size.unit)} {group['conclusion']} for {names.group(level)} "
        f"({share}{names.interval(gap, size.unit)})"
    )
