"""The result of a recovery study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from biaslab._core.errors import InputError, listing
from biaslab.estimands.fairness import of_a_classifier
from biaslab.estimands.summaries import Record, ridge_warning
from biaslab.fitting.api import fit
from biaslab.fitting.result import Fit
from biaslab.io.display import figure, with_error
from biaslab.studies.replicates import MOST_FAILED_SHARE, Fitter
from biaslab.studies.results import ScenarioStudy, failures

from . import performance
from .estimators import BIASLAB

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place
    from biaslab.studies.layout import Names

BIMODAL_SHARE = 0.1  # of the fits; more are worth a warning


@dataclass(repr=False, eq=False)
class Study(ScenarioStudy):
    """The result of `recover`: the estimates from many simulated tables, beside the truth.

    Printing it shows the main columns of the summary. `replicates` has a row for each replicate,
    estimator and quantity, and biaslab's own fits are the estimator "biaslab".

    Attributes:
        manifest: The settings of the study, its seed, and the versions that ran it.
    """

    _fitter: Fitter | None = None

    method_column = "estimator"

    def summary(self) -> pd.DataFrame:
        """Measure how well each estimator recovered each quantity.

        The measures are averages over the replicates. Each has its Monte Carlo standard error
        beside it, as `bias_mcse` and so on, and a bias within two of those of zero may be chance.

        - `estimate`, `bias`, `empirical_se` and `rmse` describe the point estimates.
        - `posterior_sd`, `width` and `contraction` describe the uncertainty that the fits claim.
        - `coverage` is the share of intervals that hold the truth, and should be near `prob`.
        - `excludes_zero` is the power, or the false-alarm rate where the truth is zero.
        - `boundary` is true if the truth is at an end of its range, which no equal-tailed interval
          covers. Coverage is then NaN, so read `lower_limit` and `upper_limit`, the intervals'
          average ends.
        - `drawn` is true if the truth was drawn for each table. Each estimate is then scored
          against its own truth, and `truth` is their mean.
        - `failed` counts the replicates that are left out, and `caution` says when they are enough
          to bias the row.

        Returns:
            A data frame with a row for each scenario, estimator and quantity.
        """
        summaries = []
        for (scenario, estimator), fits in self._rows.groupby(
            ["scenario", "estimator"], sort=False
        ):
            total, named = fits["replicate"].nunique(), fits[fits["parameter"] != ""]
            for parameter, rows in (named if len(named) else fits).groupby("parameter", sort=False):
                good, first = rows[~rows["failed"]], rows.iloc[0]
                drawn = rows["truth"].nunique() > 1
                summaries.append(
                    {"scenario": scenario, "estimator": estimator, "parameter": parameter}
                    | {"truth": rows["truth"].mean() if drawn else first["truth"]}
                    | {"boundary": first["boundary"], "drawn": drawn}
                    | failures(total, len(good))
                    | performance.measures(good, first["signed"], first["boundary"])
                )
        return self._with_scenarios(pd.DataFrame(summaries))

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed, with every cell as text."""
        summary = self.summary()
        cells = {
            "estimator": summary["estimator"],
            "parameter": summary["parameter"],
            "truth": summary["truth"].map(figure).mask(summary["drawn"], "drawn"),
        }
        if (summary["estimator"] == BIASLAB).all():
            del cells["estimator"]
        if (summary["truth"].isna() & summary["estimate"].notna()).any():
            cells["estimate"] = with_error(summary, "estimate")
        for name in ("bias", "rmse", "coverage", "excludes_zero"):
            cells[name] = with_error(summary, name)
        cells["coverage"] = list(
            map(_coverage_or_limit, summary.to_dict("records"), cells["coverage"])
        )
        return self._compact(summary, cells)

    @property
    def notes(self) -> list[str]:
        boundary = "No interval covers a truth on a boundary, so the mean limit is shown instead."
        return [*super().notes, boundary] if self._rows["boundary"].any() else super().notes

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the results. The list is empty if all is well.

        They report failed fits, posteriors with two modes, parameters that the data do not
        identify, and quantities that have no known truth.
        """
        return [*super().warnings, *self._about_posteriors(), *self._about_truths()]

    @property
    def _biaslab_fits(self) -> pd.DataFrame:
        return self._fits[self._fits["estimator"] == BIASLAB]

    def _about_posteriors(self) -> Iterator[str]:
        fits = self._biaslab_fits.reindex(columns=["doubt", "two_modes"])  # which old folders lack
        unsure = fits["doubt"][fits["doubt"].notna() & (fits["doubt"] != "")]
        for doubt in unsure[:1]:
            yield (
                f"{len(unsure):,} of {len(fits):,} fits by {BIASLAB} could not be sure of the "
                f"posterior's modes. The first: {doubt}."
            )
        if (count := fits["two_modes"].eq(True).sum()) > BIMODAL_SHARE * len(fits):
            yield (
                f"{count:,} of {len(fits):,} posteriors have two modes, so their means and "
                "intervals describe them poorly. Look at one with `fit`, or rule a mirror image "
                "out by the priors."
            )
        if "ridge" in self._rows and (on_ridge := self._rows["ridge"].eq(True)).any():
            yield ridge_warning(self._rows.loc[on_ridge, "parameter"].unique())

    def _about_truths(self) -> Iterator[str]:
        by_users = self._rows[
            (self._rows["estimator"] != BIASLAB) & (self._rows["parameter"] != "")
        ]
        unscored = self._rows.loc[self._rows["truth"].isna(), "parameter"].unique()
        if idle := [name for name in unscored if name.partition("[")[0] in self.scenarios]:
            yield (
                f"Where the truth is empty, {listing(idle)} had no part in the data, and so no "
                "score. To study a hyperparameter, leave its children out or give them as None, "
                "so that they are drawn."
            )
        declared = self.manifest["settings"].get("truths", {})
        reported = set(self._rows["parameter"].unique())
        if unused := [name for name in declared if name not in reported]:
            yield f"`truths` has {listing(unused)}, which nothing estimated. Check the spelling."
        names = [name for name in by_users["parameter"].unique() if name not in declared]
        if unknown := [name for name in names if name in unscored and name not in idle]:
            yield (
                f"No truth is known for {listing(unknown)}, so there is no bias or coverage. Give "
                "one in `truths`, or None to go without."
            )
        if best := [name for name in names if name not in unscored and of_a_classifier(name)]:
            yield (
                f"The truth of {listing(best)} is that of the best possible classifier. To score "
                "one that you train, use `evaluate`, which compares it with its own true value."
            )

    @property
    def converged(self) -> bool:
        """Whether at most 1% of biaslab's own fits failed."""
        return bool(
            self._biaslab_fits["failed"].sum() <= MOST_FAILED_SHARE * len(self._biaslab_fits)
        )

    def fit(self, scenario: int, replicate: int) -> Fit:
        """Fit the table of one replicate again, to look at all its draws.

        Args:
            scenario: The number of the scenario, which is its row in `scenarios`, from 0.
            replicate: The number of the replicate within that scenario, from 0.

        Returns:
            The `Fit` that the replicate's estimates came from.

        Raises:
            InputError: If the study ran with `fit=False`, or was opened with `load_study`.
        """
        table, fitter = self.table(scenario, replicate), self._fitter
        if not (fitter and self._tables):
            raise InputError("This study ran with fit=False. Pass its `table` to `biaslab.fit`.")
        seed, table.attrs = table.attrs["biaslab"]["seed"], {}
        effort = {
            name: getattr(fitter.effort, name) for name in ("draws", "sampler", "target_accept")
        }
        arguments = {"priors": fitter.priors, "fixed": fitter.fixed, **effort}
        options = fitter.options(self._tables.scenarios[scenario])
        return fit(fitter.fitted.configured(options), table, seed=seed, **arguments)

    def plot_estimates(
        self,
        parameters: "Names" = None,
        *,
        x: str | None = None,
        facets: "Names" = None,
        ax: "Place" = None,
    ) -> "Figure":
        """Plot each replicate's estimate as a dot, with the truth as a black line.

        The dots of an unbiased estimator are centred on the line. At most 500 replicates of each
        scenario are shown.

        Args:
            parameters: The quantities to show; by default all that have a truth.
            x: The setting along the horizontal axis; by default the first that varies.
            facets: Settings, or "estimator", whose values each get a panel. Whatever else varies is
                shown by colour.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.estimates(self, parameters, x, facets, ax)

    def plot_performance(
        self,
        parameters: "Names" = None,
        *,
        measures: Sequence[str] = ("bias", "coverage"),
        x: str | None = None,
        facets: "Names" = None,
        ax: "Place" = None,
    ) -> "Figure":
        """Plot measures of the summary against a setting, with 95% Monte Carlo error bars.

        Dashed lines mark the ideal bias and coverage.

        Args:
            parameters: The quantities to show; by default all that have a truth.
            measures: The columns of `summary()` to show, such as "rmse" or "excludes_zero".
            x: The setting along the horizontal axis; by default the first that varies.
            facets: Settings, or "estimator", whose values each get a panel. Whatever else varies is
                shown by colour.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.performance(self, parameters, measures, x, facets, ax)

    def plot_zip(self, parameter: str, *, ax: "Place" = None) -> "Figure":
        """Draw a zip plot: every interval, ranked by how far its estimate is from the truth.

        Intervals that miss the truth are red. If the coverage is right, they begin at the dashed
        line. There is a panel for each scenario and estimator.

        Args:
            parameter: The quantity to show.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.zip_plot(self, parameter, ax)


def _coverage_or_limit(row: Record, coverage: str) -> str:
    if not row["boundary"] or pd.isna(row["upper_limit"]):
        return coverage
    if row["truth"] > row["upper_limit"]:
        return f"n/a; > {row['lower_limit']:.3f}"
    return f"n/a; < {row['upper_limit']:.3f}"
