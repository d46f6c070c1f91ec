"""The work of a recovery study: for each replicate, every estimator's rows beside the truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from biaslab._core.fingerprint import fingerprint
from biaslab.estimands import quantities
from biaslab.estimands.quantities import Truth
from biaslab.estimands.summaries import estimate, plain
from biaslab.inference.diagnostics import shape
from biaslab.inference.sample import Sample
from biaslab.simulation.parameters import completed
from biaslab.studies.batches import Batch
from biaslab.studies.replicates import Fitter, Scenario, Target, replicate_seeds

from .estimators import Estimator, estimator_rows
from .influence import idle_parameters

OURS = "biaslab"
SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("scenario", "replicate", "seed")),
        *((name, pa.string()) for name in ("estimator", "parameter")),
        *((name, pa.float64()) for name in ("truth", "mean", "sd", "lower", "upper")),
        *((name, pa.float64()) for name in ("ess", "r_hat", "contraction")),
        *((name, pa.bool_()) for name in ("signed", "boundary", "failed", "two_modes")),
        *((name, pa.string()) for name in ("sampler", "error", "doubt")),
    ]
)
UNKNOWN = Truth()._asdict()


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
            **self.fitter.settings(self.scenarios),
            "scenarios": plain(self.scenarios),
            "prob": self.prob,
            "quantities": list(self.population),
            "estimators": {
                name: fingerprint(function) for name, function in self.estimators.items()
            },
            "seed": self.seed,
        }

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        return list(self.estimators.values())

    def seeds(self, batch: Batch) -> list[int]:
        stream = None if self.common_noise else self.scenarios[batch.scenario]
        return replicate_seeds(self.seed, stream, range(batch.start, batch.stop))

    def run(self, batch: Batch) -> pa.Table:
        scenario, seeds, fitter = self.scenarios[batch.scenario], self.seeds(batch), self.fitter
        source, target = fitter.source.configured(scenario), fitter.target(scenario)
        settings, idle = completed(source, scenario, seeds), idle_parameters(source, scenario)
        samples = fitter.sample(fitter.posterior(target, settings, seeds), seeds)
        rows = []
        for offset, ours in enumerate(self._our_rows(samples, target, scenario)):
            seed, setting, found = seeds[offset], settings[offset], {OURS: ours}
            if not offset or setting is not settings[0]:
                truths = quantities.truths(source, setting, idle)
                fields = {name: truth._asdict() for name, truth in truths.items()}
            for name, estimator in self.estimators.items():
                table = fitter.simulation(setting, seed).frame(0, scenario["n"])
                found[name] = estimator_rows(name, estimator, table, truths)
            place = {"scenario": batch.scenario, "replicate": batch.start + offset, "seed": seed}
            rows += [
                {**place, **row, **fields.get(row["parameter"], UNKNOWN)}
                | {"estimator": name, "failed": bool(row["error"])}
                for name, theirs in found.items()
                for row in theirs
            ]
        return pa.Table.from_pylist(rows, SCHEMA)

    def _our_rows(
        self, samples: list[Sample], target: Target, scenario: Scenario
    ) -> list[list[dict[str, Any]]]:
        names = quantities.reported(target.model, self.population)
        draws = np.stack([sample.draws.reshape(-1, sample.ess.size) for sample in samples])
        with np.errstate(all="ignore"):  # a failed fit may hold NaN
            found = estimate(quantities.draws_of(names, *target, draws, scenario), self.prob, -1)
            found["contraction"] = shape.contraction(draws, shape.prior_variance(*target))
        found["ess"] = np.array([sample.ess for sample in samples])
        found["r_hat"] = np.array([sample.r_hat for sample in samples])
        columns = {field: values.tolist() for field, values in found.items()}
        return [
            [
                {field: column[at][i] for field, column in columns.items() if i < len(column[at])}
                | {
                    "parameter": name,
                    "sampler": sample.sampler,
                    "error": error,
                    "doubt": sample.doubt,
                    "two_modes": bimodal,
                }
                for i, name in enumerate(names)
            ]
            for at, sample in enumerate(samples)
            for error in ["" if sample.converged else "The sampler did not converge."]
            for bimodal in [_bimodal(sample)]
        ]


def _bimodal(sample: Sample) -> bool | None:
    """Not asked of the grid, where that would take a good part of the time."""
    if sample.sampler == "grid":
        return None
    return any(shape.two_modes(draws) for draws in np.moveaxis(sample.draws, -1, 0))
