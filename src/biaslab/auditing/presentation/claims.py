"""The pieces that every finding is made of."""

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Summary
from biaslab.estimands.comparisons import Estimand

from .wording import Headline, counted, in_words

MOST_NAMED = 3
LIKELY = {HIGHER: "more likely", LOWER: "less likely"}


def no_difference(bound: str) -> Headline:
    return Headline(f"No difference found: {bound}", is_narrow=True)


def adjustments(summary: Summary) -> str:
    """A clause that says what the comparison allows for."""
    allowed = ["the covariates"] if summary.controlled_for else []
    if summary.correction:
        allowed.append("label errors")
    return f"allowing for {' and '.join(allowed)}" if allowed else "with nothing controlled for"


def about_pooling(unpooled: list[str]) -> str:
    return (
        "Estimates are pooled: a small group's is drawn towards those of groups like it. That does "
        f"not apply to {in_words(unpooled)}."
    )


def differing_groups(summary: Summary, judged: Estimand, size: Estimand) -> list[str]:
    """The groups that were found to differ, the largest difference first."""
    groups = summary.groups
    differing = [g for g in summary.others if groups[g]["conclusions"][judged.name] != INCONCLUSIVE]
    return sorted(differing, key=lambda level: -abs(groups[level][size.name]["mean"]))


def more_that_differ(count: int) -> str:
    return f"; {counted(count, 'more group differs', 'more groups differ')} too" if count else ""


def the_rest(summary: Summary, differing: int, named: int) -> str:
    """Clauses about the groups that a finding does not name."""
    clauses = more_that_differ(differing - named)
    if undecided := len(summary.others) - differing:
        clauses += f"; no difference is established for {counted(undecided, 'other group')}"
    return clauses
