"""What a kind of outcome must provide. The rest of an audit never asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from biaslab.auditing.adjustment.adjusted import Adjusted, Cells
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import contrasts
from biaslab.auditing.design.few_clusters import FewClusters
from biaslab.auditing.findings.judging import Verdicts
from biaslab.auditing.findings.variation import Variations
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.presentation.wording import Words
from biaslab.auditing.regression.fitting import Diagnostics, Method
from biaslab.auditing.request import Request
from biaslab.auditing.summary import Sensitivity
from biaslab.estimands.summaries import Record


@dataclass
class Section:
    """The groups in the whole table, or in one level of `by`.

    `plain` holds each group's entries that are no estimate, such as its counts.
    """

    estimates: Estimates
    plain: list[Record]
    verdicts: Verdicts = field(default_factory=dict)


@dataclass
class Comparison:
    """The results of one regression, for each section of its cells."""

    adjusted: Adjusted
    slopes: np.ndarray
    sections: list[Section]
    fits: dict[str, Diagnostics]

    @classmethod
    def empty(
        cls, adjusted: Adjusted, slopes: np.ndarray, few: FewClusters | None = None
    ) -> "Comparison":
        """`few` is for each cell against its section's reference.

        A pooled group borrows from all, and so has the whole design's degrees of freedom.
        """
        cells, count = adjusted.cells, len(adjusted.cells.sections)
        if cells.pooled:
            few = FewClusters.uniform(cells.complete.groups, cells.complete.survey.dof)
        elif few is None:
            few = cells.complete.few_clusters(
                np.kron(np.eye(count), contrasts(cells.groups)), adjusted.X
            )
        sections = []
        for index, everyone in enumerate(cells.sections):
            complete = cells.complete_in(index)
            allowance = FewClusters(*(part.reshape(count, -1)[index] for part in few))
            counts = [{"n": int(n)} for n in complete.people]
            sections.append(Section(Estimates(everyone, complete, allowance), counts))
        return cls(adjusted, slopes, sections, {})

    def error_rate(self, prob: float) -> float:
        """Bonferroni's correction, over the sections that hold the reference and another group."""
        comparable = sum(np.isfinite(each.estimates.no_gap[1:]).any() for each in self.sections)
        return (1 - prob) / max(comparable, 1)


class Review(NamedTuple):
    """What a family says of its main regression.

    Attributes:
        check: The rows of the predictive check.
        variations: Where the recorded gap differs from the overall one.
        warnings: Sentences for every reader.
        technical_warnings: Those that only an analyst can act on.
        details: Further fields of the `Summary`.
        objection: Why no finding can be given, if none can.
        resting: For each group, whether its correction rests on the prior and not on data.
        sweep: What computes the sensitivity analysis, given whether to show its progress.
    """

    check: list[Record]
    variations: Variations
    warnings: list[str]
    technical_warnings: list[str]
    details: Record
    resting: np.ndarray
    objection: str | None = None
    sweep: Callable[[bool], Sensitivity] | None = None


class Family(ABC):
    """The estimation of one audit. `sets` are its sets of covariates, of which its own is first."""

    words: ClassVar[Words]
    # Whether flexible adjustment also takes the curves out of the residuals. That changes no gap
    # in a linear model, and makes its errors right.
    fits_the_trend: ClassVar[bool] = False

    def __init__(self, people: People, request: Request, method: Method, whole: Cells) -> None:
        self.people, self.request, self.method = people, request, method
        self.sets: Sequence[Adjusted] = [
            self.adjusted(whole, text) for text in (None, *people.alternatives)
        ]

    def adjusted(self, cells: Cells, alternative: str | None = None) -> Adjusted:
        people = self.people
        controls = people.controls if alternative is None else people.alternatives[alternative]
        if self.request.controlling.adjust == "formula":
            return Adjusted(cells, controls, controls.design.regressors)
        needs_trend = self.fits_the_trend or people.verified  # which helps to impute labels
        outcome = people.outcome.values if needs_trend else None
        return Adjusted.of(cells, controls, outcome, self.fits_the_trend)

    @abstractmethod
    def compare(self, adjusted: Adjusted) -> Comparison:
        """The adjusted gaps, with their verdicts."""

    @abstractmethod
    def describe(self, comparison: Comparison) -> None:
        """Add the figures that do not depend on the covariates."""

    @abstractmethod
    def review(self, main: Comparison) -> Review:
        """Add what only the audit's own regression reports, and check it."""
