"""The regression's predictions averaged over the people: effects, and the gap's parts."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from biaslab.auditing.design.domain import Domain, against_reference, on_odds_scale
from biaslab.auditing.design.linearisation import Coupling
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import Estimand
from biaslab.inference import DesignMatrix
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.measurement import Measurement
from biaslab.models.regression.model import Regression

from .fitting import Coefficients, flat, rows_of
from .predictions import KINDS, Predictor
from .subsampling import totals_by_sample


class _Averages(NamedTuple):
    """Each kind of chance `by_group`, as (kinds, draws, groups), and `everyone`'s at each gamma."""

    by_group: np.ndarray
    everyone: np.ndarray

    @property
    def reported(self) -> np.ndarray:
        """The levels and differences that an audit reports, side by side."""
        cases, as_reference = self.by_group
        differences = map(against_reference, (self.everyone, as_reference))
        return np.hstack([cases, cases - as_reference, *differences])


def averages(
    link: str,
    coefficients: Coefficients,
    X: np.ndarray,
    domain: Domain,
    generator: np.random.Generator,
    tolerance: float,
) -> dict[Estimand, np.ndarray]:
    """With the error of having sampled these people, which the coefficients' draws leave out."""
    if X.shape[1]:
        averager = _Averager(link, coefficients, X, domain, tolerance)
        by_group, everyone = averager.with_sampling_error(coefficients.coupling, generator)
        shape = coefficients.levels.shape
        (cases, as_reference), everyone = by_group.reshape(-1, *shape), everyone.reshape(shape)
    else:
        cases = everyone = Link(link).cdf(coefficients.levels, np)
        as_reference = np.broadcast_to(cases[..., :1], cases.shape)
    return {
        comparisons.EFFECT: against_reference(everyone).clip(-1, 1),
        comparisons.FROM_COVARIATES: against_reference(as_reference),
        comparisons.DIRECT: (cases - as_reference) * (np.arange(domain.groups) > 0),
    }


class _Averager:
    """`thetas` and `gamma` hold the draws' mean, and then the draws."""

    def __init__(
        self, link: str, coefficients: Coefficients, X: np.ndarray, domain: Domain, tolerance: float
    ) -> None:
        self.tolerance = tolerance
        effects = FreeEffects(domain.groups)
        self.regression = Regression(Binary(link), effects, X.shape[1], Measurement())
        self.coefficients, self.X, self.domain = coefficients, X, domain
        levels, slopes, _ = coefficients
        thetas = np.concatenate([levels[..., :1], coefficients.gamma[..., 1:], slopes], -1)
        self.thetas, self.gamma = (
            np.vstack([draws.mean((0, 1)), draws.reshape(-1, draws.shape[-1])])
            for draws in (thetas, coefficients.gamma)
        )
        self.span = np.array([self.gamma.min(), self.gamma.max()])
        self.rows = rows_of({"group": domain.group, "X": X}, domain)

    def _averages(self, predictor: Predictor, totals: np.ndarray, gamma: np.ndarray) -> _Averages:
        by_group, tried = np.split(totals, [KINDS * self.domain.groups], axis=1)
        weight = np.where(self.domain.total > 0, self.domain.total, np.nan)
        return _Averages(
            (by_group.reshape(len(totals), KINDS, -1) / weight).swapaxes(0, 1),
            predictor.at_each_gamma(tried, gamma, self.span) / self.domain.total.sum(),
        )

    def on_all_rows(self) -> _Averages:
        predictor = Predictor(self.regression, quick=False)
        totals = predictor.totals(self.rows, self.thetas[1:], self.span)
        by_group, everyone = self._averages(predictor, totals, self.gamma[1:])
        return _Averages(by_group.clip(0, 1), everyone)

    def with_sampling_error(
        self, coupling: Coupling | None, generator: np.random.Generator
    ) -> _Averages:
        at_mean, errors = self._sampling_errors(coupling, generator)
        by_group, everyone = self._quickly(at_mean, errors.reported.var(0)) or self.on_all_rows()
        shares = on_odds_scale(by_group.clip(0, 1), errors.by_group, at_mean.by_group)
        return _Averages(shares, everyone + errors.everyone)

    def _sampling_errors(
        self, coupling: Coupling | None, generator: np.random.Generator
    ) -> tuple[_Averages, _Averages]:
        """The averages at the mean, in double precision, and draws of their errors."""
        domain, predictor, gamma = self.domain, Predictor(self.regression, True), self.gamma[:1]
        chances, as_member = predictor.for_rows(self.thetas[0], domain.group, self.X)
        weights = domain.weights / domain.total.sum()
        as_member -= (everyone := weights @ as_member)
        as_member *= (domain.among / domain.total.sum())[:, None]
        influences = [*map(domain.influence, chances.T), as_member]
        *errors, tried = domain.errors(influences, coupling, generator, len(self.thetas) - 1)
        at_gammas = functools.partial(
            predictor.at_each_gamma, gamma=gamma, span=np.array([gamma.min(), gamma.max()])
        )
        means = np.array([*map(domain.mean, chances.T)])[:, None]
        return _Averages(means, at_gammas(everyone[None])), _Averages(
            np.array(errors), at_gammas(tried)
        )

    def _quickly(self, at_mean: _Averages, sampling_variance: np.ndarray) -> _Averages | None:
        """From a sample of the rows, in single precision. None if that is too rough."""
        predictor = Predictor(self.regression, quick=True)

        def allowed(averages: _Averages) -> np.ndarray:
            return self.tolerance * np.sqrt(averages.reported.var(0) + sampling_variance)

        def closeness(rough_totals: np.ndarray) -> Callable[[np.ndarray], bool]:
            limits = allowed(self._averages(predictor, rough_totals, self.gamma))

            def is_close(errors: np.ndarray) -> bool:
                misses = self._averages(predictor, errors, self.gamma[:1]).reported
                return not (np.sqrt((misses**2).mean(0)) > limits).any()

            return is_close

        variances, totals = functools.cache(self._score_variances), np.zeros(1)
        for part in predictor.parts:
            totals_of = functools.partial(part.totals, span=self.span)
            totals = totals + totals_by_sample(
                totals_of, self.rows, self.thetas, variances, closeness
            )
        quick = self._averages(predictor, totals, self.gamma)
        rounding = abs(quick.reported[0] - at_mean.reported[0])
        interpolation = predictor.interpolation_error(totals[:, KINDS * self.domain.groups :])
        interpolation /= self.domain.total.sum()
        effects = against_reference(quick.everyone)[:, 1:]
        if (rounding > allowed(quick)).any() or interpolation > self.tolerance * effects.std(
            0
        ).min():
            return None
        return _Averages(quick.by_group[:, 1:], quick.everyone[1:])

    def _score_variances(self) -> np.ndarray:
        coefficients = flat(np.concatenate(self.coefficients[:2], -1))
        columns = self.rows.columns
        design = DesignMatrix(columns["group"], self.domain.groups, columns["X"])
        return design.variances(np.cov(coefficients.T))
