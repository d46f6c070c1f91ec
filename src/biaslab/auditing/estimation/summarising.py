"""From draws and counts to an audit's summary, after which no row is needed."""

from collections.abc import Mapping, Sequence

import numpy as np

from biaslab._core.provenance import versions
from biaslab.auditing.data.people import People
from biaslab.auditing.request import Request
from biaslab.auditing.summary import INCONCLUSIVE, Record, Summary
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import ESTIMANDS, FPR, GAMMA, RATE, SELECTION_RATE, TPR, Estimand
from biaslab.estimands.summaries import estimate, plain
from biaslab.models.regression.measurement import ERRORS, FALSE_NEGATIVE, FALSE_POSITIVE

from . import cautions, judging, verification
from .checking import predictive_check
from .conclusions import Verdict
from .estimates import Estimates
from .impact import impact_rows
from .noise import AS_RECORDED, Noise
from .recorded import Interval

ByGroup = Mapping[str, np.ndarray]  # an estimate's fields


def summarise(
    request: Request,
    file_name: str | None,
    people: People,
    noise: Noise,
    estimates: Estimates,
    as_recorded: Sequence[Verdict],
) -> Summary:
    converged = all(fit.sample.converged for fit in estimates.fits.values())
    objection = verification.objection(people) or verification.impossible_rate(
        people, noise, estimates.shares[RATE]
    )
    withheld = objection or (None if converged else _why_unconverged(people))
    resting = np.zeros(len(people.levels), bool)
    if people.verified:
        errors = (comparisons.FALSELY_RECORDED, comparisons.UNRECORDED)
        spreads = np.array([estimates.draws[error].std((0, 1)) for error in errors])
        resting = verification.resting_on_prior(people, noise, spreads)
    judged = {GAMMA: as_recorded}
    if noise is not AS_RECORDED:
        judged = {
            GAMMA: judging.on_true_labels(people, estimates, request.prob),
            GAMMA.naive: as_recorded,
        }
    if people.prediction:
        judged |= judging.on_error_rates(estimates, request.prob)

    groups = _groups(people, estimates, request.prob)
    verified = people.count(people.checked)
    for at, group in enumerate(groups.values()):
        if people.verified:
            group |= {
                "verified": int(verified[at]),
                "rests_on_prior": resting[at],
            }
        if at:
            group |= _conclusions(
                group,
                {q: found[at] for q, found in judged.items()},
                bool(withheld or resting[[0, at]].any()),
            )

    check = predictive_check(estimates.main, people.levels, request.prob)
    influence = cautions.prior_influence(noise, estimates)
    technical = list(cautions.for_the_analyst(people, estimates, check, influence))
    general = [f"No finding is given, because {objection}."] * bool(objection)
    general += cautions.for_every_reader(people, request.where, resting)
    return Summary(
        settings=request.given,
        file_name=file_name,
        outcome=str(people.outcome),
        positive=people.outcome.positive,
        negative=people.outcome.negative,
        prediction=str(people.prediction) if people.prediction else None,
        verified=str(people.verified) if people.verified else None,
        verified_by=list(people.selection),
        grouping=[tally.attribute for tally in people.decisions[:-1] or people.decisions],
        controlled_for=list(dict.fromkeys(people.design.terms.tolist())),
        groups=plain(groups),
        impact=list(impact_rows(people.decisions, request.favourable)),
        correction=_correction(people, noise),
        errors_seen=_errors_seen(people, noise),
        withheld=withheld,
        dropped_by_group=people.loss.by_group,
        missing_tokens=plain(people.loss.by_token),
        warnings=[*general, *technical],
        technical_warnings=technical,
        predictive_check=plain(check.to_dict("records")),
        prior_influence=plain(influence),
        diagnostics={
            name: plain(
                {
                    "sampler": sample.sampler,
                    "ess": sample.ess.min(),
                    "r_hat": sample.r_hat.max(),
                    "divergences": sample.divergences,
                    "converged": sample.converged,
                }
            )
            for name, (_, _, sample) in estimates.fits.items()
        },
        versions=versions(),
    )


def _why_unconverged(people: People) -> str:
    failure = "the sampler did not converge, so the figures cannot be trusted"
    if people.design.far_out:
        return f"{failure}. The likely cause is the far-out value of {people.design.far_out}"
    if people.verified:
        return f"{failure}. Verify more rows, of both recorded labels, or merge small groups"
    return f"{failure}. Use fewer covariates, merge small groups, or ask for more draws"


def _groups(people: People, estimates: Estimates, prob: float) -> dict[str, Record]:
    exact = _recorded(estimates, prob)
    figures = {
        estimand: exact[estimand].as_estimates(prob)
        if estimand in exact
        else _of_draws(estimates.draws[estimand], prob)
        for estimand in ESTIMANDS.values()
        if estimand in estimates.draws
    }
    groups = {}
    for at, level in enumerate(people.levels):
        cases, size = (int(counts[at]) for counts in estimates.shares[RATE])
        observed: Record = {"n": size, "positives": cases}
        if people.prediction:
            counted = {"selected": SELECTION_RATE, "true_positives": TPR, "false_positives": FPR}
            observed |= {name: int(estimates.shares[m].hits[at]) for name, m in counted.items()}
        observed |= {measure.name: share.rate[at] for measure, share in estimates.shares.items()}
        group = {
            "n": size,
            "positives": cases,
            "dropped": people.loss.by_group.get(level, 0),
            "observed": observed,
        }
        for estimand, fields in figures.items():
            if at or not estimand.contrast:
                found = {field: values[at] for field, values in fields.items()}
                group[estimand.name] = None if np.isnan(found["mean"]) else found
        groups[level] = group
    return groups


def _recorded(estimates: Estimates, prob: float) -> dict[Estimand, Interval]:
    """The quantities that are plain ratios of counts."""
    rate = estimates.shares[RATE].interval(prob)
    found = {RATE: rate, comparisons.GAP: rate.gaps(), comparisons.RATIO: rate.ratios()}
    for measure in set(estimates.shares) - {RATE}:
        interval = estimates.shares[measure].interval(prob)
        for estimand, figures in ((measure, interval), (measure.gap, interval.gaps())):
            found[estimand.naive] = figures
            if measure is SELECTION_RATE or "corrected" not in estimates.fits:
                found[estimand] = figures
    return found


def _of_draws(draws: np.ndarray, prob: float) -> ByGroup:
    flat = draws.reshape(-1, draws.shape[-1])
    found = estimate(flat, prob, 0)
    # A very long tail can drag a mean out of its own interval, and then the median says more.
    if (outside := (found["mean"] < found["lower"]) | (found["mean"] > found["upper"])).any():
        found["mean"] = np.where(outside, np.median(flat, axis=0), found["mean"])
    return found


def _conclusions(group: Record, judged: Mapping[Estimand, Verdict], doubted: bool) -> Record:
    said = {
        estimand.name: INCONCLUSIVE if doubted and estimand != GAMMA.naive else verdict.conclusion
        for estimand, verdict in judged.items()
    }
    if FPR not in judged:
        return {"conclusion": said[GAMMA.name], "conclusions": said}
    clear = [measure for measure in judging.ERROR_RATES if said[measure.name] != INCONCLUSIVE]
    largest = max(clear, key=lambda measure: abs(group[measure.gap.name]["mean"]), default=FPR)
    return {"conclusion": said[largest.name], "conclusions": said}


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
