"""The result of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab.estimands.fairness import RATES_AND_GAPS
from biaslab.estimands.population import COARSE, values_at
from biaslab.estimands.quantities import derived_draws
from biaslab.estimands.summaries import PROB, estimate_table, plain
from biaslab.inference.diagnostics import shape
from biaslab.inference.diagnostics.convergence import ess_and_r_hat
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import CHAINS
from biaslab.inference.target import prior
from biaslab.inference.target.model import Model, checked_model
from biaslab.io.display import Tabulated, figure
from biaslab.io.files import PathLike
from biaslab.models.process import Process
from biaslab.models.vectors import entry_names

from . import cautions, export, storage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place

FEW_VALUES = 20  # a quantity with fewer, such as an indicator, has too many ties for ranks


@dataclass(repr=False, eq=False)
class Fit(Tabulated):
    """A posterior, with what is needed to judge and to repeat it.

    `draws` holds an array (chains, draws) for each free parameter, and then for the `derived`
    quantities, which are the model's deterministic sites. `data` holds the columns that were
    fitted, and `priors` those that replaced a default.
    """

    process: str
    seed: int
    priors: dict[str, str]
    fixed: dict[str, Any]
    options: dict[str, Any]
    versions: dict[str, str]
    draws: dict[str, np.ndarray]
    derived: list[str]
    data: dict[str, np.ndarray]
    sample: Sample
    source: Process | None
    given_priors: dict[str, Any]

    @property
    def n(self) -> int:
        return len(next(iter(self.data.values())))

    @property
    def sampler(self) -> str:
        """The name of the sampler that made the draws."""
        return self.sample.sampler

    @property
    def converged(self) -> bool:
        return self.sample.converged

    @property
    def divergences(self) -> int:
        """How many draws ended a divergent trajectory. Only "hmc" and "nuts" can have any."""
        return self.sample.divergences

    def summary(self, prob: float = PROB) -> pd.DataFrame:
        """Each quantity's mean, sd, equal-tailed interval, bulk ESS, R-hat and contraction.

        Contraction is 1 - posterior variance / prior variance: near 1 the data decide, and near
        0 or below the prior does.
        """
        table = estimate_table(self.scalars, prob, "parameter")
        diagnostics = list(zip(self.sample.ess, self.sample.r_hat, strict=True))
        for draws in list(self.scalars.values())[len(diagnostics) :]:
            varied = len(np.unique(draws)) >= FEW_VALUES
            diagnostics.append(
                tuple(np.ravel(ess_and_r_hat(draws[..., None]))) if varied else (np.nan, np.nan)
            )
        ess, r_hat = np.transpose(diagnostics)
        return table.assign(ess=ess, r_hat=r_hat, contraction=self.contraction)

    @cached_property
    def population_draws(self) -> dict[str, np.ndarray]:
        """Posterior draws of each group's outcome rate, the gap and its three parts."""
        values = values_at(self.known_process, {**self.options, **self.fixed, **self.draws}, COARSE)
        return {name: values[name].reshape(CHAINS, -1) for name in RATES_AND_GAPS}

    def population(self, prob: float = PROB) -> pd.DataFrame:
        """A summary of `population_draws`, to set beside `truth`."""
        return estimate_table(self.population_draws, prob, "quantity")

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before using the estimates, in sentences. Empty when all is well."""
        return list(cautions.warnings(self))

    def to_dict(self, prob: float = PROB) -> dict[str, Any]:
        """The object that `biaslab fit --json` prints."""
        result = {
            **self.record,
            "n": self.n,
            "sampler": self.sampler,
            "converged": self.converged,
            "divergences": self.divergences,
            "parameters": self.summary(prob).to_dict("index"),
        }
        if self.source and self.source.population:
            result["population"] = self.population(prob).to_dict("index")
        return plain(result)

    def to_arviz(
        self,
        *,
        log_likelihood: bool | Literal["all"] = False,
        log_prior: bool = False,
        posterior_predictive: bool = False,
        prior: bool = False,
    ) -> Any:
        """The fit in the form that the installed ArviZ takes.

        Args:
            log_likelihood: Add each row's log p(outcome | predictors), for `loo` and `compare`.
                "all" adds the other columns' log likelihood beside it, which `psense` needs.
            log_prior: Add the log priors, which `psense` needs as well.
            posterior_predictive: Add the outcome, drawn afresh for each row and draw.
            prior: Add draws from the prior, and with `posterior_predictive` their outcomes too.
        """
        return export.to_arviz(self, log_likelihood, log_prior, posterior_predictive, prior)

    def save(self, path: PathLike) -> None:
        """Write the draws, the fitted columns, the diagnostics and the settings as netCDF."""
        storage.write(self, path)

    def plot(
        self,
        parameters: str | Sequence[str] | None = None,
        *,
        truth: Mapping[str, Any] | None = None,
        prob: float = PROB,
        ax: "Place" = None,
    ) -> "Figure":
        """Each quantity's posterior, with its interval and its prior, as a Matplotlib figure.

        Args:
            parameters: Those to show; by default all. A vector's name stands for its entries.
            truth: Values to mark, by name, such as a simulated table's `attrs["biaslab"]`.
            prob: The probability of the shaded interval.
            ax: Axes to draw in, one for each panel. A single one is divided among the panels.
        """
        from .plots import posteriors

        return posteriors(self, parameters, truth, prob, ax)

    @property
    def heading(self) -> str:
        options = "".join(f"{name} = {value}, " for name, value in self.options.items())
        return (
            f"Fit of the {self.process} process to {self.n:,} rows "
            f"({options}{self.sampler} sampler, seed {self.seed})"
        )

    def compact(self) -> pd.DataFrame:
        summary = self.summary()
        ess = summary["ess"].map("{:.0f}".format, na_action="ignore").fillna("-")
        return summary.map(figure).assign(ess=ess).reset_index()

    # For the modules beside this one

    @property
    def record(self) -> dict[str, Any]:
        names = ("process", "seed", "priors", "fixed", "options", "versions", "warnings")
        return {name: getattr(self, name) for name in names}

    @property
    def scalars(self) -> dict[str, np.ndarray]:
        return {
            entry: draws[:, :, *index]
            for name, draws in self.draws.items()
            for entry, index in zip(
                entry_names(name, draws.shape[2:]), np.ndindex(draws.shape[2:]), strict=True
            )
        }

    @property
    def known_process(self) -> Process:
        if self.source is None:
            raise InputError(f"This needs the model: pass the {self.process} process to `load`.")
        return self.source

    @cached_property
    def model(self) -> Model:
        return checked_model(self.known_process, self.given_priors, self.fixed)[0]

    @property
    def _fixed_vector(self) -> tuple[Model, np.ndarray]:
        return checked_model(
            self.known_process, None, self.fixed
        )  # a stored prior may be unreadable

    @property
    def thetas(self) -> np.ndarray:
        """The draws as rows of whole parameter vectors."""
        model, fixed = self._fixed_vector
        return model.with_fixed(self.sample.draws, fixed)

    @property
    def prior_draws(self) -> np.ndarray:
        """Rows of the free parameters, and then of the derived quantities."""
        _, fixed = self._fixed_vector
        free = prior.prior_draws(self.model, fixed)
        return np.hstack(
            [free, derived_draws(self.model, fixed, free)[:, : None if self.derived else 0]]
        )

    @cached_property
    def contraction(self) -> np.ndarray:
        draws = np.column_stack([draws.ravel() for draws in self.scalars.values()])
        return shape.contraction(draws, shape.trimmed_variance(self.prior_draws))
