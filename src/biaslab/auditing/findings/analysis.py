"""One set of covariates, analysed: the estimates, the verdicts, and each group's record."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from biaslab.auditing.chances import verification
from biaslab.auditing.data.people import REFERENCE, People
from biaslab.auditing.design.proportions import figures_for, one_group
from biaslab.auditing.families.binary import estimate_binary
from biaslab.auditing.families.normal import estimate_numeric
from biaslab.auditing.measures.estimates import Estimates
from biaslab.auditing.regression.fitting import Method, all_converged
from biaslab.auditing.regression.noise import Noise, assumed_noise
from biaslab.auditing.request import Request
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AUC, FPR, RATE, SELECTION_RATE, TPR
from biaslab.estimands.summaries import Record
from biaslab.inference.samplers.base import Effort

from . import judging


class Analysis(NamedTuple):
    """The estimates for one set of covariates, and what is concluded from them.

    Attributes:
        method: How the regressions were fitted.
        estimates: The fits, and every quantity computed from them.
        verdicts: Which groups differ from the reference.
        groups: Each group's record, as the summary holds it.
        objection: Why the correction for label errors cannot hold, if it cannot.
        resting: For each group, whether its correction rests on the prior and not on data.
    """

    method: Method
    estimates: Estimates
    verdicts: judging.Verdicts
    groups: dict[str, Record]
    objection: str | None
    resting: np.ndarray


def analyse(
    people: People, request: Request, effort: Effort, announce: Callable[[str], None]
) -> Analysis:
    noise = assumed_noise(request, people)
    # Gradient samplers would crawl for minutes, and then diverge or have their result withheld.
    if people.design.far_out or verification.is_hopeless(people, noise):
        effort = effort._replace(without_gradients=effort.sampler == "auto")
    method = Method(request.link, noise, effort, request.seed, request.prob)
    estimates = (estimate_numeric if people.amount else estimate_binary)(people, method, announce)
    announce("Summarising")
    objection = _objection(people, estimates, method.noise)
    resting = _resting_on_prior(people, estimates, method.noise)
    verdicts, groups = judging.judge(people, estimates, method), _groups(people, estimates, request)
    verified = people.count(people.checked)
    for group, record in enumerate(groups.values()):
        if people.verified:
            record |= {"verified": int(verified[group]), "rests_on_prior": resting[group]}
        record |= judging.conclusions_of(record, verdicts, group)
    judging.withdraw_doubted(groups, bool(objection) or not all_converged(estimates.fits), resting)
    return Analysis(method, estimates, verdicts, groups, objection, resting)


def _objection(people: People, estimates: Estimates, noise: Noise) -> str | None:
    objection = verification.objection(people)
    if noise.fixed and not objection:
        return verification.impossible_rate(people, noise, estimates.proportions[RATE])
    return objection


def _resting_on_prior(people: People, estimates: Estimates, noise: Noise) -> np.ndarray:
    if not people.verified:
        return np.zeros(len(people.levels), bool)
    errors = (comparisons.FALSELY_RECORDED, comparisons.UNRECORDED)
    spreads = np.array([estimates.draws[error].std((0, 1)) for error in errors])
    return verification.resting_on_prior(people, noise, spreads)


def _groups(people: People, estimates: Estimates, request: Request) -> dict[str, Record]:
    figures = {
        estimand: estimates.figures(estimand, request.prob)
        for estimand in comparisons.BY_FAMILY[request.family].values()
        if estimand in estimates.draws
    }
    observed = _observed(people, estimates)
    records = {}
    for group, level in enumerate(people.levels):
        counts = {name: values[group] for name, values in observed.items()}
        record: Record = {name: counts[name] for name in ("n", "positives") if name in counts}
        record |= {"dropped": people.loss.by_group.get(level, 0), "observed": counts}
        record |= figures_for(figures, group)
        if people.amount and group != REFERENCE:
            record |= _numeric_gap(estimates, group, request.limit)
        records[level] = record
    return records


def _numeric_gap(estimates: Estimates, group: int, limit: float | None) -> Record:
    """Each covariate's part of a group's gap, and the probability that the rest exceeds `limit`."""
    parts = {name: one_group(fields, group) for name, fields in estimates.explained.items()}
    p_over_limit = None
    if (percent := estimates.draws.get(comparisons.GAMMA_PERCENT)) is not None:
        p_over_limit = (abs(percent[..., group]) > 100 * float(limit or 0)).mean()
    return {"explained_by": parts, "p_over_limit": p_over_limit}


def _observed(people: People, estimates: Estimates) -> dict[str, np.ndarray]:
    """Plain counts, which no weight, prior or seed moves."""
    sizes = people.count()
    if people.amount:
        return {"n": sizes.astype(int), "average": people.count(people.outcome.values) / sizes}
    tallies = {
        m: proportion.counted for m, proportion in estimates.proportions.items() if m is not AUC
    }
    counted = {
        "positives": RATE,
        "selected": SELECTION_RATE,
        "true_positives": TPR,
        "false_positives": FPR,
    }
    hits = {name: tallies[m].hits.astype(int) for name, m in counted.items() if m in tallies}
    return {"n": sizes.astype(int), **hits, **{m.name: tally.rate for m, tally in tallies.items()}}
