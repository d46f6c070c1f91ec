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
    """`replicates` has a row for each replicate, classifier and measure."""

    method_column = "classifier"

    def summary(self) -> pd.DataFrame:
        """A row for each scenario, classifier and measure, each mean with its Monte Carlo error.

        `bias` is `measured` minus `true`, and `rmse` is how far one analyst's figure typically is
        from the truth. `failed` counts the replicates left out, and `caution` says when they are
        enough to matter.
        """
        found, keys = [], ["scenario", "classifier", "measure"]
        for key, rows in self._rows.groupby(keys, sort=False):
            true, measured = rows.loc[~rows["failed"], ["true", "measured"]].to_numpy().T
            estimates = {
                "true": monte_carlo.mean(true),
                "measured": monte_carlo.mean(measured),
                "bias": monte_carlo.mean(measured - true),
                "rmse": monte_carlo.root_mean_square(measured - true),
            }
            found.append(
                dict(zip(keys, key, strict=True))
                | monte_carlo.columns(estimates)
                | failures(len(rows), len(true))
            )
        return self._with_scenarios(pd.DataFrame(found))

    def compact(self) -> pd.DataFrame:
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
        """True values as solid lines, and measured ones as dashed, in a Matplotlib figure.

        Args:
            measures: Those to show; by default all.
            x: The setting along the horizontal axis; by default the first that varies.
            facets: Settings, or "classifier", whose values get a panel each. Whatever else varies
                gets a colour.
            ax: Axes to draw in, one for each panel. A single one is divided among the panels.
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
        """Measured minus true, with 95% Monte Carlo error bars. The arguments are as in `plot`."""
        from . import plots

        return plots.bias(self, measures, x, facets, ax)
