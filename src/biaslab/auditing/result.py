"""An audit's result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.provenance import versions
from biaslab.estimands.summaries import estimate, plain
from biaslab.inference.diagnostics import shape
from biaslab.io import netcdf
from biaslab.io.files import HTML, PathLike, replacing
from biaslab.models.regression import ERRORS

from . import findings, rates
from .checking import predictive_check
from .data.people import People
from .noise import OPEN_PRIOR, SCEPTICAL_PRIOR
from .regression import Regression
from .request import Request
from .sensitivity import Sensitivity, conclusion, sweep

FOUR_FIFTHS = 0.8
PARTS = ("gap_features", "gap_direct", "gap_noise")


def is_contrast(quantity: str) -> bool:
    """Whether a quantity compares a group with the reference."""
    return "gap" in quantity or quantity.startswith(("gamma", "effect", "ratio"))


@dataclass(repr=False, eq=False)
class Audit:
    """The posterior of an audit. Summaries are computed when first asked for."""

    request: Request
    people: People
    naive: Regression
    corrected: Regression | None
    sceptical: Regression | None
    file_name: str | None

    @property
    def n(self) -> int:
        return int(self.people.weights.sum())

    @property
    def reference(self) -> str:
        return self.people.levels[0]

    @property
    def seed(self) -> int:
        return self.request.seed

    @property
    def main(self) -> Regression:
        """The regression that the conclusions come from."""
        return self.corrected or self.naive

    @property
    def regressions(self) -> dict[str, Regression]:
        fits = {"naive": self.naive, "corrected": self.corrected, "sceptical": self.sceptical}
        return {name: fit for name, fit in fits.items() if fit}

    @property
    def converged(self) -> bool:
        return all(fit.sample.converged for fit in self.regressions.values())

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, as (chains, draws, groups), with the reference first."""
        generator, size = np.random.default_rng([self.seed, 2]), self.main.sample.draws.shape[:2]

        def gamma(fit: Regression) -> np.ndarray:
            return np.insert(fit.draws["gamma"], 0, 0.0, axis=-1)

        averages = self.main.averages
        found = rates.recorded_rates(self.people, generator, size) | {"gamma": gamma(self.main)}
        found |= {name: averages[name] for name in ("effect", *PARTS)}
        if self.corrected:
            found |= {
                "gamma_naive": gamma(self.naive),
                "effect_naive": self.naive.averages["effect"],
            }
            found |= {name: averages[name] for name in ("true_rate", *ERRORS)}
        if self.sceptical:
            found["gamma_sceptical"] = gamma(self.sceptical)
        if self.people.prediction:
            errors = (averages[ERRORS[0]], averages[ERRORS[1]]) if self.corrected else None
            found |= rates.classifier_measures(self.people, errors, generator, size)
        return found

    @cached_property
    def groups(self) -> dict[str, dict[str, Any]]:
        """For each group, its size and an estimate of each quantity."""
        estimates = {
            name: estimate(draws.reshape(-1, draws.shape[-1]), self.request.prob, 0)
            for name, draws in self.draws.items()
        }
        people, found = self.people, {}
        sizes, positives = people.count(), people.count(people.outcome.values)
        for index, level in enumerate(people.levels):
            own: dict[str, Any] = {"n": int(sizes[index]), "positives": int(positives[index])}
            own["dropped"] = people.loss.by_group.get(level, 0)
            if people.verified:
                own["verified"] = int(people.count(people.checked)[index])
            for name, fields in estimates.items():
                if index or not is_contrast(name):
                    values = {field: float(values[index]) for field, values in fields.items()}
                    own[name] = None if np.isnan(values["mean"]) else values
            if index:
                own["p_under_four_fifths"] = (self.draws["ratio"][..., index] < FOUR_FIFTHS).mean()
                own["conclusion"] = conclusion(own["gamma"]["lower"], own["gamma"]["upper"])
            found[level] = plain(own)
        return found

    def summary(self) -> pd.DataFrame:
        """Mean, sd and interval, by group and quantity. Contrasts are group minus reference."""
        rows = {
            (level, name): value
            for level, own in self.groups.items()
            for name, value in own.items()
            if isinstance(value, dict)
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["group", "quantity"])

    @property
    def finding(self) -> str:
        """The conclusion in a sentence, which may be that there is none."""
        return findings.finding(self)

    @cached_property
    def warnings(self) -> list[str]:
        return list(findings.warnings(self))

    @cached_property
    def predictive_check(self) -> pd.DataFrame:
        """Recorded against expected outcome rates, by group and band of predicted risk."""
        return predictive_check(self.main, self.people.levels, self.request.prob)

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        return sweep(self.people, self.naive, self.request.prob)

    def sensitivity(self) -> Sensitivity:
        """What gamma would be if the recorded labels were wrong at various rates."""
        return self._sensitivity

    @cached_property
    def prior_influence(self) -> dict[str, Any] | None:
        """Where error rates rest on the recorded labels alone: how far the prior decides."""
        if not self.sceptical:
            return None
        posterior, sample = self.main.posterior, self.main.sample
        variances = shape.prior_variance(posterior.model, posterior.fixed)
        narrowing = shape.contraction(sample.draws.reshape(-1, len(variances)), variances)
        by_site = dict(zip(posterior.model.free_names, narrowing, strict=True))
        gamma, other = (self.draws[name][..., 1:] for name in ("gamma", "gamma_sceptical"))
        return {
            "priors": {"gamma": OPEN_PRIOR, "gamma_sceptical": SCEPTICAL_PRIOR},
            "least_contraction": min(by_site[name] for name in self.main.noise.guessed),
            "largest_shift": abs(gamma.mean((0, 1)) - other.mean((0, 1))).max(),
        }

    @property
    def diagnostics(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "sampler": fit.sample.sampler,
                "ess": float(fit.sample.ess.min()),
                "r_hat": float(fit.sample.r_hat.max()),
                "divergences": fit.sample.divergences,
                "converged": fit.sample.converged,
            }
            for name, fit in self.regressions.items()
        }

    def to_dict(self, sensitivity: bool = False) -> dict[str, Any]:
        """The object that `biaslab audit --json` prints."""
        people, loss = self.people, self.people.loss
        result: dict[str, Any] = {
            "n": self.n,
            "dropped": loss.total,
            "reference": self.reference,
            "warnings": self.warnings,
            "groups": self.groups,
            "finding": self.finding,
            "notes": findings.notes(self),
            "positive": people.outcome.positive,
            "negative": people.outcome.negative,
            "controlled_for": list(dict.fromkeys(people.design.terms.tolist())),
            "dropped_by_group": loss.by_group,
            "missing_tokens": loss.by_token,
            "prior_influence": self.prior_influence,
            "converged": self.converged,
            "diagnostics": self.diagnostics,
            "seed": self.seed,
            "settings": self.request.given,
            "versions": versions(),
        }
        if sensitivity:
            tables = self.sensitivity()._asdict()
            result["sensitivity"] = {name: own.to_dict("records") for name, own in tables.items()}
            result["sensitivity"]["sentences"] = [
                own for level in people.levels[1:] for own in findings.tipping_points(self, level)
            ]
        return plain(result)

    def to_arviz(self) -> Any:
        """Every quantity by group, and the covariates' coefficients in their own units."""
        levels, design = self.people.levels, self.people.design
        posterior = {k: own[..., 1:] if is_contrast(k) else own for k, own in self.draws.items()}
        dims = {name: ["contrast" if is_contrast(name) else "group"] for name in posterior}
        if not self.corrected:
            del posterior["gap_noise"], dims["gap_noise"]  # exactly 0, which has no diagnostics
        if len(design.names):
            posterior["beta"], dims["beta"] = (
                self.main.draws["beta"] @ design.to_units,
                ["covariate"],
            )
        coords = {"group": levels, "contrast": levels[1:], "covariate": design.names.tolist()}
        return netcdf.for_arviz(netcdf.data_tree({"posterior": posterior}, dims, coords))

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page for a reader who is no statistician."""
        from .report import page

        with replacing(path, HTML) as temporary:
            temporary.write_text(page(self), encoding="utf-8")

    def __repr__(self) -> str:
        table = self.summary().round(3).to_string()
        return "\n".join([self.finding, table, *findings.notes(self), *self.warnings])
