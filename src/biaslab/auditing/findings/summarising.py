"""From an audit's analyses to its summary, after which no row is needed."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from biaslab._core.provenance import versions
from biaslab.auditing.chances import verification
from biaslab.auditing.data.people import Controls, People
from biaslab.auditing.measures import scores
from biaslab.auditing.measures.impact import impact_rows
from biaslab.auditing.regression.fitting import Fitted, all_converged
from biaslab.auditing.regression.noise import AS_RECORDED, Noise
from biaslab.auditing.request import Request
from biaslab.auditing.summary import Summary
from biaslab.estimands.comparisons import EFFECT, GAMMA, GAMMA_PERCENT
from biaslab.estimands.summaries import Record, plain
from biaslab.inference.sample import Sample
from biaslab.models.regression.measurement import ERRORS, FALSE_NEGATIVE, FALSE_POSITIVE

from . import cautions, judging
from .analysis import Analysis
from .checking import predictive_check
from .reversals import reversals
from .within import Within

COMPARED = (GAMMA.name, EFFECT.name, GAMMA_PERCENT.name)


def summarise(
    request: Request,
    file_name: str | None,
    people: People,
    analysis: Analysis,
    within: Within | None,
    alternatives: Mapping[str, Analysis],
) -> Summary:
    estimates, noise = analysis.estimates, analysis.method.noise
    fits = _every_fit(analysis, within, alternatives)
    withheld = analysis.objection or (None if all_converged(fits) else _why_unconverged(people))
    groups = _with_calibration(analysis, people, request.prob) if people.score else analysis.groups
    sets = _covariate_sets(request, people, analysis, alternatives)
    sections = within.sections if within else {}
    # An analysis knows only of its own fits, but a doubt about any fit withholds every finding.
    for records in (groups, *sections.values(), *(each["groups"] for each in sets)):
        judging.withdraw_doubted(records, bool(withheld), analysis.resting)

    check = (
        pd.DataFrame() if people.amount else predictive_check(people, estimates.main, request.prob)
    )
    influence = cautions.prior_influence(noise, estimates)
    technical = list(cautions.unconverged(fits.values()))
    technical += cautions.for_the_analyst(people, estimates, check, influence)
    opposed = [] if withheld else list(reversals(people, fits["naive"], 1 - request.prob))
    general = _general_warnings(request, people, analysis, opposed)
    thresholds = scores.thresholds(people, estimates.domain, request.prob) if people.score else ()
    return Summary(
        settings=request.given,
        file_name=file_name,
        outcome=str(people.outcome),
        positive=people.outcome.positive,
        negative=people.outcome.negative,
        prediction=str(people.prediction) if people.prediction else None,
        verified=str(people.verified) if people.verified else None,
        verified_by=list(people.selection),
        grouping=people.grouping,
        controlled_for=_terms(people.controls),
        groups=plain(groups),
        impact=list(impact_rows(people.decisions, request.favourable)) if people.decisions else [],
        correction=_correction(people, noise),
        errors_seen=_errors_seen(people, noise),
        withheld=withheld,
        dropped_by_group=people.loss.by_group,
        missing_tokens=plain(people.loss.by_token),
        warnings=[*general, *technical],
        technical_warnings=technical,
        predictive_check=plain(check.to_dict("records")),
        prior_influence=plain(influence),
        diagnostics={name: _diagnostics(fit.sample) for name, fit in fits.items()},
        versions=versions(),
        design=_design(people, analysis),
        is_logarithm=bool(people.amount and people.amount.to_natural_log),
        thresholds=plain(list(thresholds)),
        by=plain(sections),
        reversals=plain(opposed),
        covariate_sets=plain(sets),
    )


def _every_fit(
    analysis: Analysis, within: Within | None, alternatives: Mapping[str, Analysis]
) -> dict[str, Fitted]:
    fits = analysis.estimates.fits | ({"by": within.fit} if within else {})
    for text, other in alternatives.items():
        fits |= {f"{name} ({text})": fit for name, fit in other.estimates.fits.items()}
    return fits


def _with_calibration(analysis: Analysis, people: People, prob: float) -> dict[str, Record]:
    by_group = scores.calibration(people, analysis.estimates.domain, prob)
    return {
        level: record | {"calibration": bands}
        for (level, record), bands in zip(analysis.groups.items(), by_group, strict=True)
    }


def _general_warnings(
    request: Request, people: People, analysis: Analysis, opposed: Sequence[Record]
) -> Iterator[str]:
    if analysis.objection:
        yield f"No finding is given, because {analysis.objection}."
    yield from cautions.for_every_reader(people, request.where, analysis.resting)
    yield from cautions.about_reversals(opposed, people)


def _covariate_sets(
    request: Request, people: People, analysis: Analysis, alternatives: Mapping[str, Analysis]
) -> list[Record]:
    """The sets of `compare`, if there are any, and then the audit's own."""
    if not alternatives:
        return []
    sets = [
        _covariate_set(text, people.alternatives[text], other.groups)
        for text, other in alternatives.items()
    ]
    return [*sets, _covariate_set(request.covariates or "1", people.controls, analysis.groups)]


def _terms(controls: Controls) -> list[str]:
    return list(dict.fromkeys(controls.design.terms.tolist()))


def _covariate_set(text: str, controls: Controls, groups: Mapping[str, Record]) -> Record:
    kept = (*COMPARED, "n", "conclusion")
    records = {
        level: {name: group[name] for name in kept if name in group}
        | ({"conclusion": group["conclusions"][GAMMA.name]} if "conclusions" in group else {})
        for level, group in groups.items()
    }
    return {"covariates": text, "controlled_for": _terms(controls), "groups": records}


def _diagnostics(sample: Sample) -> Record:
    figures = {"sampler": sample.sampler, "ess": sample.ess.min(), "r_hat": sample.r_hat.max()}
    return plain(figures | {"divergences": sample.divergences, "converged": sample.converged})


def _design(people: People, analysis: Analysis) -> Record | None:
    survey = people.survey
    if survey.is_simple:
        return None
    dof = dict(zip(people.levels[1:], analysis.estimates.adjusted.dof[1:], strict=True))
    return plain(
        {
            "strata": len(np.unique(survey.stratum)),
            "clusters": None if survey.cluster is None else len(np.unique(survey.cluster)),
            "effective_size": survey.weights.sum(),
            "degrees_of_freedom": dof,
        }
    )


def _why_unconverged(people: People) -> str:
    failure = "the sampler did not converge, so the figures cannot be trusted"
    if people.design.far_out:
        return f"{failure}. The likely cause is the far-out value of {people.design.far_out}"
    if people.verified:
        return f"{failure}. Verify more rows, of both recorded labels, or merge small groups"
    return f"{failure}. Use fewer covariates, merge small groups, or ask for more draws"


def _correction(people: People, noise: Noise) -> str | None:
    if noise is AS_RECORDED:
        return None
    return "verified" if people.verified else "guessed" if noise.guessed else "given"


def _errors_seen(people: People, noise: Noise) -> list[str]:
    seen = {rate.error for rate in noise.given if noise.fixed.get(rate) != 0}
    if people.verified:
        cells = verification.agreement(people).sum(-1)
        seen |= {e for e, n in ((FALSE_POSITIVE, cells[0, 1]), (FALSE_NEGATIVE, cells[1, 0])) if n}
    return [error for error in ERRORS if error in seen]
