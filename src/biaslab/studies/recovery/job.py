"""The work of a recovery study: for each replicate, every estimator's rows beside the truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from biaslab._core.fingerprint import fingerprint
from biaslab.simulation.parameters import completed
from biaslab.studies.batches import Batch
from biaslab.studies.replicates import Scenario, tables_per_batch
from biaslab.studies.tables import Tables

from .estimators import OURS, Estimator, estimator_rows
from .fits import OwnFits
from .influence import idle_parameters
from .known import KnownValues, OwnTruths

SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("scenario", "replicate", "seed")),
        *((name, pa.string()) for name in ("estimator", "parameter")),
        *((name, pa.float64()) for name in ("truth", "mean", "sd", "lower", "upper")),
        *((name, pa.float64()) for name in ("ess", "r_hat", "contraction", "truth_mcse")),
        *((name, pa.bool_()) for name in ("signed", "boundary", "failed", "two_modes", "ridge")),
        *((name, pa.string()) for name in ("sampler", "error", "doubt")),
    ]
)
MOST_IN_A_BATCH = 64  # of tables that only users' estimators see


@dataclass(frozen=True)
class Recovery:
    """The job of a recovery study. Without `fits`, only the estimators see the tables."""

    tables: Tables
    fits: OwnFits | None
    prob: float
    estimators: Mapping[str, Estimator] = field(default_factory=dict)
    truths: OwnTruths = field(default_factory=dict)

    @property
    def scenarios(self) -> Sequence[Scenario]:
        return self.tables.scenarios

    @property
    def settings(self) -> dict[str, Any]:
        truths = {name: fingerprint(truth) for name, truth in self.truths.items()}
        return {
            "kind": "recover",
            **(self.fits.fitter.settings(self.scenarios) if self.fits else {"fit": False}),
            **self.tables.settings,
            "prob": self.prob,
            "quantities": list(self.fits.population if self.fits else ()),
            "estimators": {
                name: fingerprint(function) for name, function in self.estimators.items()
            },
            "seed": self.tables.seed,
        } | ({"truths": truths} if truths else {})

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        return [*self.estimators.values(), *filter(callable, self.truths.values())]

    def batch_size(self, scenario: Scenario) -> int:
        if self.fits:
            return self.fits.fitter.batch_size(scenario)
        return tables_per_batch(scenario["n"], MOST_IN_A_BATCH)

    def run(self, batch: Batch) -> pa.Table:
        scenario, seeds = self.scenarios[batch.scenario], self.tables.seeds(batch)
        source = self.tables.source.configured(scenario)
        settings, idle = completed(source, scenario, seeds), idle_parameters(source, scenario)
        ours = self.fits and self.fits.rows(scenario, settings, seeds, first=batch.start == 0)
        rows = []
        for offset, (seed, setting) in enumerate(zip(seeds, settings, strict=True)):
            if not offset or setting is not settings[0]:
                known = KnownValues(source, setting, idle, self.truths)
            found = {OURS: ours[offset]} if ours else {}
            for name, estimator in self.estimators.items():
                table = self.tables.table(setting, seed)  # its own, as it may edit it
                found[name] = estimator_rows(name, estimator, table, known)
            place = {"scenario": batch.scenario, "replicate": batch.start + offset, "seed": seed}
            rows += [
                {**place, **row, **known[row["parameter"]]._asdict()}
                | {"estimator": name, "failed": bool(row["error"])}
                for name, theirs in found.items()
                for row in theirs
            ]
        return pa.Table.from_pylist(rows, SCHEMA)
