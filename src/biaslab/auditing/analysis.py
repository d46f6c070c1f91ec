"""Running an audit's regressions: its own, those of `compare`, and that within levels of `by`."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AUC, AUC_GAP, EFFECT, GAMMA, GAMMA_PERCENT, MEASURES
from biaslab.estimands.summaries import Record
from biaslab.inference import engine

from .adjustment.adjusted import Cells
from .adjustment.completion import completed
from .chances.verification import is_hopeless
from .data.people import People
from .design.proportions import figures_for
from .families.catalogue import FAMILIES
from .families.family import Comparison, Review, Section
from .findings.judging import conclusions_of
from .regression.fitting import Diagnostics, Method
from .request import Request

IN_A_SET = {each.name for each in (GAMMA, EFFECT, GAMMA_PERCENT)}
IN_A_SECTION = IN_A_SET | {each.name for each in (AUC, AUC_GAP, *MEASURES)}
IN_A_SECTION |= {measure.gap.name for measure in MEASURES}


class Analysis(NamedTuple):
    """`alternatives` are by their text. The `request` has the family's defaults filled in."""

    request: Request
    main: Comparison
    review: Review
    alternatives: dict[str, Comparison]
    within: Comparison | None

    @property
    def fits(self) -> dict[str, Diagnostics]:
        fits = dict(self.main.fits)
        for name, fit in self.within.fits.items() if self.within else ():
            fits["by" if name in ("naive", "corrected") else f"{name} (by)"] = fit
        for text, other in self.alternatives.items():
            fits |= {f"{name} ({text})": fit for name, fit in other.fits.items()}
        return fits

    def records(
        self, section: Section, levels: list[str], wanted: Collection[str] | None = None
    ) -> dict[str, Record]:
        """Each group's record, as the JSON has it."""
        estimates, prob = section.estimates, self.request.computation.prob
        figures = {
            estimand: estimates.figures(estimand, prob)
            for name, estimand in comparisons.BY_FAMILY[self.request.outcome.family].items()
            if estimand in estimates.draws and (wanted is None or name in wanted)
        }
        records = (each | figures_for(figures, group) for group, each in enumerate(section.plain))
        return {
            level: record | conclusions_of(record, section.verdicts, group)
            for group, (level, record) in enumerate(zip(levels, records, strict=True))
        }


def method_for(request: Request) -> Method:
    asked = request.computation
    effort = engine.checked_effort(asked.draws, asked.sampler)
    effort = effort._replace(stops_early=asked.sampler == "auto")
    return Method(request.outcome.link, effort, asked.seed, asked.prob)


def whole_table(people: People, request: Request) -> Cells:
    """A published regression simply leaves out the rows that lack a covariate."""
    survey = completed(people) if request.controlling.adjust == "flexible" else people.survey
    return Cells.of(people, survey, np.zeros(len(people.group), int))


def analyse(
    people: People, request: Request, method: Method, announce: Callable[[str], None]
) -> Analysis:
    # Gradient samplers would crawl for minutes, and then diverge or have their result withheld.
    if people.design.far_out or is_hopeless(people):
        effort = method.effort._replace(without_gradients=method.effort.sampler == "auto")
        method = method._replace(effort=effort)
    announce("Allowing for the covariates")
    whole = whole_table(people, request)
    family = FAMILIES[request.outcome.family](people, request, method, whole)
    announce("Estimating the gaps")
    main, *others = map(family.compare, family.sets)
    family.describe(main)
    announce("Checking the model")
    review, within = family.review(main), None
    if people.by:
        announce(f"Estimating the gaps within {people.by.title}")
        cells = Cells.of(people, whole.complete.survey, people.by.section)
        family.describe(within := family.compare(family.adjusted(cells)))
    alternatives = dict(zip(people.alternatives, others, strict=True))
    return Analysis(family.request, main, review, alternatives, within)
