"""How the true label becomes the recorded one."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, Normal, Uniform

from biaslab._core.types import Array, Values
from biaslab.models.distributions.label import certain

from .families import Outcome
from .group_effects import by_row

ERRORS = FALSE_POSITIVE, FALSE_NEGATIVE = ("false_positive", "false_negative")
ERROR_SLOPE_SD = 0.5


class Rate(NamedTuple):
    """One group's rate of one error. Each is a site, so it can be fixed or given its own prior."""

    error: str
    group: int

    @property
    def site(self) -> str:
        return f"{self.error}_{self.group}"


@dataclass(frozen=True)
class Measurement:
    """Labels that are taken as recorded, unless a subclass says otherwise."""

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def level_scale(self) -> float:
        """A factor on the priors of the intercept and the groups' effects."""
        return 1.0

    def rates(self, groups: int) -> list[Rate]:
        return []

    def defaults(self, groups: int, covariates: int) -> dict[str, Array]:
        return {rate.site: np.array(0.1) for rate in self.rates(groups)}

    def sample(self, groups: int, covariates: int) -> dict[str, Array]:
        return {rate.site: numpyro.sample(rate.site, Uniform(0, 1)) for rate in self.rates(groups)}

    def row_rates(self, theta: Values, groups: int, group: Array, X: Array) -> tuple[Array, ...]:
        """Each row's false-positive and false-negative rate, or nothing if there are no errors."""
        return ()

    def record(self, outcome: Outcome, score: Array, rates: tuple[Array, ...]) -> None:
        if rates:
            self._better_than_chance(rates)
        numpyro.sample("Y", outcome(score, *rates))

    def _better_than_chance(self, rates: tuple[Array, ...]) -> None:
        """Without true labels, swapping 0 and 1 throughout would fit equally well."""
        numpyro.factor("better_than_chance", jnp.where(sum(rates) < 1, 0.0, -jnp.inf))


@dataclass(frozen=True)
class Misrecorded(Measurement):
    """Two error rates a group, or if `symmetric` one rate at which labels flip."""

    symmetric: bool = False

    @property
    def _errors(self) -> tuple[str, ...]:
        return ("flip", "flip") if self.symmetric else ERRORS

    def rates(self, groups: int) -> list[Rate]:
        return [Rate(error, at) for error in dict.fromkeys(self._errors) for at in range(groups)]

    def row_rates(self, theta: Values, groups: int, group: Array, X: Array) -> tuple[Array, ...]:
        return tuple(
            by_row(jnp.stack([theta[Rate(error, at).site] for at in range(groups)]), group)
            for error in self._errors
        )


@dataclass(frozen=True)
class Verified(Misrecorded):
    """The true label is known in `checked` rows. With `slopes`, rates vary with the covariates.

    Rows that were `chosen_by_truth` are no sample of the true labels, and inform only the rates.
    """

    slopes: bool = False
    chosen_by_truth: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return ("checked", "verified")

    @property
    def level_scale(self) -> float:
        # No true label then tells of the rate, which a wide prior would drag towards 0 or 1.
        return 0.5 if self.chosen_by_truth else 1.0

    @property
    def slope_sites(self) -> list[str]:
        return [f"{error}_slope" for error in ERRORS if self.slopes]

    def defaults(self, groups: int, covariates: int) -> dict[str, Array]:
        flat = dict.fromkeys(self.slope_sites, np.zeros(covariates))
        return super().defaults(groups, covariates) | flat

    def sample(self, groups: int, covariates: int) -> dict[str, Array]:
        rates = super().sample(groups, covariates)
        prior = Normal(0.0, ERROR_SLOPE_SD / max(covariates, 1) ** 0.5).expand([covariates])
        return rates | {site: numpyro.sample(site, prior.to_event(1)) for site in self.slope_sites}

    def row_rates(self, theta: Values, groups: int, group: Array, X: Array) -> tuple[Array, ...]:
        def shifted(rate: Array, site: str) -> Array:
            # A shift in log odds, in a form that leaves a rate fixed at 0 well defined.
            odds = rate * jnp.exp(jnp.clip(X.clip(-4, 4) @ theta[site], -30, 30))
            return odds / (1 - rate + odds)

        rates = super().row_rates(theta, groups, group, X)
        return tuple(map(shifted, rates, self.slope_sites)) if self.slopes else rates

    def record(self, outcome: Outcome, score: Array, rates: tuple[Array, ...]) -> None:
        checked = numpyro.sample("checked", Bernoulli(0.25).mask(False)) == 1
        truth = numpyro.sample(
            "verified", outcome(score).mask(False if self.chosen_by_truth else checked)
        )
        Y = numpyro.sample("Y", outcome(jnp.where(checked, certain(truth), score), *rates))
        if self.chosen_by_truth:  # as part of the whole table, their recorded labels still count
            as_recorded = outcome(score, *rates).log_prob(Y)
            numpyro.factor("as_recorded", jnp.where(checked, as_recorded, 0.0))
            self._better_than_chance(rates)
