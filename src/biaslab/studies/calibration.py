"""Simulation-based calibration: whether posteriors are right on average over the prior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from biaslab._core.checks import by_name, open_probability, real_number, require_known
from biaslab._core.errors import InputError, listing
from biaslab._core.types import Setting
from biaslab.estimands.summaries import Record, plain
from biaslab.inference.engine import checked_effort
from biaslab.io.display import Tabulated, figure
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.priors import checked_priors
from biaslab.models.process import Process

from .manifest import Manifest
from .ranking import Ranking, Sampler
from .replicates import (
    DRAWS,
    MOST_FAILED_SHARE,
    Fitter,
    checked_size,
    failure_warning,
)
from .running import Execution, run
from .uniformity import RANKS, uniformity_p_value

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place


@unambiguous
def sbc(
    process: str | Process,
    n: int = 500,
    *,
    replicates: int = 1000,
    seed: int | None = None,
    priors: Setting | None = None,
    fixed: Setting | None = None,
    fit_as: str | Process | None = None,
    posterior: Sampler | None = None,
    alpha: float = 0.01,
    sampler: str = "auto",
    draws: int = DRAWS,
    target_accept: float | None = None,
    out: PathLike | None = None,
    client: "Client | str | None" = None,
    batch_size: int | None = None,
    progress: bool = True,
    **options: Any,
) -> "Calibration":
    """Check that posteriors are correct, by simulation-based calibration.

    Each replicate draws the parameters from the prior, simulates a table, fits it, and ranks each
    true value among 99 posterior draws. If the posteriors are correct, the ranks are uniform. The
    log likelihood is ranked too, which exposes a posterior that ignores the data.

    Args:
        process: The process that makes the tables: a built-in name, or a `Process` of your own.
        n: The number of rows in each table.
        replicates: The number of tables. More of them reveal smaller errors.
        seed: The seed of all random numbers. If you give none, a resumed study keeps its own, and a
            new study draws one and records it.
        priors: Priors to use instead of the defaults, both to draw the parameters and to fit them.
        fixed: Parameters to hold at known values, both in the tables and in the fits.
        fit_as: Another process to fit to the tables. The parameters that both have are ranked.
        posterior: A sampler of your own to check instead of biaslab's. It is a function that takes
            a table and a seed, and returns at least 99 draws of each parameter, by name.
        alpha: The largest chance that correct posteriors fail the whole check. It must be at least
            0.001.
        sampler: The sampler of each fit, as in `fit`.
        draws: The draws that each fit keeps in each of its four chains.
        target_accept: The acceptance rate that "hmc" and "nuts" aim at, as in `fit`.
        out: A folder in which each batch of replicates is stored as it finishes. The same call then
            resumes a study that was interrupted, and a call with more `replicates` extends it.
        client: A Dask client, or the address of a Dask scheduler, on which to run the batches.
        batch_size: How many replicates are run together. It changes the speed, and not the results.
        progress: Whether to show a progress bar in a terminal.
        **options: The options of the process, such as `d`.

    Returns:
        A `Calibration`. Its `verdict` says whether the check passed.
    """
    source, execution = resolve(process), Execution(out, client, batch_size, progress)
    if given := [name for name in options if name in source.parameters]:
        raise InputError(f"sbc draws {given[0]} from its prior. To hold it still, use `fixed`.")
    fitted = resolve(fit_as or source)
    priors, fixed = by_name("priors", priors), by_name("fixed", fixed)
    require_known([*priors, *fixed], {**source.parameters, **fitted.parameters}, "parameter")

    def known_to(process: Process, given: Setting) -> Setting:
        return {name: value for name, value in given.items() if name in process.parameters}

    require_known(options, source.options, f"option of the {source.name} process:")
    scenario = {"n": checked_size(n), **source.checked_options(options)}
    configured = source.configured(scenario)
    held = configured.checked_values(known_to(source, fixed))
    for name in configured.children:
        if name in held and (parents := configured.graph.parents[name] - held.keys()):
            raise InputError(
                f"A fixed {name} is evidence about {listing(sorted(parents))}, which sbc would "
                "draw from the prior regardless. Fix both, or neither."
            )
    source_priors = checked_priors(configured, known_to(source, priors))
    effort = checked_effort(draws, sampler, target_accept)
    fitter = Fitter.of(
        source, fitted, known_to(fitted, priors), known_to(fitted, fixed), effort, options
    )
    if not set(fitter.target(scenario).model.free_names) & set(configured.scalar_names):
        raise InputError(f"The {source.name} and {fitted.name} processes share no parameter.")
    # Below this, the simulated null distribution could not resolve a corrected p-value.
    alpha = open_probability("alpha", real_number("alpha", alpha, 0.001, 1))
    job = Ranking(fitter, scenario, execution.seed(seed), source_priors, held, posterior)
    return Calibration(*run(job, replicates, execution), alpha)


@dataclass(repr=False, eq=False)
class Calibration(Tabulated):
    """The result of `sbc`: where the true values rank among the posterior draws.

    Printing it shows the summary and the verdict.

    Attributes:
        ranks: A data frame with a row for each replicate and quantity. Its `rank` is the number of
            draws below the true value, from 0 to 99.
        manifest: The settings of the study, its seed, and the versions that ran it.
        alpha: The largest chance that correct posteriors fail the whole check.
    """

    ranks: pd.DataFrame
    manifest: Manifest
    alpha: float = 0.01

    @property
    def seed(self) -> int:
        """The seed, with which the same call gives the same results."""
        return self.manifest["settings"]["seed"]

    def summary(self) -> pd.DataFrame:
        """Test whether the ranks of each quantity are uniform.

        Returns:
            A data frame with a row for each quantity. `p_value` tests uniformity, `p_adjusted` has
            Bonferroni's correction for the number of quantities, and `passed` is true if that is at
            least `alpha`. `mean_rank` should be near 0.5, and is higher if the estimates are too
            low. `extreme` is the share of ranks in the outer tenth, and is above 0.1 if the
            posteriors are too narrow. `failed` counts the fits that did not converge, whose ranks
            are kept.
        """
        groups = self.ranks.groupby("parameter", sort=False)
        p = groups["rank"].agg(lambda ranks: uniformity_p_value(ranks.to_numpy())).astype(float)
        adjusted = (p * len(p)).clip(upper=1)
        return pd.DataFrame(
            {
                "p_value": p,
                "p_adjusted": adjusted,
                "passed": adjusted >= self.alpha,
                "mean_rank": groups["rank"].mean() / (RANKS - 1),
                "extreme": groups["rank"].agg(
                    lambda r: (abs((r + 0.5) / RANKS - 0.5) > 0.45).mean()
                ),
                "replicates": groups.size(),
                "failed": groups["failed"].sum(),
            }
        )

    @property
    def p_values(self) -> dict[str, float]:
        """Each quantity's p-value for uniform ranks, before Bonferroni's correction."""
        return self.summary()["p_value"].to_dict()

    @property
    def passed(self) -> bool:
        """Whether all ranks look uniform and at most 1% of the fits failed."""
        converged = self.ranks["failed"].mean() <= MOST_FAILED_SHARE
        return bool(self.summary()["passed"].all() and converged)

    @property
    def verdict(self) -> str:
        """Whether the check passed and, if it did not, why, in words."""
        summary = self.summary()
        wrong = ", ".join(summary.index[~summary["passed"]])
        reason = f"the ranks of {wrong} are not uniform" if wrong else "too many fits failed"
        return (
            f"Calibration {'passed' if self.passed else f'failed: {reason}'}. A correct posterior "
            f"fails at most {100 * self.alpha:g}% of the time, over all {len(summary)} quantities."
        )

    @property
    def warnings(self) -> list[str]:
        """A sentence about the fits that failed. The list is empty if none did."""
        fits = self.ranks.drop_duplicates("replicate")
        errors = fits[fits["failed"]].reindex(columns=["error"])["error"]  # old folders have none
        example = next(iter(errors.dropna()), "The sampler did not converge.")
        return failure_warning("biaslab", len(errors), len(fits), example)

    def plot(self, *, ax: "Place" = None) -> "Figure":
        """Plot how far the distribution of each quantity's ranks is from uniform.

        The line is the empirical distribution function of the ranks minus the uniform one. A
        quantity passes if its line stays inside the grey band.

        Args:
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.rank_ecdf(self.ranks, self.alpha, ax)

    def to_dict(self) -> Record:
        """Return the result as a dictionary of plain values, as `biaslab sbc --json` prints it."""
        names = ("passed", "p_values", "alpha", "verdict", "seed", "warnings")
        rows = self.summary().reset_index().to_dict("records")
        return plain({name: getattr(self, name) for name in names} | {"rows": rows})

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed, with every cell as text."""
        summary = self.summary()
        figures = summary[["p_value", "p_adjusted", "mean_rank", "extreme"]].map(figure)
        return figures.assign(failed=summary["failed"].astype(str)).reset_index()

    @property
    def notes(self) -> list[str]:
        return [f"{self.verdict} Seed {self.seed}."]
