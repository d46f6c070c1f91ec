"""Fitting a process to a table, and the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new, versions
from biaslab._core.resources import require_memory
from biaslab.estimands.population import COARSE, RATES_AND_GAPS
from biaslab.estimands.summaries import PROB, convergence_warnings, estimate_table, plain
from biaslab.estimands.truths import values_at
from biaslab.inference import engine
from biaslab.inference.diagnostics import misfit, shape
from biaslab.inference.engine import Effort, Sample
from biaslab.inference.target import pointwise
from biaslab.inference.target.density import Model
from biaslab.inference.target.posterior import Posterior, checked_model
from biaslab.inference.target.rows import Rows
from biaslab.io import netcdf
from biaslab.io.files import PathLike
from biaslab.models.process import Process, resolve

from .columns import read_sites


def fit(
    process: str | Process,
    table: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    seed: int | None = None,
    sheet: str | None = None,
) -> "Fit":
    """Infer a process's parameters from a table, by MCMC on the model's own log density.

    Args:
        process: "linear", "nonlinear", "noisy" or your own `Process`.
        table: A pandas or Polars frame, or the path of a CSV, TSV, Parquet or xlsx file.
        priors: Replacements by parameter: NumPyro distributions, or text such as "Beta(1, 9)".
        fixed: Values for parameters that are known.
        sampler: "auto" finds every mode of the built-in processes; "nuts" is stock NUTS.
        draws: Draws kept in each of four chains. The aim is a bulk ESS of half of them all.
        seed: Drawn and recorded if not given.
        sheet: The sheet of a workbook, where several have the columns.
    """
    process, seed, effort = resolve(process), seed_or_new(seed), Effort.checked(draws, sampler)
    model, vector = checked_model(process, priors, fixed)
    data = read_sites(process, table, sheet)
    posterior = Posterior(model, vector, informative_rows(process, data))
    (sample,) = engine.sample(posterior, [np.random.default_rng(seed)], effort)
    if not np.isfinite(sample.draws).all():
        raise InputError(f"The {process.name} process, as set up, gives this table probability 0.")
    return Fit(
        process=process.name,
        seed=seed,
        priors={name: prior.text for name, prior in model.priors},
        fixed=plain(process.checked_values(fixed)),
        versions=dict(versions()),
        draws={name: own.copy() for name, own in model.split(sample.draws).items()},
        data=data,
        _sample=sample,
        _process=process,
        _given_priors=dict(priors or {}),
    )


def informative_rows(process: Process, data: Mapping[str, np.ndarray]) -> Rows:
    return Rows.of({**data, "X": data["X"][:, :1]} if process.first_feature_only else data)


@dataclass(repr=False, eq=False)
class Fit:
    """A posterior, with what is needed to judge and to repeat it.

    `draws` holds an array (chains, draws) for each free parameter, `data` the columns that were
    fitted, and `priors` those that replaced a default.
    """

    process: str
    seed: int
    priors: dict[str, str]
    fixed: dict[str, Any]
    versions: dict[str, str]
    draws: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    _sample: Sample
    _process: Process | None
    _given_priors: dict[str, Any]

    @property
    def n(self) -> int:
        return len(next(iter(self.data.values())))

    @property
    def sampler(self) -> str:
        """The sampler that made the draws: "grid", "laplace", "mixture", "hmc" or "nuts"."""
        return self._sample.sampler

    @property
    def converged(self) -> bool:
        return self._sample.converged

    def summary(self, prob: float = PROB) -> pd.DataFrame:
        """Each parameter's mean, sd, equal-tailed interval, bulk ESS, R-hat and contraction.

        Contraction is 1 - posterior variance / prior variance: near 1 the data decide, and near
        0 or below the prior does.
        """
        table = estimate_table(self._scalars, prob, "parameter")
        sample = self._sample
        return table.assign(ess=sample.ess, r_hat=sample.r_hat, contraction=self._contraction)

    @cached_property
    def population_draws(self) -> dict[str, np.ndarray]:
        """Posterior draws of each group's outcome rate, the gap and its three parts."""
        values = values_at(self._known_process, {**self.fixed, **self.draws}, COARSE)
        return {name: values[name].reshape(engine.CHAINS, -1) for name in RATES_AND_GAPS}

    def population(self, prob: float = PROB) -> pd.DataFrame:
        """A summary of `population_draws`, to set beside `truth`."""
        return estimate_table(self.population_draws, prob, "quantity")

    @cached_property
    def warnings(self) -> list[str]:
        """What to know before using the estimates, in sentences. Empty when all is well."""
        found = convergence_warnings(self._sample, list(self._scalars))
        found += self._modes_warning()
        unseen = self._parameters_of_absent_groups()
        for group in set(unseen.values()):
            names = ", ".join(name for name in unseen if unseen[name] == group)
            found.append(
                f"The table has only one group (no row with A = {group}), so it cannot inform "
                f"{names}: not identified, and left at the prior."
            )
        for name, contraction in zip(self._scalars, self._contraction, strict=True):
            if contraction < shape.UNINFORMED and name not in unseen:
                found.append(
                    f"{name} is not identified by this table: its posterior is not much narrower "
                    f"than its prior (contraction {contraction:.2f}), so the prior decides."
                )
        return found + self._misfit_warning()

    def to_dict(self, prob: float = PROB) -> dict[str, Any]:
        """The object that `biaslab fit --json` prints."""
        result = {
            **self._record,
            "n": self.n,
            "sampler": self.sampler,
            "converged": self.converged,
            "parameters": self.summary(prob).to_dict("index"),
        }
        if self._process and self._process.population:
            result["population"] = self.population(prob).to_dict("index")
        return plain(result)

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        log_prior: bool = False,
        posterior_predictive: bool = False,
    ) -> Any:
        """The fit in the form that the installed ArviZ takes.

        Args:
            log_likelihood: Add each row's log likelihood, for `loo` and `compare`.
            log_prior: Add the log priors, which `psense` needs as well.
            posterior_predictive: Add the outcome, drawn afresh for each row and draw.
        """
        groups = {"posterior": self.draws, "observed_data": self.data}
        if log_likelihood:
            groups["log_likelihood"] = self._over_rows(pointwise.log_likelihood)
            # ArviZ 1.x refuses a row that no parameter affects, as in the linear process's group 0.
            for values in groups["log_likelihood"].values():
                values *= 1 + 1e-10 * np.random.default_rng(0).random((*values.shape[:2], 1))
        if posterior_predictive:
            groups["posterior_predictive"] = self._over_rows(pointwise.replica)
        if log_prior:
            priors = pointwise.log_priors(self._model, self._thetas)
            groups["log_prior"] = {k: v.reshape(engine.CHAINS, -1) for k, v in priors.items()}
        return netcdf.for_arviz(self._tree(groups))

    def save(self, path: PathLike) -> None:
        """Write the draws, the fitted columns, the diagnostics and the settings as netCDF."""
        sample = {name: v for name, v in self._sample._asdict().items() if name != "draws"}
        record = {
            **self._record,
            "built_in": bool(self._process and self._process.built_in),
            "parameters": list(self.draws),
            "columns": list(self.data),
            "sample": sample,
            "contraction": self._contraction,
        }
        tree = self._tree({"posterior": self.draws, "observed_data": self.data})
        netcdf.save(path, tree, plain(record))

    def __repr__(self) -> str:
        title = f"Fit of the {self.process} process to {self.n:,} rows (seed {self.seed})"
        return "\n".join([title, self.summary().round(3).to_string(), *self.warnings])

    @property
    def _record(self) -> dict[str, Any]:
        names = ("process", "seed", "priors", "fixed", "versions", "warnings")
        return {name: getattr(self, name) for name in names}

    @property
    def _scalars(self) -> dict[str, np.ndarray]:
        return {
            f"{name}{list(index)}" if index else name: draws[:, :, *index]
            for name, draws in self.draws.items()
            for index in np.ndindex(draws.shape[2:])
        }

    @property
    def _known_process(self) -> Process:
        if self._process is None:
            raise InputError(f"This needs the model: pass the {self.process} process to `load`.")
        return self._process

    @cached_property
    def _model_and_fixed(self) -> tuple[Model, np.ndarray]:
        return checked_model(self._known_process, self._given_priors, self.fixed)

    @property
    def _model(self) -> Model:
        return self._model_and_fixed[0]

    @property
    def _thetas(self) -> np.ndarray:
        process = self._known_process
        model, fixed = checked_model(process, None, self.fixed)  # a stored prior may be unreadable
        return model.with_fixed(self._sample.draws, fixed)

    @cached_property
    def _contraction(self) -> np.ndarray:
        draws = self._thetas[:, self._model.free_index]
        return shape.contraction(draws, shape.prior_variance(*self._model_and_fixed))

    def _modes_warning(self) -> list[str]:
        modes = {name: shape.two_modes(draws) for name, draws in self._scalars.items()}
        places = [
            f"{name} is near {found[0]:.2f} ({found[2]:.0%}) or {found[1]:.2f} ({1 - found[2]:.0%})"
            for name, found in modes.items()
            if found
        ]
        advice = "A mean and an interval describe it poorly, so look at the draws."
        return [f"The posterior has two modes: {'; '.join(places)}. {advice}"] if places else []

    def _parameters_of_absent_groups(self) -> dict[str, int]:
        return {
            name: block.group
            for block in self._model.process.blocks
            if block.group is not None and not (self.data["A"] == block.group).any()
            for name in block.parameters
            if name in self.draws
        }

    def _misfit_warning(self) -> list[str]:
        process = self._model.process
        if not process.separable:
            return []
        generator = np.random.default_rng([self.seed, 1])
        result = misfit.check(process, self._thetas[-1], self.data, generator)
        if result.p_value >= misfit.FALSE_ALARM_RATE:
            return []
        size = f"p = {result.p_value:.2g}" if result.p_value > 1e-6 else "p < 1e-6"
        return [
            f"The table does not look like the {self.process} process: {result.worst} "
            f"(predictive check, {size}). For a table of your own use `audit`, which estimates "
            "every coefficient."
        ]

    def _over_rows(self, function: pointwise.RowFunction) -> dict[str, np.ndarray]:
        process, thetas = self._known_process, self._thetas
        if not process.separable:
            raise InputError(f"Rows of the {self.process} process have no likelihood of their own.")
        what = f"A value for each of {self.n:,} rows and {len(thetas):,} draws"
        require_memory(24 * self.n * len(thetas), what, "Fit fewer rows, or keep fewer draws.")
        columns = informative_rows(process, self.data).columns
        generator = np.random.default_rng([self.seed, 2])
        values = pointwise.over_rows(function, process, thetas, columns, generator)
        return {process.columns[-1]: values.reshape(engine.CHAINS, -1, *values.shape[1:])}

    def _tree(self, groups: netcdf.Groups) -> Any:
        dims = {name: ["row", f"{name}_column"][: data.ndim] for name, data in self.data.items()}
        return netcdf.data_tree(groups, dims)


def load(path: PathLike, process: Process | None = None) -> Fit:
    """Open a saved fit. No code is stored, so pass your own `process` again to use its model."""
    groups, record = netcdf.load(path)
    draws = {name: groups["posterior"][name] for name in record["parameters"]}
    flat = np.concatenate([own.reshape(*own.shape[:2], -1) for own in draws.values()], axis=-1)
    diagnostics = {name: np.array(record["sample"][name], float) for name in ("ess", "r_hat")}
    loaded = Fit(
        **{name: record[name] for name in ("process", "seed", "priors", "fixed", "versions")},
        draws=draws,
        data={name: groups["observed_data"][name] for name in record["columns"]},
        _sample=Sample(flat, **(record["sample"] | diagnostics)),
        _process=resolve(record["process"]) if record["built_in"] else process,
        _given_priors=record["priors"],
    )
    loaded.warnings = record["warnings"]
    loaded._contraction = np.array(record["contraction"], float)
    return loaded
