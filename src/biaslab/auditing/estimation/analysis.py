"""One set of covariates, analysed: the estimates, the verdicts, and each group's record."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.request import Request
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AUC, FPR, RATE, SELECTION_RATE, TPR, Estimand
from biaslab.estimands.summaries import Record
from biaslab.inference.samplers.base import Effort

from . import judging, verification
from .binary import estimate_binary
from .conclusions import Verdict
from .estimates import Estimates
from .noise import assumed_noise
from .numeric import estimate_numeric
from .regression import Method
from .sampling.proportions import one_group


class Analysis(NamedTuple):
    """`objection` says why no correction holds. That of a `resting` group rests on its prior."""

    method: Method
    estimates: Estimates
    verdicts: Mapping[Estimand, list[Verdict]]
    groups: dict[str, Record]
    objection: str | None
    resting: np.ndarray

    @property
    def converged(self) -> bool:
        return all(fit.sample.converged for fit in self.estimates.fits.values())


def analyse(
    people: People, request: Request, effort: Effort, announce: Callable[[str], None]
) -> Analysis:
    if people.design.far_out:  # gradient samplers would crawl for minutes, and then diverge
        effort = effort._replace(without_gradients=effort.sampler == "auto")
    method = Method(
        request.link, assumed_noise(request, people), effort, request.seed, request.prob
    )
    estimates = (estimate_numeric if people.amount else estimate_binary)(people, method, announce)
    announce("Summarising")
    objection, resting = verification.objection(people), np.zeros(len(people.levels), bool)
    if method.noise.fixed and not objection:
        objection = verification.impossible_rate(people, method.noise, estimates.proportions[RATE])
    if people.verified:
        errors = (comparisons.FALSELY_RECORDED, comparisons.UNRECORDED)
        spreads = np.array([estimates.draws[error].std((0, 1)) for error in errors])
        resting = verification.resting_on_prior(people, method.noise, spreads)
    verdicts, groups = judging.judge(people, estimates, method), _groups(people, estimates, request)
    found = Analysis(method, estimates, verdicts, groups, objection, resting)

    verified = people.count(people.checked)
    for at, group in enumerate(groups.values()):
        if people.verified:
            group |= {"verified": int(verified[at]), "rests_on_prior": resting[at]}
        if at:
            group |= judging.conclusions_of(group, {q: said[at] for q, said in verdicts.items()})
    judging.withdraw_doubted(groups, bool(objection) or not found.converged, resting)
    return found


def _groups(people: People, estimates: Estimates, request: Request) -> dict[str, Record]:
    figures = {
        estimand: estimates.figures(estimand, request.prob)
        for estimand in comparisons.BY_FAMILY[request.family].values()
        if estimand in estimates.draws
    }
    observed = _observed(people, estimates)
    groups = {}
    for at, level in enumerate(people.levels):
        counts = {name: values[at] for name, values in observed.items()}
        group: Record = {name: counts[name] for name in ("n", "positives") if name in counts}
        group |= {"dropped": people.loss.by_group.get(level, 0), "observed": counts}
        group |= {
            q.name: one_group(fields, at) for q, fields in figures.items() if at or not q.contrast
        }
        if at and people.amount:
            parts = estimates.explained.items()
            group["explained_by"] = {name: one_group(fields, at) for name, fields in parts}
            percent = estimates.draws.get(comparisons.GAMMA_PERCENT)
            limit = 100 * float(request.limit or 0)
            group["p_over_limit"] = (
                None if percent is None else (abs(percent[..., at]) > limit).mean()
            )
        groups[level] = group
    return groups


def _observed(people: People, estimates: Estimates) -> dict[str, np.ndarray]:
    """Plain counts, which no weight, prior or seed moves."""
    sizes = people.count()
    if people.amount:
        return {"n": sizes.astype(int), "average": people.count(people.outcome.values) / sizes}
    shares = {m: found.counted for m, found in estimates.proportions.items() if m is not AUC}
    counted = {
        "positives": RATE,
        "selected": SELECTION_RATE,
        "true_positives": TPR,
        "false_positives": FPR,
    }
    hits = {name: shares[m].hits.astype(int) for name, m in counted.items() if m in shares}
    return {"n": sizes.astype(int), **hits, **{m.name: share.rate for m, share in shares.items()}}
