"""The result of a recovery study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError, listing
from biaslab.estimands.summaries import plain
from biaslab.fitting.api import fit
from biaslab.fitting.result import Fit
from biaslab.studies.batches import Batch
from biaslab.studies.replicates import MOST_FAILED_SHARE, failure_warning

from . import performance
from .job import OURS, Recovery

BIMODAL_SHARE = 0.1  # of the fits; more are worth a warning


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
        no equal-tailed interval covers, coverage is NaN: read `upper_limit` instead. Where the
        truth is `drawn` for each table, each is scored against its own, and `truth` is their mean.
        """
        found = []
        for (scenario, estimator), fits in self._rows.groupby(
            ["scenario", "estimator"], sort=False
        ):
            total, named = fits["replicate"].nunique(), fits[fits["parameter"] != ""]
            for parameter, rows in (named if len(named) else fits).groupby("parameter", sort=False):
                good, first, drawn = (
                    rows[~rows["failed"]],
                    rows.iloc[0],
                    rows["truth"].nunique() > 1,
                )
                found.append(
                    {"scenario": scenario, "estimator": estimator, "parameter": parameter}
                    | {"truth": rows["truth"].mean() if drawn else first["truth"]}
                    | {"boundary": first["boundary"], "drawn": drawn}
                    | {"replicates": total, "failed": total - len(good)}
                    | performance.measures(good, first["signed"], first["boundary"])
                )
        return self._with_scenarios(pd.DataFrame(found))

    @cached_property
    def _fits(self) -> pd.DataFrame:
        """One row a fit, a failed one where there is any."""
        failed_first = self._rows.sort_values("failed", ascending=False, kind="stable")
        return failed_first.drop_duplicates(["scenario", "replicate", "estimator"])

    @property
    def warnings(self) -> list[str]:
        return [*self._failures, *self._doubts, *self._modes, *self._idle]

    @property
    def _doubts(self) -> list[str]:
        doubts = self._fits.loc[self._fits["estimator"] == OURS].get("doubt", pd.Series())
        unsure = doubts[doubts.notna() & (doubts != "")]
        return [
            f"{len(unsure):,} of {len(doubts):,} fits by {OURS} could not be sure of the "
            f"posterior's modes. The first: {doubt}."
            for doubt in unsure[:1]
        ]

    @property
    def _modes(self) -> list[str]:
        bimodal = self._fits.loc[self._fits["estimator"] == OURS].get("two_modes", pd.Series())
        count = bimodal.eq(True).sum()
        return [
            f"{count:,} of {len(bimodal):,} posteriors have two modes, so their means and "
            "intervals describe them poorly. Look at one with `fit`, or rule a mirror image out by "
            "the priors."
        ] * bool(count > BIMODAL_SHARE * len(bimodal))

    @property
    def _idle(self) -> list[str]:
        unscored = self._rows.loc[self._rows["truth"].isna(), "parameter"].unique()
        names = [name for name in unscored if name.partition("[")[0] in self.scenarios]
        return [
            f"Where the truth is empty, {listing(names)} had no part in the data, and so no score. "
            "To study a hyperparameter, leave its children out or give them as None, so that they "
            "are drawn."
        ] * bool(names)

    @property
    def _failures(self) -> list[str]:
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
        seed, table.attrs = table.attrs["biaslab"]["seed"], {}
        effort = {
            name: getattr(fitter.effort, name) for name in ("draws", "sampler", "target_accept")
        }
        beliefs = {"priors": fitter.priors, "fixed": fitter.fixed, **effort}
        options = fitter.options(self._job.scenarios[scenario])
        return fit(fitter.fitted.configured(options), table, seed=seed, **beliefs)

    def plot_estimates(self, parameters: Sequence[str] | None = None) -> Any:
        """Estimates against the truth. Like the other plots, it returns a Matplotlib figure."""
        from biaslab.studies import plots

        return plots.estimates(self, parameters)

    def plot_performance(self, parameters: Sequence[str] | None = None) -> Any:
        """Bias and coverage against n, with 95% Monte Carlo error bars."""
        from biaslab.studies import plots

        return plots.performance(self, parameters)

    def plot_zip(self, parameter: str) -> Any:
        """Every interval, ranked by how far its estimate is from the truth."""
        from biaslab.studies import plots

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
