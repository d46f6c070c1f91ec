"""The finding about a numeric outcome."""

from biaslab.estimands.comparisons import GAMMA, GAMMA_PERCENT, Unit

from . import sections
from .claims import MOST_NAMED, NO_DIFFERENCE, differing_groups, the_rest
from .wording import Names, chance, figure, in_words, span


def about_the_amount(names: Names) -> str:
    summary, groups = names.summary, names.summary.groups
    opening = (
        "allowing for the covariates" if summary.controlled_for else "with nothing controlled for"
    )
    size, unit = (GAMMA_PERCENT, Unit.PERCENT) if summary.is_logarithm else (GAMMA, Unit.DIFFERENCE)
    limit = f"{100 * summary.settings['limit']:g}%"
    chances = [groups[level]["p_over_limit"] for level in summary.others]

    def claim(level: str) -> str:
        group, part = groups[level], ""
        if not summary.is_logarithm and GAMMA_PERCENT.name in group:
            part = figure(group[GAMMA_PERCENT.name], Unit.PERCENT)[1:]
            part += " of the reference's average; "
        return (
            f"{figure(group[size.name], unit)[1:]} {group['conclusion']} for {names.group(level)} "
            f"({part}{names.level} interval {span(group[size.name], unit)})"
        )

    who = names.group(summary.others[0]) if len(summary.others) == 1 else "any other group"
    between = f"{names.outcome} between {names.reference} and {who}"
    if differing := differing_groups(summary, GAMMA, size):
        claims = list(map(claim, differing[:MOST_NAMED]))
        lead = (
            f"{opening.capitalize()}, {names.outcome} is {in_words(claims)} than for "
            f"{names.reference}{the_rest(summary, len(differing), len(claims))}."
        )
    elif (
        None not in chances
        and sum(chances) < 1 - summary.settings["prob"]
        and not sections.show_gaps(summary)
    ):
        return f"{NO_DIFFERENCE}: {opening}, any gap in {between} is under {limit}."
    else:
        lead = f"Inconclusive: {opening}, the data do not establish a difference in {between}."
        if len(summary.others) == 1:
            gap = groups[summary.others[0]][size.name]
            lead += f" The gap is {figure(gap, unit)} ({names.level} interval {span(gap, unit)})."
    if None in chances:
        return lead
    # A tiny group's chance is high only because little is known, and would read as a finding.
    shown = (differing or [max(summary.others, key=lambda level: groups[level]["n"])])[0]
    whose = f" for {names.group(shown)}" * (len(summary.others) > 1)
    return (
        f"{lead} The chance that the {'unexplained ' * bool(summary.controlled_for)}gap{whose} "
        f"exceeds {limit} is {chance(groups[shown]['p_over_limit'])}."
    )
