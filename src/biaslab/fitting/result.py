"""The result of a fit."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from biaslab._core.types import Setting
from biaslab.estimands.fairness import RATES_AND_GAPS
from biaslab.estimands.population import COARSE, values_at
from biaslab.estimands.summaries import PROB, Record, estimate_table, plain
from biaslab.inference.diagnostics.convergence import ess_and_r_hat
from biaslab.inference.samplers.base import CHAINS
from biaslab.io.display import Tabulated, figure
from biaslab.io.files import PathLike

from . import cautions, export, storage
from .fitted import FittedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

    from biaslab.io.figures import Place

FEW_VALUES = 20  # a quantity with fewer, such as an indicator, has too many ties for ranks


class Fit(FittedModel, Tabulated):
    """The posterior that `fit` found, with what you need to judge it and to repeat it.

    Printing it shows the summary and any warnings.

    Attributes:
        process: The name of the process that was fitted.
        seed: The seed, with which the same call gives the same draws.
        priors: The priors that replaced a default, as text.
        fixed: The parameters that were held at known values.
        options: The options of a process of your own.
        versions: The versions of biaslab and of the libraries that made the draws.
        draws: For each estimated parameter and each derived quantity, an array of shape (chains,
            draws), with further axes if it is a vector or a matrix.
        derived: The names of the derived quantities, which are the deterministic sites that the
            model computes from its parameters alone.
        data: The columns that were fitted, by site.
    """

    @property
    def sampler(self) -> str:
        """The name of the sampler that made the draws."""
        return self.sample.sampler

    @property
    def converged(self) -> bool:
        """Whether the draws can be trusted.

        With the default number of draws, every parameter must have a bulk ESS of at least 400 and
        an R-hat of at most 1.01, and at most 1% of the draws may be divergent.
        """
        return self.sample.converged

    @property
    def divergences(self) -> int:
        """How many draws ended a divergent trajectory. Only "hmc" and "nuts" can have any."""
        return self.sample.divergences

    def summary(self, prob: float = PROB) -> pd.DataFrame:
        """Summarise the posterior of each parameter and derived quantity.

        Args:
            prob: The probability that each interval holds.

        Returns:
            A data frame with a row for each quantity. `mean` and `sd` describe its posterior, and
            `lower` and `upper` are the ends of its equal-tailed interval. `ess` is the bulk
            effective sample size, which should be at least 400, and `r_hat` compares the chains and
            should be at most 1.01. `contraction` is one minus the posterior variance over the prior
            variance. Near 1 the data decide the estimate, and near 0 or below the prior does.
        """
        table = estimate_table(self.scalars, prob, "parameter")
        ess, r_hat = self._ess_and_r_hat()
        return table.assign(ess=ess, r_hat=r_hat, contraction=self.contraction)

    def _ess_and_r_hat(self) -> tuple[np.ndarray, np.ndarray]:
        """The sampler's own figures for the parameters, followed by the derived quantities'."""
        ess, r_hat = self.sample.ess, self.sample.r_hat
        for draws in list(self.scalars.values())[len(ess) :]:
            is_varied = len(np.unique(draws)) >= FEW_VALUES
            new_ess, new_r_hat = ess_and_r_hat(draws[..., None]) if is_varied else (np.nan, np.nan)
            ess, r_hat = np.append(ess, new_ess), np.append(r_hat, new_r_hat)
        return ess, r_hat

    @cached_property
    def population_draws(self) -> dict[str, np.ndarray]:
        """The draws that `population` summarises, as arrays of shape (chains, draws)."""
        values = values_at(self.known_process, {**self.options, **self.fixed, **self.draws}, COARSE)
        return {name: values[name].reshape(CHAINS, -1) for name in RATES_AND_GAPS}

    def population(self, prob: float = PROB) -> pd.DataFrame:
        """Summarise the posterior of each group's outcome rate, of the gap and of its parts.

        These are the quantities that `truth` computes from known parameters, so the two can be
        compared.

        Args:
            prob: The probability that each interval holds.

        Returns:
            A data frame with the `mean`, `sd`, `lower` and `upper` of `rate_0`, `rate_1` and `gap`,
            and of the three parts that add up to the gap: `gap_features`, `gap_direct` and
            `gap_noise`.

        Raises:
            InputError: If the population values of the process can only be simulated, as is so for
                "selected", "intersectional" and most processes of your own.
        """
        return estimate_table(self.population_draws, prob, "quantity")

    @cached_property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the estimates. The list is empty if all is well.

        They report poor convergence, a posterior with two modes, parameters that the data do not
        identify, and a table that does not look like the process.
        """
        return list(cautions.warnings(self))

    def to_dict(self, prob: float = PROB) -> Record:
        """Return the result as a dictionary of plain values, as `biaslab fit --json` prints it.

        Args:
            prob: The probability that each interval holds.
        """
        result = {
            **self.settings,
            "warnings": self.warnings,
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
    ) -> "DataTree":
        """Convert the fit for ArviZ, to use its plots, diagnostics and model comparisons.

        Args:
            log_likelihood: Whether to add the log likelihood of each row's outcome given its
                predictors, which `arviz.loo` and `arviz.compare` need. "all" also adds the log
                likelihood of the other columns, which `arviz.psense` needs.
            log_prior: Whether to add each parameter's log prior, which `arviz.psense` needs too.
            posterior_predictive: Whether to add an outcome that is simulated anew for each row and
                draw.
            prior: Whether to add draws from the prior. With `posterior_predictive`, outcomes
                simulated from those draws are added too.

        Returns:
            An `xarray.DataTree` under ArviZ 1, and an `InferenceData` under earlier versions.
        """
        return export.to_arviz(
            self,
            log_likelihood=log_likelihood,
            log_prior=log_prior,
            posterior_predictive=posterior_predictive,
            with_prior=prior,
        )

    def save(self, path: PathLike) -> None:
        """Write the fit to a netCDF file, which `load` opens again.

        The file holds the draws, the diagnostics and the settings. It also holds the columns that
        were fitted, so share it only as you would share the table.

        Args:
            path: The file to write, such as "fit.nc". An existing file is replaced.
        """
        storage.write(self, self.warnings, path)

    def plot(
        self,
        parameters: str | Sequence[str] | None = None,
        *,
        truth: Setting | None = None,
        prob: float = PROB,
        ax: "Place" = None,
    ) -> "Figure":
        """Plot each quantity's posterior as a histogram, with its interval and its prior.

        A posterior that looks like its dashed prior has learnt little from the data.

        Args:
            parameters: The quantities to show; by default all. The name of a vector stands for all
                its entries.
            truth: True values to mark, by name, such as `attrs["biaslab"]` of a simulated table.
            prob: The probability that the shaded interval holds.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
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
        """Return the table that is printed, with every cell as text."""
        summary = self.summary()
        ess = summary["ess"].map("{:.0f}".format, na_action="ignore").fillna("-")
        return summary.map(figure).assign(ess=ess).reset_index()
