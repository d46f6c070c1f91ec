"""Chances that follow from error rates which hold throughout each group."""

from collections.abc import Mapping

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.regression.fitting import Fitted, Method, fitted, flat
from biaslab.auditing.regression.noise import Noise
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import LINK_SCALE, Binary
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.measurement import ERRORS
from biaslab.models.regression.model import Regression

from .chances import Chances
from .predictors import Predictors

LEAST_SIGNAL = 0.02


def from_error_rates(people: People, fit: Fitted) -> Chances:
    """These need no model of who is a case. They are right on average, and may pass 0 or 1."""

    def unbiased(columns: Mapping[str, np.ndarray], draws: np.ndarray) -> np.ndarray:
        # E[recorded] = fp + (1 - fp - fn) true
        false_positive, false_negative = _of_rows(draws, columns["group"])
        signal = np.maximum(1 - false_positive - false_negative, LEAST_SIGNAL)
        return (columns["Y"][:, None] - false_positive) / signal

    rates, columns = fit.error_rates, {"group": people.group, "Y": people.outcome.values}
    draws = rates.reshape(len(rates), -1)
    return Chances(unbiased, columns, draws, fit.coupling, fit.diagnostics, rates)


def from_joint_model(
    people: People, predictors: Predictors, noise: Noise, method: Method
) -> Chances:
    """The true label is regressed on all that is known, and then recorded at constant rates."""
    assert people.verified
    groups, link = len(people.levels), Link(method.link)
    # The regression's slopes share one prior, so each column's size sets its own.
    X = predictors.of_the_true_label / (2 * LINK_SCALE["logit"])
    columns = {"X": X, "Y": people.outcome.values}
    columns |= {"checked": people.checked, "verified": people.verified.values}
    regression = Regression(Binary(method.link), FreeEffects(groups), X.shape[1], noise.measurement)
    # Unverified rows inform this fit too, so even independent people need its coupling.
    domain = Domain(people.survey, people.group, groups, people.known.outcome).reweighted(1.0)
    fit = fitted(regression, columns, domain, method, noise)

    def posterior(columns: Mapping[str, np.ndarray], draws: np.ndarray) -> np.ndarray:
        levels, slopes, rates = np.split(draws, [groups, -len(ERRORS) * groups], axis=1)
        prior = link.cdf(levels.T[columns["group"]] + columns["X"] @ slopes.T, np)
        chances = given_the_record(prior, columns["Y"][:, None], *_of_rows(rates, columns["group"]))
        return np.where(columns["checked"][:, None], columns["verified"][:, None], chances)

    rates, (levels, slopes, _) = fit.error_rates, fit.coefficients
    draws = np.hstack([flat(levels), flat(slopes), rates.reshape(len(rates), -1)])
    known = columns | {"group": people.group}
    return Chances(posterior, known, draws, fit.coupling, fit.diagnostics, rates)


def given_the_record(
    prior: np.ndarray, recorded: np.ndarray, false_positive: np.ndarray, false_negative: np.ndarray
) -> np.ndarray:
    """The chance of a true case, by Bayes's rule."""
    prior = prior.clip(1e-12, 1 - 1e-12)
    as_case = prior * np.where(recorded, 1 - false_negative, false_negative)
    as_other = (1 - prior) * np.where(recorded, false_positive, 1 - false_positive)
    return as_case / (as_case + as_other)


def _of_rows(rates: np.ndarray, group: np.ndarray) -> np.ndarray:
    """From (draws, error and group) to (error, rows, draws)."""
    return rates.T.reshape(len(ERRORS), -1, len(rates))[:, group].clip(0, 1)
