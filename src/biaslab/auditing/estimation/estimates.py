"""Every fit that an audit needs, and the draws of every quantity."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import GAMMA, SELECTION_RATE, Estimand
from biaslab.inference.samplers.base import CHAINS, Effort

from . import classifier
from .averages import Totals, averages
from .imputation import impute
from .noise import AS_RECORDED, Noise
from .recorded import Share, recorded_shares
from .regression import (
    Draws,
    Fitted,
    against_reference,
    fitted,
    regression_for,
    rows_for,
    with_reference,
)


class Estimates(NamedTuple):
    """`fits` are "naive" and perhaps "corrected" and "sceptical". `main` predicts recorded labels.

    `beta` holds the covariates' coefficients in their own units.
    """

    fits: Mapping[str, Fitted]
    main: Fitted
    draws: Draws
    beta: np.ndarray
    shares: Mapping[Estimand, Share]


class _Effects(NamedTuple):
    draws: Draws
    totals: Totals
    beta: np.ndarray


def estimate_all(
    people: People,
    link: str,
    noise: Noise,
    effort: Effort,
    seed: int,
    announce: Callable[[str], None],
) -> Estimates:
    if people.design.far_out:  # gradient samplers would crawl for minutes, and then diverge
        effort = effort._replace(without_gradients=effort.sampler == "auto")

    def fit(under: Noise) -> Fitted:
        return fitted(
            regression_for(people, link, under), rows_for(people, under), under, effort, seed
        )

    announce("Fitting the labels as recorded")
    fits = {"naive": (main := fit(AS_RECORDED))}
    announce("Averaging over the people")
    naive = effects = _effects(main, main.thetas, seed)
    draws, flagged = dict(naive.draws), None
    if noise is not AS_RECORDED:
        announce("Correcting for label errors")
        if people.selection:
            fits["corrected"], thetas, totals, flagged = impute(
                people, main.regression, noise, effort, seed
            )
            effects = _effects(main, thetas, seed)._replace(totals=totals)
        else:
            fits["corrected"] = main = fit(noise)
            effects = _effects(main, main.thetas, seed)
        draws = effects.draws | effects.totals.label_errors
        draws |= {
            q.naive: values
            for q, values in naive.draws.items()
            if q.naive.name in comparisons.ESTIMANDS
        }
    else:
        draws[comparisons.FROM_ERRORS] = np.zeros_like(draws[GAMMA])
    if noise.guessed:
        announce("Trying a sceptical prior")
        fits["sceptical"] = fit(noise.sceptical())
        draws[comparisons.SCEPTICAL_GAMMA] = with_reference(fits["sceptical"].draws["gamma"])

    shares, generator = recorded_shares(people), np.random.default_rng([seed, 2])
    rate = shares[comparisons.RATE].draws(generator, (CHAINS, effort.draws))
    draws |= {
        comparisons.RATE: rate,
        comparisons.GAP: against_reference(rate),
        comparisons.RATIO: rate / rate[..., :1],
    }
    if people.prediction:
        cells = classifier.cell_shares(people, generator, (CHAINS, effort.draws))
        measures = recorded = classifier.with_gaps(classifier.as_recorded(cells), shares)
        if noise is not AS_RECORDED:
            errors = (draws[comparisons.FALSELY_RECORDED], draws[comparisons.UNRECORDED])
            true = (
                classifier.of_totals(effects.totals, flagged)
                if flagged
                else classifier.corrected(people, cells, *errors, generator)
            )
            del true[SELECTION_RATE]  # which no label affects
            measures = (
                recorded
                | classifier.with_gaps(true, shares)
                | {m.naive: v for m, v in recorded.items()}
            )
        draws |= measures
    return Estimates(fits, main, draws, effects.beta @ people.design.to_units, shares)


def _effects(fit: Fitted, thetas: np.ndarray, seed: int) -> _Effects:
    coefficients = fit.regression.process.unpack(thetas.reshape(CHAINS, -1, thetas.shape[-1]))
    draws, totals = averages(fit.regression, fit.posterior.rows, thetas, seed)
    draws[GAMMA] = with_reference(coefficients["gamma"])
    if fit.regression.family.link == "logit":
        draws[comparisons.ODDS_RATIO] = np.exp(draws[GAMMA])
    return _Effects(draws, totals, coefficients["beta"])
