"""Every quantity for a numeric outcome."""

import functools
from dataclasses import replace

import numpy as np

from biaslab._core.errors import InputError
from biaslab.auditing.adjustment.adjusted import CURVES, Adjusted, Cells
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import against_reference
from biaslab.auditing.design.few_clusters import FewClusters, Transform
from biaslab.auditing.design.linearisation import Coupling, dense, normal_draws
from biaslab.auditing.design.proportions import ByGroup, one_group
from biaslab.auditing.families.family import Comparison, Family, Review, Section
from biaslab.auditing.findings.conclusions import verdicts
from biaslab.auditing.findings.judging import evidence_of
from biaslab.auditing.findings.resampling_test import Residuals
from biaslab.auditing.findings.variation import variations
from biaslab.auditing.measures.estimates import Estimates, figures_of
from biaslab.auditing.regression.fitting import Coefficients, Diagnostics, Method, fitted, flat
from biaslab.auditing.regression.least_squares import PRIOR_FREEDOM, LeastSquares
from biaslab.auditing.request import LIMIT, Request
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    AVERAGE,
    EXPLAINED,
    GAMMA,
    GAMMA_PERCENT,
    RAW_GAP,
    UNEXPLAINED,
    Estimand,
    Unit,
)
from biaslab.models.regression.families import Numeric
from biaslab.models.regression.measurement import Measurement
from biaslab.models.regression.model import Regression

from . import checks
from .words import WORDS


