"""Figures and names as a reader sees them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from biaslab.auditing.request import Level
from biaslab.auditing.summary import Estimate, Summary, group_name
from biaslab.estimands.comparisons import Estimand, Unit
from biaslab.estimands.summaries import Record
from biaslab.io.tables.spelling import find_level

NOTHING = "n/a"
Column: TypeAlias = Callable[[Record], str]  # from a group's record to the text of its cell


def _decimals(size: float, least: int) -> int:
    """Enough to show two digits of something this small."""
    return min(max(least, 1 - math.floor(math.log10(size))), 12) if 0 < size < math.inf else least


def percent(share: float | None) -> str:
    """A share in percent, with enough decimals that only 0 shows as 0% and only 1 as 100%."""
    if share is None:
        return NOTHING
    rarer = 100 * min(share, 1 - share)
    return f"{100 * share:.{_decimals(rarer, 1) if rarer > 0 else 0}f}%"


def points(gap: Estimate, end: str = "mean") -> str:
    """Signed percentage points, with more decimals for a rare outcome or an end close to zero."""
    value, decimals = 100 * gap[end], max(_decimals(100 * gap["sd"], 1) - 1, 1)
    if end != "mean" and not round(value, decimals):
        decimals = _decimals(abs(value), 2) - 1
    return f"{value:+z.{decimals}f}"


def ratio(value: float | None) -> str:
    """A ratio, with enough decimals that one just under four fifths is not rounded up to it."""
    if value is None:
        return "infinity"
    return f"{value:.{max(_decimals(value, 2), _decimals(0.8 - value, 3) - 1)}f}"


def figure(estimate: Estimate, unit: Unit, end: str = "mean") -> str:
    if unit is Unit.POINTS:
        return points(estimate, end)
    if unit is Unit.PERCENT:
        return points({name: value / 100 for name, value in estimate.items()}, end) + "%"
    if unit in (Unit.AMOUNT, Unit.DIFFERENCE):
        decimals = _decimals(max(estimate["sd"], 1e-4 * abs(estimate["mean"])), 0)
        sign = "+" if unit is Unit.DIFFERENCE else ""
        return f"{estimate[end]:{sign}z,.{decimals}f}"
    return {Unit.SHARE: percent, Unit.RATIO: ratio}.get(unit, "{:z.3f}".format)(estimate[end])


def chance(probability: float | None) -> str:
    if probability is None:
        return NOTHING
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "under 1%" if probability < 0.01 else "over 99%"


def span(estimate: Estimate, unit: Unit) -> str:
    return f"{figure(estimate, unit, 'lower')} to {figure(estimate, unit, 'upper')}"


def with_span(estimate: Estimate | None, unit: Unit) -> str:
    return f"{figure(estimate, unit)} ({span(estimate, unit)})" if estimate else NOTHING


def unsigned(estimate: Estimate, unit: Unit) -> str:
    """The size of a gap, for a sentence that gives its direction in words."""
    return figure(estimate, unit)[1:]


def in_words(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


class Headline(NamedTuple):
    """The first part of a finding. It `is_narrow` if it says that every gap is small."""

    text: str
    is_narrow: bool = False


class Words(NamedTuple):
    """What each family of outcomes says in its own way.

    Attributes:
        headline: The answer to the question that was asked.
        size: The quantity that says how large an adjusted gap is.
        rough_gap: A gap in the outcome's units, given its sd, for a sentence.
        columns: Those of the overview, given whether to be technical.
        gap_columns: Those of a table of gaps, likewise.
        further_lines: What the terminal adds beneath the overview, given whether to add detail.
        outcome_note: How the outcome was read.
        assumptions: What else the reader must know.
        page: The template that extends the report.
    """

    headline: Callable[["Names"], Headline]
    size: Callable[[Summary], Estimand]
    rough_gap: Callable[[Summary, float, float], str]
    columns: Callable[["Names", bool], dict[str, Column]]
    gap_columns: Callable[[Summary, bool], dict[str, Estimand]]
    further_lines: Callable[["Names", bool], Iterator[str]]
    outcome_note: Callable[[Summary], str]
    assumptions: Callable[[Summary], Iterator[str]]
    page: Path


@dataclass(frozen=True)
class Names:
    """What to call things. A user's plain names replace the table's own."""

    summary: Summary
    words: Words
    outcome_name: str | None = None
    prediction_name: str | None = None
    group_names: Mapping[str, str] = field(default_factory=dict)

    def chosen(
        self, outcome: str | None, prediction: str | None, groups: Mapping[Level, str]
    ) -> "Names":
        summary = self.summary
        known = list(dict.fromkeys([*summary.groups, *(row.group for row in summary.impact)]))
        named = {
            find_level(level, known, "the groups"): str(name) for level, name in groups.items()
        }
        return Names(summary, self.words, outcome, prediction, named)

    @property
    def size(self) -> Estimand:
        return self.words.size(self.summary)

    @property
    def outcome(self) -> str:
        """For a logarithm, this names the amount itself, since its gaps are given in percent."""
        text = self.summary.outcome
        inside = text.partition("(")[2][:-1].strip("` ") if self.summary.is_logarithm else text
        return self.outcome_name or f"the outcome ({inside})"

    @property
    def score(self) -> str:
        return f"the score ({self.summary.score})"

    @property
    def judged_outcome(self) -> str:
        """The outcome that a finding is about. After a correction, that is the true one."""
        is_true = self.summary.correction and not self.outcome_name
        return f"the true outcome (recorded as {self.summary.outcome})" if is_true else self.outcome

    @property
    def prediction(self) -> str:
        return self.prediction_name or f"the prediction ({self.summary.prediction})"

    @property
    def decision(self) -> str:
        return self.prediction if self.summary.prediction else self.outcome

    @property
    def reference(self) -> str:
        return self.group(self.summary.reference)

    @property
    def compared_groups(self) -> str:
        others = self.summary.others
        who = self.group(others[0]) if len(others) == 1 else "any other group"
        return f"between {self.reference} and {who}"

    def interval(self, estimate: Estimate, unit: Unit) -> str:
        return f"{self.level} interval {span(estimate, unit)}"

    @property
    def level(self) -> str:
        """The probability of the intervals, such as "95%"."""
        return f"{100 * self.summary.settings['prob']:g}%"

    def group(self, level: str, attribute: str | None = None) -> str:
        attributes = self.summary.grouping if attribute is None else attribute.split(" & ")
        return group_name(level, attributes, self.group_names)
