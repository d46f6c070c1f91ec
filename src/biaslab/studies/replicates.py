"""Simulating and fitting one batch of replicates, which every kind of study does."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError, listing
from biaslab._core.fingerprint import fingerprint
from biaslab._core.resources import require_memory
from biaslab.estimands.summaries import plain
from biaslab.fitting.result import informative_rows
from biaslab.inference import engine
from biaslab.inference.engine import Effort, Sample
from biaslab.inference.samplers.grid import blockwise
from biaslab.inference.target.density import Model
from biaslab.inference.target.posterior import Posterior, checked_model
from biaslab.inference.target.rows import Rows
from biaslab.models.process import Process, resolve
from biaslab.simulation.stream import Extras, draw_rows
from biaslab.simulation.tables import Simulation

DRAWS = 200  # in each chain, which aims at 400 effective draws a fit
MOST_ROWS = 10**8
MOST_REPLICATES = 10**7
ROWS_PER_BATCH = 2**18
MOST_FAILED_SHARE = 0.01  # beyond this, a study's summary cannot be trusted

Scenario = Mapping[str, Any]  # n, then the process's parameters and options


def replicate_seeds(seed: int, stream: Any, replicates: range) -> list[int]:
    """Seeds that depend on these three things alone, and fit in a JSON number."""
    prefix = f"{seed}|{json.dumps(plain(stream), sort_keys=True)}|"
    digests = (hashlib.sha256(f"{prefix}{number}".encode()).digest() for number in replicates)
    return [int.from_bytes(digest[:8]) >> 11 for digest in digests]


def identity(process: Process) -> str:
    return process.name if process.built_in else f"{process.name} {fingerprint(process.model)}"


@dataclass(frozen=True)
class Fitter:
    """The process that makes a study's tables, and the model that is fitted to them."""

    source: Process
    model: Model
    fixed: np.ndarray
    effort: Effort

    @classmethod
    def checked(
        cls,
        source: Process,
        fit_as: str | Process | None,
        priors: Mapping[str, Any] | None,
        fixed: Mapping[str, Any] | None,
        effort: Effort,
    ) -> "Fitter":
        fitted = source if fit_as is None else resolve(fit_as)
        made, needed = (
            [name for site in process.columns for name in process.column_names(site, 1)]
            for process in (source, fitted)
        )
        if absent := [name for name in needed if name not in made]:
            raise InputError(
                f"The {fitted.name} process needs the columns {listing(absent)}, which the "
                f"{source.name} process does not make."
            )
        return cls(source, *checked_model(fitted, priors, fixed), effort)

    @property
    def fixed_values(self) -> dict[str, Any]:
        values = self.model.process.unpack(self.fixed)
        return {name: plain(v) for name, v in values.items() if name not in self.model.free}

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "process": identity(self.source),
            "fit_as": identity(self.model.process),
            "priors": {name: prior.text for name, prior in self.model.priors},
            "fixed": self.fixed_values,
            **self.effort._asdict(),
        }

    def checked_size(self, n: Any) -> int:
        n = whole_number("n", n, 1, MOST_ROWS)
        require_memory(400 * n, f"Fitting replicates of {n:,} rows", "Use a smaller n.")
        return n

    def batch_size(self, n: int) -> int:
        together = self.effort.sampler == "auto" and blockwise.free_blocks(self.model)
        most = max(128 * DRAWS // self.effort.draws, 1) if together else 4
        return min(max(ROWS_PER_BATCH // n, 1), most)

    def simulation(self, scenario: Scenario, seed: int) -> Simulation:
        setting = {name: value for name, value in scenario.items() if name != "n"}
        return Simulation(self.source, scenario["n"], seed, Extras(), setting)

    def posterior(self, scenarios: Sequence[Scenario], seeds: Sequence[int]) -> Posterior:
        fitted, tables = self.model.process, []
        # X1 and Y are the same at any d, so features that no fit reads need not be drawn.
        lean = {"d": 1} if self.source.first_feature_only and fitted.first_feature_only else {}
        for scenario, seed in zip(scenarios, seeds, strict=True):
            drawn = draw_rows(self.source, {**scenario, **lean}, seed, 0, scenario["n"])
            tables.append(
                informative_rows(fitted, {site: drawn[site].T for site in fitted.columns})
            )
        return Posterior(self.model, self.fixed, Rows.join(tables))

    def sample(self, posterior: Posterior, seeds: Sequence[int]) -> list[Sample]:
        """As `fit` would, given each table alone with its seed."""
        return engine.sample(posterior, list(map(np.random.default_rng, seeds)), self.effort)


def failure_warning(who: str, failed: int, total: int, example: str) -> list[str]:
    return [f"{failed:,} of {total:,} fits by {who} failed. The first: {example}"] if failed else []
