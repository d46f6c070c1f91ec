"""What an audit found, as plain data without rows. Sentences, pages and saving read only this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import pandas as pd

from biaslab.estimands.comparisons import BY_FAMILY, GAMMA_PERCENT, Estimand
from biaslab.estimands.summaries import Record

Estimate: TypeAlias = dict[str, float]  # mean, sd, lower and upper
HIGHER, LOWER, INCONCLUSIVE = "higher", "lower", "inconclusive"


class Impact(NamedTuple):
    """A row of the four-fifths table. A group that is not `known` is never the most favoured.

    `ratio_without_small` leaves out the groups that have under 2% of the people.
    """

    attribute: str
    group: str
    favourable: str
    n: int
    selected: int
    rate: float
    ratio: float | None
    p_under_four_fifths: float | None
    most_favoured: str
    known: bool
    ratio_without_small: float | None


class Sensitivity(NamedTuple):
    """`grid` holds gamma at pairs of error rates in the group and in the reference.

    `tipping_points` holds, for each kind of error in either alone, the rate at which the
    conclusion first changes (NaN if it never does, `up_to` the highest rate that could be tried).
    """

    grid: pd.DataFrame
    tipping_points: pd.DataFrame


@dataclass(frozen=True)
class Summary:
    """Everything about an audit but its draws.

    Attributes:
        groups: Each group's record as the JSON has it, with the reference first.
        correction: How label errors are allowed for: None, "verified", "given" or "guessed".
        errors_seen: The kinds of label error that are known to occur.
        withheld: Why there is no finding, if there is none.
        technical_warnings: Those of `warnings` that only an analyst can act on.

    The fields from `design` on are as in the JSON, and are empty unless the audit asked for them.
    """

    settings: Record
    file_name: str | None
    outcome: str
    positive: list[str]
    negative: list[str]
    prediction: str | None
    verified: str | None
    verified_by: list[str]
    grouping: list[str]
    controlled_for: list[str]
    groups: dict[str, Record]
    withheld: str | None
    dropped_by_group: dict[str, int]
    missing_tokens: dict[str, dict[str, int]]
    warnings: list[str]
    technical_warnings: list[str]
    predictive_check: list[Record]
    diagnostics: dict[str, Record]
    versions: dict[str, str]
    impact: list[Impact] = field(default_factory=list)
    correction: str | None = None
    errors_seen: list[str] = field(default_factory=list)
    prior_influence: Record | None = None
    is_logarithm: bool = False
    design: Record | None = None
    thresholds: list[Record] = field(default_factory=list)
    by: dict[str, dict[str, Record]] = field(default_factory=dict)
    reversals: list[Record] = field(default_factory=list)
    variations: list[Record] = field(default_factory=list)
    covariate_sets: list[Record] = field(default_factory=list)
    adjustment: Record | None = None

    @property
    def family(self) -> str:
        return self.settings.get("family", "binary")

    @property
    def has_percentages(self) -> bool:
        """Whether the gaps in a numeric outcome are also given in percent."""
        return GAMMA_PERCENT.name in self.groups[self.others[0]]

    @property
    def is_pooled(self) -> bool:
        return "pool" in self.settings

    @property
    def score(self) -> str | None:
        return self.settings.get("score")

    @property
    def estimands(self) -> dict[str, Estimand]:
        return BY_FAMILY[self.family]

    @property
    def reference(self) -> str:
        return next(iter(self.groups))

    @property
    def others(self) -> list[str]:
        return list(self.groups)[1:]

    @property
    def has_incomplete_rows(self) -> bool:
        """Whether some people count in a rate, but lack a covariate."""
        return any(group["n"] != group["observed"]["n"] for group in self.groups.values())

    @property
    def n(self) -> int:
        return sum(group["n"] for group in self.groups.values())

    @property
    def dropped(self) -> int:
        return sum(self.dropped_by_group.values())

    @property
    def converged(self) -> bool:
        return all(fit["converged"] for fit in self.diagnostics.values())

    @property
    def is_adjusted(self) -> bool:
        """Whether the groups are compared by more than their recorded rates."""
        return bool(self.controlled_for or self.correction)


def group_name(
    level: str, attributes: Sequence[str], names: Mapping[str, str] | None = None
) -> str:
    """A group as a sentence names it. A level such as "yes" or "1" gets its column's name too.

    `attributes` are the columns that make the groups, and `names` any that a user chose for levels.
    """
    names = names or {}
    parts = level.split(" & ")
    if level in names or len(parts) != len(attributes):
        return names.get(level, level)
    return " & ".join(
        names[part] if part in names else _level_name(part, attribute, len(parts) > 1)
        for part, attribute in zip(parts, attributes, strict=True)
    )


def _level_name(level: str, attribute: str, is_intersected: bool) -> str:
    if level in ("True", "False") and not attribute.isidentifier():
        return attribute if level == "True" else f"not ({attribute})"
    is_clear = not (level.lower() in ("true", "false", "yes", "no") or level.isdigit())
    is_clear &= len(level) > 3 or is_intersected
    return level if is_clear else f"{attribute} = {level}"
