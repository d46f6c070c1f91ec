"""The work of a recovery study: for each replicate, every estimator's rows beside the truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from biaslab._core.fingerprint import fingerprint
from biaslab.simulation.parameters import completed
from biaslab.studies.batches import Batch
from biaslab.studies.manifest import Settings
from biaslab.studies.replicates import Scenario, tables_per_batch
from biaslab.studies.tables import Tables

from .estimators import BIASLAB, Estimator, estimator_rows
from .fits import ModelFits
from .influence import idle_parameters
from .known import KnownValues, UserTruths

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
    fits: ModelFits | None
    prob: float
    estimators: Mapping[str, Estimator] = field(default_factory=dict)
    truths: UserTruths = field(default_factory=dict)

    @property
    def scenarios(self) -> Sequence[Scenario]:
        return self.tables.scenarios

    @property
    def settings(self) -> Settings:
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
        fitted = self.fits and self.fits.rows(scenario, settings, seeds, first=batch.start == 0)
        rows = []
        for offset, (seed, setting) in enumerate(zip(seeds, settings, strict=True)):
            if not offset or setting is not settings[0]:
                known = KnownValues(source, setting, idle, self.truths)
            by_estimator = {BIASLAB: fitted[offset]} if fitted else {}
            for name, estimator in self.estimators.items():
                table = self.tables.table(setting, seed)  # anew, since an estimator may edit it
                by_estimator[name] = estimator_rows(name, estimator, table, known)
            if self.truths:
                reported = [row["parameter"] for row in chain(*by_estimator.values())]
                if all(reported):  # an estimator that failed has named none of its quantities
                    known.refuse_misspelt_truths(reported)
            place = {"scenario": batch.scenario, "replicate": batch.start + offset, "seed": seed}
            rows += [
                {**place, **row, **known[row["parameter"]]._asdict()}
                | {"estimator": name, "failed": bool(row["error"])}
                for name, estimates in by_estimator.items()
                for row in estimates
            ]
        return pa.Table.from_pylist(rows, SCHEMA)
