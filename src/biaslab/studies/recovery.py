"""Parameter recovery: how well fits find values that are known."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from biaslab._core.checks import by_name, open_probability, require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.fingerprint import fingerprint
from biaslab.estimands import quantities
from biaslab.estimands.population import RATES_AND_GAPS
from biaslab.estimands.summaries import PROB, estimate, plain
from biaslab.estimands.truths import truth
from biaslab.fitting.result import Fit, fit
from biaslab.inference.diagnostics import shape
from biaslab.inference.engine import Effort, Sample
from biaslab.io.files import PathLike
from biaslab.models.process import Process, resolve

from . import performance
from .estimators import Estimator, estimator_rows
from .folder import Batch
from .replicates import DRAWS, MOST_FAILED_SHARE, Fitter, Scenario, failure_warning, replicate_seeds
from .running import Execution, run

OURS = "biaslab"
MOST_SCENARIOS = 10_000
SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("scenario", "replicate", "seed")),
        *((name, pa.string()) for name in ("estimator", "parameter")),
        *((name, pa.float64()) for name in ("truth", "mean", "sd", "lower", "upper")),
        *((name, pa.float64()) for name in ("ess", "r_hat", "contraction")),
        *((name, pa.bool_()) for name in ("signed", "boundary", "failed")),
        *((name, pa.string()) for name in ("sampler", "error")),
    ]
)
UNKNOWN = {"truth": np.nan, "signed": False, "boundary": False}


@dataclass(frozen=True)
class Recovery:
    """The job of a recovery study. With `common_noise`, all scenarios share their seeds."""

    fitter: Fitter
    scenarios: Sequence[Scenario]
    seed: int
    prob: float
    population: Sequence[str]
    estimators: Mapping[str, Estimator]
    common_noise: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "kind": "recover",
            **self.fitter.settings,
            "scenarios": plain(self.scenarios),
            "prob": self.prob,
            "quantities": list(self.population),
            "estimators": {name: fingerprint(own) for name, own in self.estimators.items()},
            "seed": self.seed,
        }

    @property
    def calls_user_code(self) -> bool:
        return bool(self.estimators)

    def seeds(self, batch: Batch) -> list[int]:
        stream = None if self.common_noise else self.scenarios[batch.scenario]
        return replicate_seeds(self.seed, stream, range(batch.start, batch.stop))

    def run(self, batch: Batch) -> pa.Table:
        scenario, seeds = self.scenarios[batch.scenario], self.seeds(batch)
        truths = quantities.truths(self.fitter.source, scenario)
        samples = self.fitter.sample(self.fitter.posterior([scenario] * len(seeds), seeds), seeds)
        rows = []
        for offset, ours in enumerate(self._our_rows(samples, scenario.get("share", 0.5))):
            seed, found = seeds[offset], {OURS: ours}
            for name, estimator in self.estimators.items():
                table = self.fitter.simulation(scenario, seed).frame(0, scenario["n"])
                found[name] = estimator_rows(name, estimator, table, truths)
            place = {"scenario": batch.scenario, "replicate": batch.start + offset, "seed": seed}
            rows += [
                {**place, **row, **truths.get(row["parameter"], UNKNOWN)}
                | {"estimator": name, "failed": bool(row["error"])}
                for name, own in found.items()
                for row in own
            ]
        return pa.Table.from_pylist(rows, SCHEMA)

    def _our_rows(self, samples: list[Sample], share: float) -> list[list[dict[str, Any]]]:
        model, fixed = self.fitter.model, self.fitter.fixed
        names = quantities.reported(model, self.population)
        draws = np.stack([sample.draws.reshape(-1, len(model.free_index)) for sample in samples])
        with np.errstate(all="ignore"):  # a failed fit may hold NaN
            found = estimate(quantities.draws_of(names, model, fixed, draws, share), self.prob, -1)
            found["contraction"] = shape.contraction(draws, shape.prior_variance(model, fixed))
        found["ess"] = np.array([sample.ess for sample in samples])
        found["r_hat"] = np.array([sample.r_hat for sample in samples])
        columns = {field: values.tolist() for field, values in found.items()}
        return [
            [
                {field: own[at][i] for field, own in columns.items() if i < len(own[at])}
                | {"parameter": name, "sampler": sample.sampler, "error": error}
                for i, name in enumerate(names)
            ]
            for at, sample in enumerate(samples)
            for error in ["" if sample.converged else "The sampler did not converge."]
        ]


def recover(
    process: str | Process,
    n: int | Sequence[int] = 1000,
    *,
    replicates: int = 200,
    seed: int | None = None,
    fit_as: str | Process | None = None,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    estimators: Mapping[str, Estimator] | None = None,
    quantities: Sequence[str] | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = DRAWS,
    out: PathLike | None = None,
    client: Any = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> "Study":
    """Simulate and fit `replicates` tables for every combination of `n` and the parameters.

    Args:
        process: The process that makes the tables.
        n: A number of rows, or a list of them.
        replicates: Tables for each scenario.
        seed: Drawn if not given, or taken from the study being resumed.
        fit_as: Another process to fit, to study a wrong model.
        priors, fixed, sampler, draws: As in `fit`.
        estimators: Your functions by name, from a table to {quantity: (estimate, lower, upper)}.
        quantities: Those of `truth` to score as well. With estimators, the rates and gaps.
        prob: The probability that our intervals hold.
        out: A folder that keeps each batch, so that the same call resumes or extends the study.
        client: A Dask client, or a scheduler's address.
        batch_size: Replicates fitted together. It changes no result.
        progress: Whether to show a bar in a terminal.
        **grid: A value or a list of values for any parameter or option.
    """
    source, how = resolve(process), Execution(out, client, batch_size, progress)
    fitter = Fitter.checked(source, fit_as, priors, fixed, Effort.checked(draws, sampler))
    estimators = by_name("estimators", estimators)
    for name, estimator in estimators.items():
        if name == OURS or not callable(estimator):
            raise InputError(f"The estimator {name!r} must be a function, and not called {OURS}.")
    if quantities is None:
        both = source.population and fitter.model.process.population
        quantities = RATES_AND_GAPS if estimators and both else ()
    quantities = list(dict.fromkeys([quantities] if isinstance(quantities, str) else quantities))
    for own in (source, fitter.model.process) if quantities else ():
        require_known(quantities, truth(own), "quantity")
    scenarios = _scenarios(fitter, {"n": n, **grid})
    prob = open_probability("prob", prob)
    job = Recovery(fitter, scenarios, how.seed(seed), prob, quantities, estimators)
    return Study(*run(job, replicates, how), job)


def _scenarios(fitter: Fitter, grid: Mapping[str, Any]) -> list[Scenario]:
    source, axes = fitter.source, []
    for name, given in grid.items():
        rank = len(source.sites[name].shape) if name in source.parameters else 0
        axes.append(list(given) if np.ndim(given) > rank else [given])
    whole_number("The number of scenarios", math.prod(map(len, axes)), 1, MOST_SCENARIOS)
    scenarios: dict[str, Scenario] = {}
    for values in itertools.product(*axes):
        given = dict(zip(grid, values, strict=True))
        scenario = {"n": fitter.checked_size(given.pop("n")), **source.setting(given)}
        scenarios[repr(plain(scenario))] = scenario  # a value listed twice is one scenario
    return list(scenarios.values())


@dataclass(repr=False, eq=False)
class Study:
    """A recovery study. `manifest` holds its settings, seed and versions."""

    _rows: pd.DataFrame
    manifest: dict[str, Any]
    _job: Recovery | None = None

    @property
    def seed(self) -> int:
        return self.manifest["settings"]["seed"]

    @property
    def scenarios(self) -> pd.DataFrame:
        return pd.DataFrame(self.manifest["settings"]["scenarios"]).rename_axis("scenario")

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row for each replicate, estimator and quantity, with its seed and diagnostics."""
        return self._with_scenarios(self._rows)

    def summary(self) -> pd.DataFrame:
        """A row for each scenario, estimator and quantity, each measure with its Monte Carlo error.

        `failed` counts the replicates left out of the measures. For a truth on a `boundary`, which
        no equal-tailed interval covers, coverage is NaN: read `upper_limit` instead.
        """
        found = []
        for (scenario, estimator), own in self._rows.groupby(["scenario", "estimator"], sort=False):
            total, named = own["replicate"].nunique(), own[own["parameter"] != ""]
            for parameter, rows in (named if len(named) else own).groupby("parameter", sort=False):
                good, facts = rows[~rows["failed"]], rows.iloc[0][list(UNKNOWN)].to_dict()
                found.append(
                    {"scenario": scenario, "estimator": estimator, "parameter": parameter}
                    | {"truth": facts["truth"], "boundary": facts["boundary"]}
                    | {"replicates": total, "failed": total - len(good)}
                    | performance.measures(good, **facts)
                )
        return self._with_scenarios(pd.DataFrame(found))

    @cached_property
    def _fits(self) -> pd.DataFrame:
        """One row a fit, a failed one where there is any."""
        failed_first = self._rows.sort_values("failed", ascending=False, kind="stable")
        return failed_first.drop_duplicates(["scenario", "replicate", "estimator"])

    @property
    def warnings(self) -> list[str]:
        return [
            sentence
            for name, fits in self._fits.groupby("estimator")
            for sentence in failure_warning(
                name, fits["failed"].sum(), len(fits), fits["error"].iloc[0]
            )
        ]

    @property
    def converged(self) -> bool:
        """Whether at most 1% of biaslab's own fits failed."""
        ours = self._fits[self._fits["estimator"] == OURS]
        return bool(ours["failed"].mean() <= MOST_FAILED_SHARE)

    def table(self, scenario: int, replicate: int) -> pd.DataFrame:
        """One replicate's table, made again."""
        if self._job is None:
            raise InputError("A loaded study holds no models: call `recover` with its folder.")
        scenario = whole_number("scenario", scenario, 0, len(self._job.scenarios) - 1)
        replicate = whole_number("replicate", replicate, 0, self.manifest["replicates"] - 1)
        (seed,) = self._job.seeds(Batch(scenario, replicate, replicate + 1))
        simulation = self._job.fitter.simulation(self._job.scenarios[scenario], seed)
        return simulation.frame(0, simulation.n)

    def fit(self, scenario: int, replicate: int) -> Fit:
        """One replicate's fit, made again with all its draws."""
        table = self.table(scenario, replicate)
        assert self._job
        fitter = self._job.fitter
        return fit(
            fitter.model.process,
            table,
            priors={name: prior.distribution for name, prior in fitter.model.priors},
            fixed=fitter.fixed_values,
            seed=table.attrs["biaslab"]["seed"],
            **fitter.effort._asdict(),
        )

    def plot_estimates(self, parameters: Sequence[str] | None = None) -> Any:
        """Estimates against the truth. Like the other plots, it returns a Matplotlib figure."""
        from . import plots

        return plots.estimates(self, parameters)

    def plot_performance(self, parameters: Sequence[str] | None = None) -> Any:
        """Bias and coverage against n, with 95% Monte Carlo error bars."""
        from . import plots

        return plots.performance(self, parameters)

    def plot_zip(self, parameter: str) -> Any:
        """Every interval, ranked by how far its estimate is from the truth."""
        from . import plots

        return plots.zipper(self, parameter)

    def to_dict(self) -> dict[str, Any]:
        """The object that `biaslab recover --json` prints."""
        rows = self.summary().to_dict("records")
        return plain({"rows": rows, "seed": self.seed, "warnings": self.warnings})

    def __repr__(self) -> str:
        shown = ["n", "estimator", "parameter", "truth", "bias", "rmse", "coverage", "failed"]
        return "\n".join([self.summary()[shown].round(3).to_string(), *self.warnings])

    def _with_scenarios(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.scenarios.reset_index().merge(rows, on="scenario", suffixes=("_setting", ""))
