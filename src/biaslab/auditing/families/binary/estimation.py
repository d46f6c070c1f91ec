"""Every fit and every quantity for a yes-or-no outcome."""

import functools
from dataclasses import replace

import numpy as np

from biaslab.auditing.adjustment.adjusted import Adjusted
from biaslab.auditing.chances import verification
from biaslab.auditing.chances.chances import Chances
from biaslab.auditing.chances.imputation import imputed
from biaslab.auditing.chances.known_rates import from_error_rates, from_joint_model
from biaslab.auditing.chances.predictors import Predictors
from biaslab.auditing.chances.projection import projected
from biaslab.auditing.families.family import Comparison, Family, Review, Section
from biaslab.auditing.findings import judging
from biaslab.auditing.findings.conclusions import verdicts
from biaslab.auditing.findings.variation import variations
from biaslab.auditing.measures import rates, scores
from biaslab.auditing.measures.impact import impact_rows
from biaslab.auditing.regression.averages import averages
from biaslab.auditing.regression.fitting import Coefficients, Diagnostics, Fitted, fitted
from biaslab.auditing.regression.noise import AS_RECORDED, Noise, assumed_noise
from biaslab.auditing.regression.pooling import pooled_scores
from biaslab.auditing.regression.subsampling import TOLERANCE, TOLERANCE_IF_IMPUTED
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    AUC,
    EFFECT,
    FPR,
    GAMMA,
    MEASURES,
    ODDS_RATIO,
    RATE,
    SELECTION_RATE,
    TPR,
    TRUE_RATE,
)
from biaslab.estimands.summaries import plain
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.model import Regression

from . import checks
from .sensitivity import sweep
from .words import WORDS

COUNTED = {"positives": RATE, "selected": SELECTION_RATE}
COUNTED |= {"true_positives": TPR, "false_positives": FPR}


