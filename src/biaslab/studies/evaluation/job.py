"""The work of an evaluation: train, measure on recorded labels, and judge on the population."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from biaslab._core.errors import InputError, fault
from biaslab._core.fingerprint import fingerprint
from biaslab.estimands.summaries import Record
from biaslab.simulation.parameters import completed
from biaslab.studies.batches import Batch
from biaslab.studies.manifest import Settings
from biaslab.studies.replicates import Scenario, replicate_seeds, tables_per_batch
from biaslab.studies.tables import Tables
from biaslab.truths.classifiers import Classifier, predictions
from biaslab.truths.people import Grouping, People

from .measures import Measures, Value
from .training import trained

SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("scenario", "replicate", "seed")),
        *((name, pa.string()) for name in ("classifier", "measure")),
        *((name, pa.float64()) for name in ("true", "measured")),
        ("failed", pa.bool_()),
        ("error", pa.string()),
    ]
)
MOST_IN_A_BATCH = 16
SMALL_TABLE = 20_000  # up to this many rows, BLAS's threads cost more time than they save


class Samples(NamedTuple):
    """One replicate's three independent samples of people."""

    training: People
    held_out: People
    population: People


@dataclass(frozen=True)
class EvaluationJob:
    """The job of an evaluation.

    Each replicate draws its own `population_rows` people to find the true values. Their error then
    averages out over replicates, and is part of the Monte Carlo errors that the summary states.
    """

    tables: Tables
    classifiers: Mapping[str, Classifier]
    measures: Measures
    grouping: Grouping
    n_test: int | None
    population_rows: int

    @property
    def scenarios(self) -> Sequence[Scenario]:
        return self.tables.scenarios

    @property
    def settings(self) -> Settings:
        custom = {name: fingerprint(function) for name, function in self.measures.custom.items()}
        return {
            "kind": "evaluate",
            **self.tables.settings,
            "classifiers": {name: fingerprint(x) for name, x in self.classifiers.items()},
            "measures": dict.fromkeys(self.measures.built_in) | custom,
            "group": list(self.grouping.sites),
            "features": list(self.tables.source.feature_sites),
            "n_test": self.n_test,
            "population_rows": self.population_rows,
            "seed": self.tables.seed,
        }

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        return [*self.classifiers.values(), *self.measures.custom.values()]

    def batch_size(self, scenario: Scenario) -> int:
        return tables_per_batch(scenario["n"], MOST_IN_A_BATCH)

    def run(self, batch: Batch) -> pa.Table:
        small = self.scenarios[batch.scenario]["n"] <= SMALL_TABLE
        with threadpool_limits(1 if small else None, "blas"):
            return pa.Table.from_pylist(self._rows(batch), SCHEMA)

    def _rows(self, batch: Batch) -> list[Record]:
        scenario, seeds = self.scenarios[batch.scenario], self.tables.seeds(batch)
        settings = completed(self.tables.source.configured(scenario), scenario, seeds)
        rows = []
        for replicate, (seed, setting) in enumerate(zip(seeds, settings, strict=True), batch.start):
            samples = self._samples(setting, seed)
            place = {"scenario": batch.scenario, "replicate": replicate, "seed": seed}
            for name in self.classifiers:
                measured, true = self._judge(name, samples, seed)
                for measure in self.measures.names:
                    error = measured[measure].error or true[measure].error
                    rows.append(
                        place
                        | {"classifier": name, "measure": measure}
                        | {"true": true[measure].number, "measured": measured[measure].number}
                        | {"failed": bool(error), "error": error}
                    )
        return rows

    def _samples(self, setting: Scenario, seed: int) -> Samples:
        process = self.tables.source.configured(setting)

        def people(n: int, seed: int) -> People:
            return People.drawn(process, setting, self.grouping, seed, range(n))

        sizes = setting["n"], self.n_test or setting["n"], self.population_rows
        return Samples(*map(people, sizes, [seed, *replicate_seeds(seed, "others", range(2))]))

    def _judge(
        self, name: str, samples: Samples, seed: int
    ) -> tuple[dict[str, Value], dict[str, Value]]:
        """The measures against held-out recorded labels, and against clean population labels."""
        who, (training, held_out, population) = f"The classifier {name!r}", samples
        try:
            classifier = trained(self.classifiers[name], training, seed, who)
            on_held_out = predictions(classifier, held_out, seed + 1, who)
            on_population = predictions(classifier, population, seed + 2, who)
        except InputError:
            raise
        except Exception as error:
            failed = dict.fromkeys(self.measures.names, Value(np.nan, fault(error)))
            return failed, failed
        groups = self.grouping.names
        return (
            self.measures.of(held_out, held_out.y.to_numpy(), on_held_out, groups),
            self.measures.of(population, population.clean, on_population, groups),
        )
