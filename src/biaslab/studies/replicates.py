"""Simulating and fitting one batch of replicates, which every kind of study does."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biaslab._core.checks import by_name, whole_number
from biaslab._core.errors import InputError
from biaslab._core.fingerprint import fingerprint
from biaslab._core.resources import require_memory
from biaslab._core.types import Setting
from biaslab.estimands.summaries import plain
from biaslab.fitting.columns import Observed, informative_rows, observe
from biaslab.inference import engine
from biaslab.inference.density.model import Target, checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.rows import Rows
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import Effort
from biaslab.models.lookup import is_built_in, resolve
from biaslab.models.process import Process
from biaslab.simulation.parameters import completed, require_independent_rows
from biaslab.simulation.stream import BLOCK_ROWS, Extras, draw_rows
from biaslab.simulation.tables import Simulation

from .manifest import Settings

DRAWS = 200  # in each chain, which aims at 400 effective draws a fit
MOST_ROWS = 10**8
MOST_REPLICATES = 10**7
ROWS_PER_BATCH = 2**18
MOST_FAILED_SHARE = 0.01  # beyond this, a study's summary cannot be trusted

Scenario = Setting  # n, then the process's parameters and options; None for one that is drawn


def replicate_seeds(seed: int, stream: object, replicates: range) -> list[int]:
    """Seeds that depend only on the arguments, and are small enough for JSON to hold exactly."""
    prefix = f"{seed}|{json.dumps(plain(stream), sort_keys=True)}|"
    digests = (hashlib.sha256(f"{prefix}{number}".encode()).digest() for number in replicates)
    return [int.from_bytes(digest[:8]) >> 11 for digest in digests]


def identity(process: Process) -> str:
    """The name by which a folder knows a process. A user's has a fingerprint of its model too."""
    return process.name if is_built_in(process) else f"{process.name} {fingerprint(process.model)}"


def simulation(
    source: Process,
    scenario: Scenario,
    seed: int,
    extras: Extras = Extras(),  # noqa: B008 (immutable)
) -> Simulation:
    source = source.configured(scenario)
    setting = dict.fromkeys(source.parameters) | {k: v for k, v in scenario.items() if k != "n"}
    return Simulation(source, scenario["n"], seed, extras, *completed(source, setting, [seed]))


def tables_per_batch(n: int, most: int) -> int:
    return min(max(ROWS_PER_BATCH // n, 1), most)


@dataclass(frozen=True)
class Fitter:
    """The process that makes a study's tables, and the process that is fitted to them.

    `shared` names the options whose values in a scenario apply to the fits too.
    """

    source: Process
    fitted: Process
    priors: Setting
    fixed: Setting
    effort: Effort
    shared: tuple[str, ...]

    @classmethod
    def of(
        cls,
        source: Process,
        fit_as: str | Process | None,
        priors: Setting | None,
        fixed: Setting | None,
        effort: Effort,
        given: Collection[str],
    ) -> "Fitter":
        """A fitted process keeps its own default for any option that the user has not `given`."""
        fitted = source if fit_as is None else resolve(fit_as)
        shared = [name for name in fitted.options if name in source.options and name in given]
        return cls(
            source,
            fitted,
            by_name("priors", priors),
            by_name("fixed", fixed),
            effort,
            tuple(shared),
        )

    def options(self, scenario: Scenario) -> Setting:
        return {name: scenario[name] for name in self.shared}

    @cached_property
    def _reads_sites(self) -> bool:
        """Whether fits can take the source's sites as they are drawn, with no table in between."""
        both_built_in = is_built_in(self.source) and is_built_in(self.fitted)
        has_the_columns = {*self.fitted.columns} <= {*self.source.columns}
        compatible = both_built_in and has_the_columns and self.fitted.ignores_later_features
        return self.fitted is self.source or compatible

    def _observed(self, scenario: Scenario, seed: int, n: int) -> Observed:
        table = simulation(self.source, scenario, seed).frame(0, n)
        table.attrs = {}  # the fit's options are the study's to decide
        try:
            return observe(self.fitted, table, options=self.options(scenario))
        except InputError as error:
            both = f"the {self.fitted.name} process to tables of the {self.source.name} process"
            raise InputError(f"Cannot fit {both}. {error}") from error

    def target(self, scenario: Scenario) -> Target:
        source = self.source.configured(scenario)
        require_independent_rows(source)
        if self._reads_sites:
            fitted = self.fitted.configured(scenario)
        else:
            fitted = self._observed(scenario, 0, BLOCK_ROWS).process
        return checked_model(fitted, self.priors, self.fixed)

    def settings(self, scenarios: Sequence[Scenario]) -> Settings:
        """The settings of the fits, which a folder must agree on. It checks the options too."""
        by_options = {repr(plain([s[name] for name in self.source.options])): s for s in scenarios}
        (model, fixed), *_ = [self.target(scenario) for scenario in by_options.values()]
        values = model.process.unpack(fixed)
        changed = [
            name
            for name in self.shared
            if not self.fitted.vetted
            and any(plain(s[name]) != plain(self.fitted.options[name]) for s in scenarios)
        ]
        defaults = None if self.fitted is self.source or self.fitted.vetted else self.fitted.options
        # Recorded only when they are in use, so that folders from before they existed still match.
        optional = {
            "options_in_fits": changed,
            "fit_as_options": plain(defaults),
            "derived": list(model.derived),
            "target_accept": self.effort.target_accept,
            "columns": [] if self.fitted.vetted else list(self.fitted.columns),
        }
        return {
            "process": identity(self.source),
            "fit_as": identity(self.fitted),
            "priors": {name: prior.text for name, prior in model.priors},
            "fixed": {
                name: plain(value) for name, value in values.items() if name not in model.free
            },
            "draws": self.effort.draws,
            "sampler": self.effort.sampler,
            **{name: value for name, value in optional.items() if value},
        }

    def batch_size(self, scenario: Scenario) -> int:
        most = engine.tables_at_once(self.target(scenario).model, self.effort)
        return tables_per_batch(scenario["n"], most)

    def posterior(
        self, target: Target, scenarios: Sequence[Scenario], seeds: Sequence[int]
    ) -> Posterior:
        """The posteriors of scenarios that share their options and set every parameter."""
        source, fitted, tables = self.source.configured(scenarios[0]), target.model.process, []
        for scenario, seed in zip(scenarios, seeds, strict=True):
            if self._reads_sites:
                setting = source.narrowed(scenario) if fitted.ignores_later_features else scenario
                drawn = draw_rows(source, setting, seed, 0, scenario["n"])
                data = {site: drawn[site].T for site in fitted.columns}
            else:
                data = self._observed(scenario, seed, scenario["n"]).data
            tables.append(informative_rows(fitted, data))
        return Posterior(*target, Rows.join(tables))

    def sample(self, posterior: Posterior, seeds: Sequence[int]) -> list[Sample]:
        """The same draws that `fit` would give for each table alone, with its seed."""
        return engine.sample(posterior, list(map(np.random.default_rng, seeds)), self.effort)


def checked_size(n: object) -> int:
    n = whole_number("n", n, 1, MOST_ROWS)
    require_memory(400 * n, f"Fitting replicates of {n:,} rows", "Use a smaller n.")
    return n


def failure_warning(who: str, failed: int, total: int, example: str) -> list[str]:
    return [f"{failed:,} of {total:,} fits by {who} failed. The first: {example}"] if failed else []