class BinaryFamily(Family):
    words = WORDS

    @functools.cached_property
    def noise(self) -> Noise:
        return assumed_noise(self.request.correction, self.people)

    @property
    def imputes(self) -> bool:
        """Whether the true labels are filled in first. Otherwise the regression has the errors."""
        return bool(self.people.verified) and not self.people.selection.by_truth

    @functools.cached_property
    def naive(self) -> Fitted:
        return self._fit(self.sets[0], AS_RECORDED)

    @functools.cached_property
    def with_errors(self) -> Fitted:
        return self._fit(self.sets[0], self.noise)

    @functools.cached_property
    def chances(self) -> Chances:
        people, noise = self.people, self.noise
        if not self.imputes:
            return from_error_rates(people, self.with_errors)
        model = from_joint_model if noise.is_constant else imputed
        return model(people, Predictors(people, self.sets), noise, self.method)

    def _fit(self, adjusted: Adjusted, noise: Noise) -> Fitted:
        cells, people = adjusted.cells, self.people
        effects = (noise is AS_RECORDED and cells.pooled) or FreeEffects(cells.complete.groups)
        family, width = Binary(self.method.link), adjusted.X.shape[1]
        regression = Regression(family, effects, width, noise.measurement, len(cells.sections))
        columns = {"X": adjusted.X, "Y": people.outcome.values}
        if people.verified and noise.measurement.columns:
            columns |= {"checked": people.checked, "verified": people.verified.values}
        return fitted(regression, columns, cells.complete, self.method, noise)

    def _regressed(self, adjusted: Adjusted) -> tuple[Coefficients, dict[str, Diagnostics]]:
        """The regression of the true labels."""
        cells, method, is_main = adjusted.cells, self.method, adjusted is self.sets[0]
        if self.noise is AS_RECORDED:
            fit = self.naive if is_main else self._fit(adjusted, AS_RECORDED)
            return fit.coefficients, {"naive": fit.diagnostics}
        if self.imputes:
            coefficients = projected(self.chances, cells.complete, adjusted.X, method)
            fits = {"corrected": self.chances.diagnostics}
        else:
            fit = self.with_errors if is_main else self._fit(adjusted, self.noise)
            coefficients, fits = fit.coefficients, {"corrected": fit.diagnostics}
        if cells.pooled:
            shares = Link(method.link).cdf(coefficients.levels, np)
            shares += np.where(cells.complete.people > 0, 0, np.nan)
            levels, fits["pooled"] = pooled_scores(shares, cells.pooled, method, GAMMA.name)
            coefficients = coefficients._replace(levels=levels)
        return coefficients, fits

    def compare(self, adjusted: Adjusted) -> Comparison:
        coefficients, fits = self._regressed(adjusted)
        comparison = Comparison.empty(adjusted, coefficients.slopes)
        comparison.fits = fits
        self._add_gaps(comparison, coefficients, self.noise is AS_RECORDED)
        return comparison

    def _add_gaps(
        self, comparison: Comparison, coefficients: Coefficients, as_recorded: bool
    ) -> None:
        """Beside corrected gaps, those in the recorded labels get the `naive` names."""
        adjusted, method = comparison.adjusted, self.method
        is_beside = as_recorded and self.noise is not AS_RECORDED
        gamma, error_rate = GAMMA.naive if is_beside else GAMMA, comparison.error_rate(method.prob)
        tolerance = TOLERANCE_IF_IMPUTED if self.imputes and not as_recorded else TOLERANCE
        for index, section in enumerate(comparison.sections):
            estimates, own = (
                section.estimates,
                coefficients.of_section(index, adjusted.cells.groups),
            )
            generator = method.generator("averages")
            draws = averages(method.link, own, adjusted.X, estimates.complete, generator, tolerance)
            draws[GAMMA] = own.gamma
            if method.link == "logit":
                draws[ODDS_RATIO] = np.exp(own.gamma.clip(-700, 700))
            if is_beside:
                draws = {q.naive: draws[q] for q in (GAMMA, ODDS_RATIO, EFFECT) if q in draws}
            estimates.add({q: v + estimates.no_gap for q, v in draws.items()}, estimates.adjusted)

            evidence = judging.evidence_of(estimates, gamma, bool(adjusted.cells.pooled))
            evidence = replace(evidence, deflation=1 - adjusted.controls.sparseness.share)
            recorded = (estimates, self.people.outcome.values, adjusted.X, own.slopes, method)
            section.verdicts[gamma] = (
                judging.judge_recorded(evidence, *recorded, error_rate)
                if as_recorded
                else verdicts(evidence, error_rate)
            )

    def describe(self, comparison: Comparison) -> None:
        people, method, is_corrected = self.people, self.method, self.noise is not AS_RECORDED
        for section in comparison.sections:
            estimates = section.estimates
            rates.add_recorded(estimates, people, method, is_corrected)
            if is_corrected:
                rates.add_corrected(estimates, people, self.chances, self.noise, method)
            else:
                exactly_0 = np.zeros_like(estimates.draws[GAMMA])
                estimates.add({comparisons.FROM_ERRORS: exactly_0}, estimates.adjusted)
            cases = estimates.complete.count(people.outcome.values).astype(int)
            for record, positives in zip(section.plain, cases, strict=True):
                record["positives"] = positives
        self._pool(comparison)
        error_rate, is_pooled = comparison.error_rate(method.prob), bool(people.levels_by_group)
        for section in comparison.sections:
            section.verdicts |= judging.judge_classifier(
                section.estimates, method.prob, error_rate, is_corrected, is_pooled
            )

    def _pool(self, comparison: Comparison) -> None:
        if not (effects := comparison.adjusted.cells.pooled):
            return
        sections = [section.estimates for section in comparison.sections]
        measures = list(MEASURES) if self.people.prediction else []
        if comparison.adjusted is self.sets[0]:
            measures += [TRUE_RATE] * (self.noise is not AS_RECORDED)
            if comparison.adjusted.own:
                measures.append(RATE)
            else:  # the regression is of the rate itself
                rate = Link(self.method.link).cdf(self.naive.coefficients.levels, np)
                rates.replace_share(sections[0], RATE, rate)
        for measure in measures:
            comparison.fits[measure.name] = rates.pool(sections, measure, effects, self.method)

    def review(self, main: Comparison) -> Review:
        people, noise, method, (whole,) = self.people, self.noise, self.method, main.sections
        estimates, adjusted, influence = whole.estimates, main.adjusted, None
        if noise is not AS_RECORDED:
            main.fits = {"naive": self.naive.diagnostics} | main.fits
            self._add_gaps(main, self.naive.coefficients, as_recorded=True)
        if noise.guessed:
            sceptical = self._fit(adjusted, noise.sceptical())
            main.fits["sceptical"], gamma = sceptical.diagnostics, sceptical.coefficients.gamma
            estimates.add({comparisons.SCEPTICAL_GAMMA: gamma}, estimates.adjusted)
            influence = checks.prior_influence(noise, self.with_errors, sceptical)
        resting = checks.resting_on_prior(people, noise, estimates)
        self._add_plain_figures(whole, resting)

        objection = verification.objection(people)
        if noise.fixed and not objection:
            objection = verification.impossible_rate(people, noise, estimates.proportions[RATE])
        predicting = self.naive if self.imputes or noise is AS_RECORDED else self.with_errors
        check = checks.check_of(predicting, adjusted, people, method)
        details = {
            "impact": list(impact_rows(people.decisions, self.request.outcome.favourable)),
            "correction": checks.kind_of_correction(people, noise),
            "errors_seen": checks.errors_seen(people, noise),
            "prior_influence": plain(influence),
        }
        if people.score:
            details["thresholds"] = plain(
                list(scores.thresholds(people, estimates.everyone, method.prob))
            )
        recorded = (people.outcome.values, self.naive.coefficients, method.link)
        as_recorded = whole.verdicts.get(GAMMA.naive, whole.verdicts[GAMMA])
        start = (people.levels, self.naive, estimates.adjusted, as_recorded, method.prob)
        return Review(
            check=check,
            variations=variations(
                adjusted,
                people.levels,
                *recorded,
                1 - method.prob,
                None if noise is AS_RECORDED else self.chances,
            ),
            warnings=[],
            technical_warnings=list(
                checks.cautions(people, adjusted, estimates, check, noise, influence)
            ),
            details=details,
            resting=resting,
            objection=objection,
            sweep=functools.partial(sweep, *start),
        )

    def _add_plain_figures(self, whole: Section, resting: np.ndarray) -> None:
        """Counts, which no weight, prior or seed moves, and a score's calibration."""
        people, proportions = self.people, whole.estimates.proportions
        tallies = {m: each.counted for m, each in proportions.items() if m is not AUC}
        observed = {"n": tallies[RATE].people.astype(int)}
        observed |= {n: tallies[m].hits.astype(int) for n, m in COUNTED.items() if m in tallies}
        observed |= {measure.name: tally.rate for measure, tally in tallies.items()}
        verified = people.count(people.checked).astype(int)
        for group, record in enumerate(whole.plain):
            record["observed"] = {name: values[group] for name, values in observed.items()}
            if people.verified:
                record |= {"verified": verified[group], "rests_on_prior": resting[group]}
        if people.score:
            bands = scores.calibration(people, whole.estimates.everyone, self.method.prob)
            for record, own in zip(whole.plain, bands, strict=True):
                record["calibration"] = own
