"""biaslab's own fits of a batch of tables, as rows of a recovery study."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biaslab.estimands import quantities
from biaslab.estimands.summaries import Record, estimate, failure
from biaslab.inference.diagnostics import shape
from biaslab.inference.diagnostics.ridges import on_a_ridge
from biaslab.inference.sample import Sample
from biaslab.studies.replicates import Fitter, Scenario


class ModelFits(NamedTuple):
    """biaslab's fits in a study. `population` names the quantities of `truth` to estimate too."""

    fitter: Fitter
    prob: float
    population: Sequence[str]

    def rows(
        self, scenario: Scenario, settings: Sequence[Scenario], seeds: Sequence[int], first: bool
    ) -> list[list[Record]]:
        """For each table, a row for each quantity.

        If this is the `first` batch of its scenario, its first table is checked for a ridge.
        """
        target = self.fitter.target(scenario)
        posterior = self.fitter.posterior(target, settings, seeds)
        samples = self.fitter.sample(posterior, seeds)
        names = quantities.reported(target.model, self.population)
        draws = np.stack([sample.draws.reshape(-1, sample.ess.size) for sample in samples])
        with np.errstate(all="ignore"):  # a failed fit may hold NaN
            estimates = estimate(
                quantities.draws_of(names, *target, draws, scenario), self.prob, -1
            )
            estimates["contraction"] = shape.contraction(draws, shape.prior_variance(*target))
        estimates["ess"] = np.array([sample.ess for sample in samples])
        estimates["r_hat"] = np.array([sample.r_hat for sample in samples])
        columns = {field: values.tolist() for field, values in estimates.items()}
        ridge = on_a_ridge(posterior.table(0), draws[0]) if first else []

        def rows_of(table: int, sample: Sample) -> list[Record]:
            of_fit = {
                "sampler": sample.sampler,
                "error": failure(sample, target.model.free_names),
                "doubt": sample.doubt,
                "two_modes": _bimodal(sample),
            }
            return [
                {
                    field: column[table][i]
                    for field, column in columns.items()
                    if i < len(column[table])
                }
                | {"parameter": name, **of_fit}
                | ({"ridge": name in ridge} if first and table == 0 else {})
                for i, name in enumerate(names)
            ]

        return [rows_of(table, sample) for table, sample in enumerate(samples)]


def _bimodal(sample: Sample) -> bool | None:
    """Whether the posterior has two modes. Beside the grid sampler, that is too slow to check."""
    if sample.sampler == "grid":
        return None
    return any(shape.two_modes(draws) for draws in np.moveaxis(sample.draws, -1, 0))
