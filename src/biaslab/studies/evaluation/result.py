"""The result of an evaluation of classifiers."""

from typing import TYPE_CHECKING

import pandas as pd

from biaslab.io.display import with_error
from biaslab.studies import monte_carlo
from biaslab.studies.replicates import MOST_FAILED_SHARE
from biaslab.studies.results import ScenarioStudy, failures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place
    from biaslab.studies.layout import Names


class Evaluation(ScenarioStudy):
    """The result of `evaluate`: the fairness of classifiers as measured, and as it truly is.

    Printing it shows the main columns of the summary. `replicates` has a row for each replicate,
    classifier and measure.

    Attributes:
        manifest: The settings of the study, its seed, and the versions that ran it.
    """

    method_column = "classifier"

    def summary(self) -> pd.DataFrame:
        """Compare the measured value of each measure with its true value.

        Returns:
            A data frame with a row for each scenario, classifier and measure. `true` and `measured`
            are averages over the replicates, and `bias` is measured minus true. `rmse` is how far
            one analyst's figure typically is from the truth. Each has its Monte Carlo standard
            error beside it, as `bias_mcse` and so on. `failed` counts the replicates that are left
            out, and `caution` says when they are enough to bias the row.
        """
        summaries, keys = [], ["scenario", "classifier", "measure"]
        for key, rows in self._rows.groupby(keys, sort=False):
            true, measured = rows.loc[~rows["failed"], ["true", "measured"]].to_numpy().T
            estimates = {
                "true": monte_carlo.mean(true),
                "measured": monte_carlo.mean(measured),
                "bias": monte_carlo.mean(measured - true),
                "rmse": monte_carlo.root_mean_square(measured - true),
            }
            summaries.append(
                dict(zip(keys, key, strict=True))
                | monte_carlo.columns(estimates)
                | failures(len(rows), len(true))
            )
        return self._with_scenarios(pd.DataFrame(summaries))

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed, with every cell as text."""
        summary = self.summary()
        cells = {name: summary[name] for name in ("classifier", "measure")}
        cells |= {name: with_error(summary, name) for name in ("true", "measured", "bias")}
        return self._compact(summary, cells)

    @property
    def converged(self) -> bool:
        """Whether at most 1% of each classifier's replicates failed."""
        return bool((self._fits.groupby("classifier")["failed"].mean() <= MOST_FAILED_SHARE).all())

    def plot(
        self,
        measures: "Names" = None,
        *,
        x: str | None = None,
        facets: "Names" = None,
        ax: "Place" = None,
    ) -> "Figure":
        """Plot the true values as solid lines, and the measured values as dashed lines.

        Where the two part, the recorded labels mislead. Error bars are 95% Monte Carlo intervals.

        Args:
            measures: The measures to show; by default all.
            x: The setting along the horizontal axis; by default the first that varies.
            facets: Settings, or "classifier", whose values each get a panel. Whatever else varies
                is shown by colour.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.true_and_measured(self, measures, x, facets, ax)

    def plot_bias(
        self,
        measures: "Names" = None,
        *,
        x: str | None = None,
        facets: "Names" = None,
        ax: "Place" = None,
    ) -> "Figure":
        """Plot the measured value minus the true value, with 95% Monte Carlo error bars.

        Args:
            measures: The measures to show; by default all.
            x: The setting along the horizontal axis; by default the first that varies.
            facets: Settings, or "classifier", whose values each get a panel. Whatever else varies
                is shown by colour.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        return plots.bias(self, measures, x, facets, ax)