class NormalFamily(Family):
    words = WORDS
    fits_the_trend = True

    def __init__(self, people: People, request: Request, method: Method, whole: Cells) -> None:
        assert people.amount
        self.amount, self.y, limit = people.amount, people.outcome.values, request.outcome.limit
        if limit is not None and not self.amount.has_ratios:
            raise InputError(
                f"limit is a percentage, and {request.outcome.outcome!r} has none: it is negative "
                "in places, or seems to be a logarithm already. Give the amount itself, or np.log "
                "of it."
            )
        outcome = replace(request.outcome, limit=limit or LIMIT)
        super().__init__(people, request._replace(outcome=outcome), method, whole)

    @functools.cached_property
    def main(self) -> tuple[LeastSquares, Coefficients, Diagnostics]:
        return self._regressed(self.sets[0])

    def _regressed(self, adjusted: Adjusted) -> tuple[LeastSquares, Coefficients, Diagnostics]:
        """Without pooling, the posterior under a flat prior is normal, and needs no sampler."""
        cells, method = adjusted.cells, self.method
        spent = adjusted.balance.spent if adjusted.balance else 0
        fit = LeastSquares(domain := cells.complete, adjusted.X, self.y, cells.groups, spent)
        if cells.pooled:
            centre, scale = self.y.mean(), self.y.std()
            regression = Regression(
                Numeric(False), cells.pooled, adjusted.X.shape[1], Measurement()
            )
            columns = {"X": adjusted.X, "Y": (self.y - centre) / scale}
            pooled = fitted(
                regression, columns, domain, method, precisions=1 / fit.section_variances
            )
            levels, slopes, coupling = pooled.coefficients
            return (
                fit,
                Coefficients(centre + scale * levels, scale * slopes, coupling),
                pooled.diagnostics,
            )
        of_means, of_slopes = np.split(self._errors(fit), [domain.groups], -1)
        levels, slopes = np.split(fit.parameters, [domain.groups])
        weighted = dense(fit.influences[1]) * domain.survey.weight[:, None]
        covariance = fit.covariance[domain.groups :, domain.groups :]
        coefficients = Coefficients(
            levels + of_means - of_slopes @ fit.centres.T,
            slopes + of_slopes,
            Coupling(weighted, flat(of_slopes), covariance) if slopes.size else None,
        )
        return fit, coefficients, Diagnostics.of_independent_draws("exact", method.size)

    def _errors(self, fit: LeastSquares) -> np.ndarray:
        errors = normal_draws(fit.covariance, self.method.generator("errors"), self.method.size)
        return (errors - errors.mean(0)).reshape(*self.method.shape, -1)

    def compare(self, adjusted: Adjusted) -> Comparison:
        is_main, cells, prob = adjusted is self.sets[0], adjusted.cells, self.method.prob
        fit, coefficients, diagnostics = self.main if is_main else self._regressed(adjusted)
        gaps = fit.gaps()
        comparison = Comparison.empty(adjusted, coefficients.slopes, gaps.few)
        comparison.fits["naive"], figures = diagnostics, gaps.figures(prob)
        for index, section in enumerate(comparison.sections):
            estimates, domain = section.estimates, section.estimates.complete
            gamma = coefficients.of_section(index, cells.groups).gamma + estimates.no_gap
            names = (UNEXPLAINED, *comparisons.SAME_AS_UNEXPLAINED)
            estimates.add(dict.fromkeys(names, gamma), estimates.adjusted)
            evidence = evidence_of(estimates, UNEXPLAINED, bool(cells.pooled))
            if not cells.pooled:
                own = {
                    k: v.reshape(-1, cells.groups)[index] + estimates.no_gap
                    for k, v in figures.items()
                }
                estimates.exact |= dict.fromkeys(names, own)
            if not cells.pooled and domain.survey.cluster is None:
                shares = domain.weights / domain.total.sum()
                evidence = replace(
                    evidence, residuals=Residuals(fit.residuals, shares, self.method.seed)
                )
            judged = verdicts(evidence, comparison.error_rate(prob))
            section.verdicts[GAMMA] = judged
            self._add_on_scale(estimates, UNEXPLAINED, GAMMA_PERCENT, self._percent(estimates))
        return comparison

    def _percent(self, estimates: Estimates) -> Transform | None:
        """What turns a gap into percent, if that means anything."""
        if factor := self.amount.to_natural_log:
            return lambda gap: 100 * np.expm1(np.minimum(factor * gap, 500))
        if self.amount.has_ratios and (average := estimates.everyone.mean(self.y)[0]) > 0:
            return lambda gap: 100 * gap / average
        return None

    def _add_on_scale(
        self, estimates: Estimates, source: Estimand, estimand: Estimand, scale: Transform | None
    ) -> None:
        if scale:
            plenty = FewClusters.uniform(estimates.everyone.groups)
            estimates.add({estimand: scale(estimates.final_draws(source))}, plenty)
            estimates.exact[estimand] = _transformed(
                estimates.figures(source, self.method.prob), scale
            )

    def describe(self, comparison: Comparison) -> None:
        for section in comparison.sections if len(comparison.sections) > 1 else ():
            averages = section.estimates.everyone.mean(self.y)
            for record, average in zip(section.plain, averages, strict=True):
                record["average"] = average

    def review(self, main: Comparison) -> Review:
        people, (whole,), (fit, coefficients, _) = self.people, main.sections, self.main
        estimates, adjusted, sizes = whole.estimates, main.adjusted, people.count()
        self._add_raw_gaps(estimates)
        self._add_spreads(estimates, fit)
        self._add_explained(whole, adjusted, coefficients)
        percent, limit = estimates.draws.get(GAMMA_PERCENT), self.request.outcome.limit or LIMIT
        averages = np.bincount(people.group, people.counts * self.y) / sizes
        for group, record in enumerate(whole.plain):
            record["observed"] = {"n": int(sizes[group]), "average": averages[group]}
            if group:
                is_over = None if percent is None else abs(percent[..., group]) > 100 * limit
                record["p_over_limit"] = None if is_over is None else is_over.mean()

        check = checks.check_of(coefficients, adjusted, people, self.method.prob)
        error_rate = 1 - self.method.prob
        return Review(
            check=check,
            variations=variations(adjusted, people.levels, self.y, coefficients, None, error_rate),
            warnings=list(checks.about_the_amount(people)),
            technical_warnings=list(checks.cautions(people, adjusted, check)),
            details={"is_logarithm": bool(self.amount.to_natural_log)},
            resting=np.zeros(len(people.levels), bool),
        )

    def _add_raw_gaps(self, estimates: Estimates) -> None:
        domain = estimates.everyone
        fit = LeastSquares(domain, np.empty((len(self.y), 0)), self.y, domain.groups)
        errors = self._errors(fit)
        for estimand, targets in ((AVERAGE, fit.averages()), (RAW_GAP, fit.gaps())):
            estimates.add({estimand: targets.mean + errors @ targets.weights.T}, targets.few)
            estimates.exact[estimand] = targets.figures(self.method.prob)
        self._add_on_scale(estimates, RAW_GAP, comparisons.GAP_PERCENT, self._percent(estimates))
        if factor := self.amount.to_natural_log:

            def as_amount(log: np.ndarray) -> np.ndarray:
                return np.exp(np.minimum(factor * log, 500)) - self.amount.offset

            self._add_on_scale(estimates, AVERAGE, comparisons.GEOMETRIC_MEAN, as_amount)

    def _add_spreads(self, estimates: Estimates, fit: LeastSquares) -> None:
        """A log variance has the variance (kurtosis - 1) / n, and 2 / n for normal noise."""
        domain, squares = estimates.complete, fit.residuals**2
        own, dof = domain.mean(squares), domain.size - 1 + PRIOR_FREEDOM
        common = own @ domain.size / max((domain.size - 1).sum(), 1)
        variance = ((own * domain.size + PRIOR_FREEDOM * common) / dof).clip(1e-300)
        doubt = domain.covariance(domain.influence(squares / variance[domain.group])).diagonal()
        noise = self.method.generator("spreads").standard_normal(
            (*self.method.shape, domain.groups)
        )
        draws = np.sqrt(variance * np.exp(noise * np.sqrt(np.maximum(doubt, 2 / dof))))
        estimates.add({comparisons.RESIDUAL_SD: draws}, FewClusters.uniform(domain.groups))

    def _add_explained(
        self, whole: Section, adjusted: Adjusted, coefficients: Coefficients
    ) -> None:
        """A covariate's part is the gap in its columns times their coefficients.

        Terms of the same columns, such as age and its square, make one part.
        """
        estimates, method, design = whole.estimates, self.method, adjusted.controls.design
        domain, made_of, own = estimates.complete, adjusted.controls.columns_by_term, adjusted.own
        X = np.hstack([design.X, adjusted.X[:, own:]])
        slopes = coefficients.slopes.copy()
        slopes[..., :own] = slopes[..., :own] @ design.to_standardised
        names = [":".join(dict.fromkeys(made_of[term])) for term in design.terms]
        names += [CURVES] * (X.shape[1] - own)
        columns = {name: np.equal(names, name) for name in names}
        parts, means, usual = {}, domain.means(X).T, slopes.mean((0, 1))
        if columns:
            influences = [domain.influence(X[:, each] @ usual[each]) for each in columns.values()]
            generator = method.generator("explained")
            errors = domain.errors(influences, coefficients.coupling, generator, method.size)
            for (name, each), error in zip(columns.items(), errors, strict=True):
                error = (error - error.mean(0)).reshape(*method.shape, -1)
                parts[name] = against_reference(slopes[..., each] @ means[each] + error)
        few, nothing = domain.for_contrasts(), np.zeros((*method.shape, domain.groups))
        estimates.add({EXPLAINED: sum(parts.values(), nothing)}, few)
        figures = {
            name: figures_of(
                few.inflated(draws, Unit.DIFFERENCE), Unit.DIFFERENCE, few.dof, method.prob
            )
            for name, draws in parts.items()
        }
        for group, record in enumerate(whole.plain[1:], 1):
            record["explained_by"] = {
                name: one_group(each, group) for name, each in figures.items()
            }


def _transformed(figures: ByGroup, scale: Transform) -> ByGroup:
    mean, sd = figures["mean"], figures["sd"]
    ends = {end: scale(figures[end]) for end in ("lower", "upper")}
    return {"mean": scale(mean), "sd": (scale(mean + sd) - scale(mean - sd)) / 2, **ends}
