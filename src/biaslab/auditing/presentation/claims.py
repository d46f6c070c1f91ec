"""What every finding is made of: the groups that differ, and a clause about the rest."""

from biaslab.auditing.summary import INCONCLUSIVE, Summary
from biaslab.estimands.comparisons import Estimand

from .wording import counted

MOST_NAMED = 3
NO_DIFFERENCE = "No difference found"


def differing_groups(summary: Summary, judged: Estimand, size: Estimand) -> list[str]:
    """The groups that were found to differ, the largest difference first."""
    groups = summary.groups
    found = [g for g in summary.others if groups[g]["conclusions"][judged.name] != INCONCLUSIVE]
    return sorted(found, key=lambda level: -abs(groups[level][size.name]["mean"]))


def the_rest(summary: Summary, differing: int, named: int) -> str:
    open_groups = len(summary.others) - differing
    parts = [f"{counted(differing - named, 'more group differs', 'more groups differ')} too"] * (
        differing > named
    )
    parts += [f"no difference is established for {counted(open_groups, 'other group')}"] * bool(
        open_groups
    )
    return "".join(f"; {part}" for part in parts)
