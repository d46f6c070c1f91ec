"""Simulation-based calibration: whether posteriors are right on average over the prior."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from biaslab._core.checks import by_name, open_probability, real_number, require_known
from biaslab._core.errors import InputError, listing
from biaslab._core.fingerprint import fingerprint
from biaslab._core.types import Setting
from biaslab.estimands.summaries import failure, plain
from biaslab.inference.engine import checked_effort
from biaslab.inference.target.model import Model
from biaslab.inference.target.prior import draw_parameters
from biaslab.io.display import Tabulated, figure
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.priors import PriorSet, checked_priors
from biaslab.models.process import Process, resolve

from .batches import Batch
from .replicates import (
    DRAWS,
    MOST_FAILED_SHARE,
    Fitter,
    Scenario,
    checked_size,
    failure_warning,
    replicate_seeds,
    simulation,
)
from .running import Execution, run
from .uniformity import RANKS, uniformity_p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place

LOG_LIKELIHOOD = "log_likelihood"
Sampler = Callable[[pd.DataFrame, int], Mapping[str, Any]]


@dataclass(frozen=True)
class Ranking:
    """The job of a calibration study."""

    fitter: Fitter
    scenarios: Sequence[Scenario]
    seed: int
    priors: PriorSet
    fixed: Setting
    posterior: Sampler | None

    @property
    def settings(self) -> dict[str, Any]:
        fitting = self.fitter.settings(self.scenarios)
        return {
            "kind": "sbc",
            **fitting,
            "priors": fitting["priors"] | {name: prior.text for name, prior in self.priors},
            "fixed": fitting["fixed"] | plain(self.fixed),
            "scenarios": plain(self.scenarios),
            "posterior": self.posterior and fingerprint(self.posterior),
            "seed": self.seed,
        }

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        return [self.posterior] if self.posterior else []

    def batch_size(self, scenario: Scenario) -> int:
        return self.fitter.batch_size(scenario)

    def run(self, batch: Batch) -> pa.Table:
        source, target = (
            self.fitter.source.configured(self.scenarios[0]),
            self.fitter.target(self.scenarios[0]),
        )
        model = target.model
        numbers = range(batch.start, batch.stop)
        seeds = replicate_seeds(self.seed, self.scenarios[0], numbers)
        prior_seeds = replicate_seeds(self.seed, "prior", numbers)
        drawn = draw_parameters(source, self.priors, self.fixed, np.array(prior_seeds))
        scenarios = [{**self.scenarios[0], **source.unpack(vector)} for vector in drawn]
        posterior = self.fitter.posterior(target, scenarios, seeds)
        if self.posterior:
            draws = np.array(
                [self._their_draws(model, *pair) for pair in zip(scenarios, seeds, strict=True)]
            )
            errors = [""] * len(seeds)
        else:
            samples = self.fitter.sample(posterior, seeds)
            draws = np.array(
                [_spaced(sample.draws.reshape(-1, sample.ess.size)) for sample in samples]
            )
            errors = [failure(sample, model.free_names) for sample in samples]

        names = [name for name in model.free_names if name in source.scalar_names]
        truths = drawn[:, None, [source.scalar_names.index(name) for name in names]]
        values = np.concatenate([truths, draws[..., list(map(model.free_names.index, names))]], 1)
        if names == model.free_names and model.factors.separable:
            # This one depends on the data, so it exposes a posterior that ignores them.
            values = np.dstack([values, posterior.log_likelihood(values)])
            names = [*names, LOG_LIKELIHOOD]
        below, ties = (
            (values[:, 1:] < values[:, :1]).sum(1),
            (values[:, 1:] == values[:, :1]).sum(1),
        )
        for at in np.flatnonzero(ties.any(1)):
            below[at] += np.random.default_rng(prior_seeds[at]).integers(ties[at] + 1)
        return pa.table(
            {
                "scenario": np.zeros(below.size, int),
                "replicate": np.repeat(numbers, len(names)),
                "seed": np.repeat(seeds, len(names)),
                "parameter": names * len(seeds),
                "truth": values[:, 0].ravel(),
                "rank": below.ravel(),
                "failed": np.repeat(list(map(bool, errors)), len(names)),
                "error": np.repeat(errors, len(names)),
            }
        )

    def _their_draws(self, model: Model, scenario: Scenario, seed: int) -> np.ndarray:
        assert self.posterior
        table = simulation(self.fitter.source, scenario, seed).frame(0, scenario["n"])
        found = self.posterior(table, seed)
        sizes = {name: math.prod(model.process.sites[name].shape) for name in model.free}
        for name, size in sizes.items():
            if found is None or name not in found or np.size(found[name]) < size * (RANKS - 1):
                raise InputError(f"`posterior` must return at least {RANKS - 1} draws of {name}.")
        return np.hstack([_spaced(np.reshape(found[name], (-1, k))) for name, k in sizes.items()])


def _spaced(draws: np.ndarray) -> np.ndarray:
    return draws[np.linspace(0, len(draws) - 1, RANKS - 1).round().astype(int)]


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
    client: Any = None,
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
    source, how = resolve(process), Execution(out, client, batch_size, progress)
    if given := [name for name in options if name in source.parameters]:
        raise InputError(f"sbc draws {given[0]} from its prior. To hold it still, use `fixed`.")
    fitted = resolve(fit_as or source)
    priors, fixed = by_name("priors", priors), by_name("fixed", fixed)
    require_known([*priors, *fixed], {**source.parameters, **fitted.parameters}, "parameter")

    def known_to(process: Process, given: Setting) -> dict[str, Any]:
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
    job = Ranking(fitter, [scenario], how.seed(seed), source_priors, held, posterior)
    return Calibration(*run(job, replicates, how), alpha)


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
    manifest: dict[str, Any]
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

        return plots.rank_ecdf(self, ax)

    def to_dict(self) -> dict[str, Any]:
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
