"""The recorded rate and a classifier's measures, among all the people or those of one section."""

import numpy as np

from biaslab.auditing.chances.imputation import Imputed
from biaslab.auditing.data.people import People
from biaslab.auditing.design.proportions import joint_draws
from biaslab.auditing.regression.fitting import Draws, Method, against_reference
from biaslab.auditing.regression.noise import AS_RECORDED
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import AUC, AUC_GAP, RATE, SELECTION_RATE
from biaslab.inference.samplers.base import CHAINS

from . import classifier, recorded
from .estimates import Estimates
from .scores import area_under_curve


def with_contrasts(rate: np.ndarray) -> Draws:
    ratio = rate / np.maximum(rate[..., :1], 1e-300)
    return {RATE: rate, comparisons.GAP: against_reference(rate), comparisons.RATIO: ratio}


def add_rates(
    estimates: Estimates, people: People, method: Method, imputed: Imputed | None
) -> None:
    generator = np.random.default_rng([method.seed, 2])
    shape, proportions = (CHAINS, method.effort.draws), estimates.proportions
    is_corrected = method.noise is not AS_RECORDED
    estimates.exact |= recorded.recorded_figures(proportions, method.prob, is_corrected)
    (rate,) = joint_draws([proportions[RATE]], generator, shape)
    estimates.add_unadjusted(with_contrasts(rate), estimates.domain)
    if not people.prediction:
        return
    cells = classifier.Cells.drawn(people, estimates.domain, generator, shape)
    as_recorded = true = cells.as_recorded()
    if imputed:
        true = classifier.measures(imputed.cells.sum((1, 2)), imputed.cells.sum(1)[:, 1])
    elif is_corrected:
        errors = (
            estimates.draws[comparisons.FALSELY_RECORDED],
            estimates.draws[comparisons.UNRECORDED],
        )
        true = cells.corrected(*errors, bool(people.verified))
    true[SELECTION_RATE] = as_recorded[SELECTION_RATE]  # which no label affects
    for measure in comparisons.MEASURES:
        draws = classifier.with_gaps({measure: true[measure]}, proportions)
        if is_corrected:
            naive = classifier.with_gaps({measure: as_recorded[measure]}, proportions)
            draws |= {estimand.naive: values for estimand, values in naive.items()}
        estimates.add_unadjusted(draws, proportions[measure].domain)


def add_areas(
    estimates: Estimates, people: People, method: Method, imputed: Imputed | None
) -> None:
    area = area_under_curve(people, estimates.domain)
    estimates.proportions = {**estimates.proportions, AUC: area}
    (draws,) = joint_draws(
        [area], np.random.default_rng([method.seed, 4]), (CHAINS, method.effort.draws)
    )
    draws, names = np.where(area.size > 0, draws, np.nan), (AUC, AUC_GAP)
    if imputed and imputed.auc is not None:
        true = {AUC: imputed.auc, AUC_GAP: against_reference(imputed.auc)}
        estimates.add_unadjusted(true, estimates.domain)
        names = (AUC.naive, AUC_GAP.naive)
    estimates.add_unadjusted(
        dict(zip(names, (draws, against_reference(draws)), strict=True)), estimates.domain
    )
    estimates.exact |= zip(names, (area.levels(method.prob), area.gaps(method.prob)), strict=True)
