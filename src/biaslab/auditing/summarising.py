"""From an audit's analysis to its summary, after which no row is needed."""

import numpy as np

from biaslab._core.provenance import versions
from biaslab.estimands.comparisons import GAMMA
from biaslab.estimands.summaries import Record, plain

from .adjustment.overlap import poor_overlap
from .analysis import IN_A_SECTION, IN_A_SET, Analysis
from .data.people import Controls, People
from .families.family import Comparison, Section
from .findings import cautions
from .findings.judging import withdraw_doubted
from .recipe import settings_of
from .summary import Summary


def summarise(file_name: str | None, people: People, analysis: Analysis) -> Summary:
    request, main, review, _, within = analysis
    fits, levels = analysis.fits, people.levels
    converged = all(fit.record["converged"] for fit in fits.values())
    withheld = review.objection or (None if converged else _why_unconverged(people))
    groups, sets, sections = analysis.records(main.sections[0], levels), _sets(people, analysis), {}
    for level, record in groups.items():
        record["dropped"] = people.loss.by_group.get(level, 0)
    if within and people.by:
        records = (analysis.records(section, levels, IN_A_SECTION) for section in within.sections)
        sections = dict(zip(people.by.levels, records, strict=True))
    for each in (groups, *sections.values(), *(each["groups"] for each in sets)):
        withdraw_doubted(each, bool(withheld), review.resting)

    overlap = list(poor_overlap(main.adjusted, levels))
    general = [f"No finding is given, because {review.objection}."] if review.objection else []
    general += cautions.for_every_reader(people, request.reading.where, review.resting)
    general += [*review.warnings, *cautions.about_overlap(overlap, people)]
    reversals, variations = ([], []) if withheld else review.variations
    general += cautions.about_reversals(reversals, people)
    technical = list(dict.fromkeys(text for fit in fits.values() for text in fit.warnings))
    technical += review.technical_warnings
    return Summary(
        settings=settings_of(request),
        file_name=file_name,
        outcome=str(people.outcome),
        positive=people.outcome.positive,
        negative=people.outcome.negative,
        prediction=str(people.prediction) if people.prediction else None,
        verified=str(people.verified) if people.verified else None,
        verified_by=_informing(people, analysis),
        grouping=people.grouping,
        controlled_for=_terms(people.controls),
        groups=plain(groups),
        withheld=withheld,
        dropped_by_group=people.loss.by_group,
        missing_tokens=plain(people.loss.by_token),
        warnings=[*general, *technical],
        technical_warnings=technical,
        predictive_check=plain(review.check),
        diagnostics={name: fit.record for name, fit in fits.items()},
        versions=versions(),
        design=_design(people, main),
        by=plain(sections),
        reversals=plain(reversals),
        variations=plain(variations),
        covariate_sets=plain(sets),
        adjustment=plain(_adjustment(people, main, overlap)),
        **review.details,
    )


def _terms(controls: Controls) -> list[str]:
    return list(dict.fromkeys(controls.design.terms.tolist()))


def _sets(people: People, analysis: Analysis) -> list[Record]:
    """The sets of `compare`, if there are any, and then the audit's own."""

    def described(text: str, comparison: Comparison) -> Record:
        (section,) = comparison.sections
        on_gamma = {GAMMA: section.verdicts[GAMMA]}
        counts = [{"n": record["n"]} for record in section.plain]
        groups = analysis.records(
            Section(section.estimates, counts, on_gamma), people.levels, IN_A_SET
        )
        terms = _terms(comparison.adjusted.controls)
        return {"covariates": text, "controlled_for": terms, "groups": groups}

    own = (analysis.request.controlling.covariates or "1", analysis.main)
    others = list(analysis.alternatives.items())
    return [described(*each) for each in (*others, own)] if others else []


def _informing(people: People, analysis: Analysis) -> list[str]:
    """What may have decided which rows were verified, besides the group, covariates and record."""
    if not people.verified:
        return []
    if people.selection.by_truth:
        return [people.verified.column]
    names = [people.prediction and people.prediction.column, people.score and people.score.title]
    names += [people.by and people.by.title, *analysis.request.design.given]
    compared = (name for each in people.alternatives.values() for name in each.variables)
    names += [name for name in compared if name not in people.controls.variables]
    return list(dict.fromkeys([*people.selection.named, *(str(name) for name in names if name)]))


def _adjustment(people: People, main: Comparison, overlap: list[Record]) -> Record | None:
    if not main.adjusted.own:
        return None
    basis = main.adjusted.balance.basis if main.adjusted.balance else None
    return {
        "curves": [name for name in people.controls.variables if basis and name in basis.curves],
        "products": [list(pair) for pair in basis.products] if basis else [],
        "variables": list(people.controls.variables),
        "reweighted": main.adjusted.cells.complete.survey is not people.survey,
        "poor_overlap": overlap,
    }


def _design(people: People, main: Comparison) -> Record | None:
    survey = people.survey
    if survey.is_simple:
        return None
    dof = main.sections[0].estimates.adjusted.dof
    return plain(
        {
            "strata": len(np.unique(survey.stratum)),
            "clusters": None if survey.cluster is None else len(np.unique(survey.cluster)),
            "effective_size": survey.weights.sum(),
            "degrees_of_freedom": dict(zip(people.levels[1:], dof[1:], strict=True)),
        }
    )


def _why_unconverged(people: People) -> str:
    failure = "the sampler did not converge, so the figures cannot be trusted"
    if people.design.far_out:
        return f"{failure}. The likely cause is the far-out value of {people.design.far_out}"
    if people.verified:
        return f"{failure}. Verify more rows, of both recorded labels, or merge small groups"
    return f"{failure}. Use fewer covariates, merge small groups, or ask for more draws"
