"""An audit's result: labelled draws and summaries, and no rows."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError, printable
from biaslab.estimands.comparisons import FROM_ERRORS
from biaslab.estimands.summaries import Record, plain
from biaslab.io import netcdf
from biaslab.io.display import Tabulated
from biaslab.io.files import HTML, NETCDF, PathLike, replacing, require_writable
from biaslab.io.tables.spelling import find_level

from . import storage
from .families.catalogue import FAMILIES
from .presentation import findings, notes, tables, terminal
from .presentation.wording import Names
from .request import Level, Levels
from .summary import Impact, Sensitivity, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

    from biaslab.io.figures import Place

ENDS = ("mean", "sd", "lower", "upper")
# The fields of the summary that the JSON has just as they are
IN_JSON = (
    *("n", "dropped", "reference", "warnings", "groups", "withheld", "positive", "negative"),
    *("controlled_for", "dropped_by_group", "missing_tokens", "prior_influence"),
    *("design", "by", "reversals", "variations", "adjustment", "covariate_sets", "thresholds"),
    *("converged", "diagnostics", "settings", "versions"),
)
NO_SENSITIVITY = "sensitivity is about wrong labels, so it cannot go with family='normal'."
NO_SCORE = "The plots are of a classifier's score, so name its column (--score)."


@dataclass(repr=False, eq=False)
class Audit(Tabulated):
    """The result of `audit`: how the groups differ, and how sure that is.

    Printing it shows the finding, a row for each group, the assumptions and any warnings. It holds
    draws and summaries, and none of the table's rows.

    Attributes:
        draws: For each quantity, an array of shape (chains, draws, groups). The groups are in the
            order of `groups`, with the reference first.
        coefficients: For each column of the covariates, the draws of its coefficient, for a change
            of one in the column's own units. "curves and products" is for one standard deviation
            of all that flexible adjustment adds.
    """

    draws: dict[str, np.ndarray]
    coefficients: dict[str, np.ndarray]
    _summary: Summary
    _sweep: Callable[[], Sensitivity] | None

    @property
    def _names(self) -> Names:
        return Names(self._summary, FAMILIES[self._summary.family].words)

    @property
    def n(self) -> int:
        """The number of people in the regression, who have the outcome and every covariate."""
        return self._summary.n

    @property
    def reference(self) -> str:
        """The group with which the others are compared."""
        return self._summary.reference

    @property
    def seed(self) -> int:
        """The seed, with which the same call gives the same results."""
        return self._summary.settings["seed"]

    @property
    def converged(self) -> bool:
        """Whether the sampler converged for every model that the audit fitted."""
        return self._summary.converged

    @property
    def withheld(self) -> str | None:
        """The reason why the audit gives no finding, or None if it gives one."""
        return self._summary.withheld

    @property
    def finding(self) -> str:
        """The answer in words, with the largest differences first.

        "No difference found" means that every gap is shown to be small. "Inconclusive" means that
        no difference is established, but one that matters is not ruled out. "No finding" means that
        the figures cannot be trusted, for the reason in `withheld`.
        """
        return findings.finding(self._names)

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the results. The list is empty if all is well."""
        return self._summary.warnings

    @property
    def groups(self) -> dict[str, Record]:
        """A dictionary of results for each group, with the reference first.

        Each holds the number of people, `n`, and an estimate of each quantity in `summary()`. Each
        group but the reference has a `conclusion`, which is "higher", "lower" or "inconclusive".
        Conclusions allow for the number of comparisons, so an interval may exclude zero while its
        group stays inconclusive.
        """
        return self._summary.groups

    @property
    def impact(self) -> pd.DataFrame:
        """The four-fifths table, which compares each group with the most favoured one.

        The data frame has a row for each level of each group column, and of their combinations.
        `rate` is the share who got the favourable decision, and `ratio` divides it by the rate of
        `most_favoured`. A ratio under 0.8 fails the four-fifths rule, and `p_under_four_fifths` is
        the probability that the ratio of the underlying rates is under 0.8. Nothing is controlled
        for. If the audit was not told which decision is `favourable`, there are rows for both.
        """
        return pd.DataFrame(self._summary.impact, columns=Impact._fields)

    @property
    def by(self) -> pd.DataFrame:
        """The gap within each level of the audit's `by` column.

        The data frame has a row for each level, group and quantity, with the estimate, the number
        of people and the conclusion. It is empty if the audit had no `by`.
        """
        return self._gaps(self._summary.by, self._summary.settings.get("by", "by"))

    @property
    def covariate_sets(self) -> pd.DataFrame:
        """The gap under each set of covariates in `compare`, and last under the audit's own.

        The data frame has a row for each set, group and quantity, with the estimate, the number of
        people and the conclusion. It is empty if the audit had no `compare`.
        """
        sets = {each["covariates"]: each["groups"] for each in self._summary.covariate_sets}
        return self._gaps(sets, "covariates")

    def _gaps(self, groups_by_name: Mapping[str, Mapping[str, Record]], title: str) -> pd.DataFrame:
        rows = [
            (name, level, quantity, *group[quantity].values(), group["n"], group.get("conclusion"))
            for name, groups in groups_by_name.items()
            for level, group in groups.items()
            for quantity in self._summary.estimands
            if isinstance(group.get(quantity), dict)
        ]
        table = pd.DataFrame(rows, columns=["name", "group", "quantity", *ENDS, "n", "conclusion"])
        return table.set_index(["name", "group", "quantity"]).rename_axis(index={"name": title})

    @property
    def calibration(self) -> pd.DataFrame:
        """Each group's recorded outcome rate in each band of the audit's `score`.

        The data frame has a row for each group and band. If a score means the same in every group,
        the groups' rates in one band agree within their intervals. It is empty if the audit had no
        `score`.
        """
        return pd.DataFrame(
            {"group": level, **{k: v for k, v in band.items() if k != "rate"}, **band["rate"]}
            for level, group in self.groups.items()
            for band in group.get("calibration", ())
        )

    @property
    def thresholds(self) -> pd.DataFrame:
        """The selection and error rates, and their gaps, at each threshold of the `score`.

        The data frame has a row for each threshold, group and quantity, and supposes that everybody
        at or above the threshold is flagged. It is empty if the audit had no `score`.
        """
        return pd.DataFrame(
            {"threshold": row["threshold"], "group": row["group"], "quantity": name, **row[name]}
            for row in self._summary.thresholds
            for name in self._summary.estimands
            if row.get(name)
        )

    @property
    def predictive_check(self) -> pd.DataFrame:
        """A check of the model: the recorded rates or averages against those that it expects.

        The data frame has a row for each group and band of predictions. The `observed` value
        should usually lie between `lower` and `upper`, and `misfit` marks a clear miss.
        """
        return pd.DataFrame(self._summary.predictive_check)

    @property
    def diagnostics(self) -> dict[str, Record]:
        """The sampler's diagnostics for each model that the audit fitted, by name.

        Each holds the `sampler`, the smallest bulk `ess`, the largest `r_hat`, the number of
        `divergences`, and whether it `converged`.
        """
        return self._summary.diagnostics

    def summary(self) -> pd.DataFrame:
        """Summarise every quantity for every group.

        A gap is the group minus the reference. For a yes-or-no outcome, the main quantities are:

        - `rate`, `gap` and `ratio` describe the recorded outcome, with nothing controlled for.
        - `gamma` is the group's coefficient in the regression, given the covariates.
        - `effect` is the adjusted gap: the average change in the outcome's probability that gamma
          makes.
        - `gap_features`, `gap_direct` and `gap_noise` split the gap into the parts that come from
          the covariates, from the group itself and from wrong labels.

        For a numeric outcome, `gamma` is the gap that the covariates leave unexplained, in the
        outcome's units. All of these are associations, and need not be causes.

        Returns:
            A data frame indexed by group and quantity, with the `mean`, the `sd`, and the `lower`
            and `upper` ends of the interval.
        """
        rows = {
            (level, name): group[name]
            for level, group in self.groups.items()
            for name in self._summary.estimands
            if group.get(name)
        }
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        return table.rename_axis(["group", "quantity"])

    @functools.cached_property
    def _sensitivity(self) -> Sensitivity | None:
        return self._sweep() if self._sweep else None

    def sensitivity(self) -> Sensitivity:
        """Find out whether wrong labels could change the conclusion.

        It starts from the labels as recorded, and supposes error rates of up to 50% in the
        reference and in the other groups. The first call refits the model many times.

        Returns:
            A named pair of data frames. `grid` holds gamma and the conclusion at each pair of error
            rates. `tipping_points` holds, for errors in the group alone or the reference alone, the
            `rate` at which the conclusion first changes and what it `becomes`. The rate is NaN if
            nothing changes `up_to` the highest rate tried. A conclusion that changes at a low rate
            is fragile.

        Raises:
            InputError: If the audit has a numeric outcome.
        """
        if not self._sensitivity:
            raise InputError(NO_SENSITIVITY)
        return self._sensitivity

    def plot_thresholds(self, groups: Levels | None = None, *, ax: "Place" = None) -> "Figure":
        """Plot the gaps in the selection and error rates at each threshold of the score.

        Each line is a group's gap with the reference in percentage points, if everybody at or above
        the threshold were flagged. The shading is its interval.

        Args:
            groups: The groups to compare with the reference. By default they are up to five large
                ones, starting with those whose AUC differs from the reference's.
            ax: Matplotlib axes to draw in, one for each panel. A single one is divided among the
                panels. By default a new figure is made.

        Returns:
            The Matplotlib figure.

        Raises:
            InputError: If the audit had no `score`.
        """
        from .presentation import plots

        return plots.thresholds(self._names, self._groups_to_plot(groups), ax)

    def plot_calibration(self, groups: Levels | None = None, *, ax: "Place" = None) -> "Figure":
        """Plot each group's recorded outcome rate against the score.

        If a score means the same in every group, the lines agree within their shaded intervals.

        Args:
            groups: The groups to compare with the reference. By default they are up to five large
                ones, starting with those whose AUC differs from the reference's.
            ax: Matplotlib axes to draw in. By default a new figure is made.

        Returns:
            The Matplotlib figure.

        Raises:
            InputError: If the audit had no `score`.
        """
        from .presentation import plots

        return plots.calibration(self._names, self._groups_to_plot(groups), ax)

    def _groups_to_plot(self, groups: Levels | None) -> list[str]:
        if not self._summary.score:
            raise InputError(NO_SCORE)
        if groups is None:
            return tables.scored_groups(self._names)
        others = self._summary.others
        return [find_level(group, others, "the compared groups") for group in np.atleast_1d(groups)]

    def to_dict(self, sensitivity: bool = False) -> Record:
        """Return the result as a dictionary of plain values, as `biaslab audit --json` prints it.

        Args:
            sensitivity: Whether to add the results of `sensitivity()`.
        """
        summary, names = self._summary, self._names
        result = {"finding": self.finding, **{name: getattr(summary, name) for name in IN_JSON}}
        result |= {"notes": notes.notes(names), "seed": self.seed}
        result["impact"] = [row._asdict() for row in summary.impact]
        if sensitivity:
            frames = self.sensitivity()._asdict()
            result["sensitivity"] = {name: rows.to_dict("records") for name, rows in frames.items()}
            result["sensitivity"]["sentences"] = terminal.sensitivity_sentences(
                names, self.sensitivity()
            )
        return plain(result)

    def to_text(self, detail: bool = False, sensitivity: bool = False) -> str:
        """Return the finding, its tables and its assumptions, as `biaslab audit` prints them.

        Args:
            detail: Whether to add every quantity for every group, and the four-fifths tables.
            sensitivity: Whether to add sentences about the results of `sensitivity()`.
        """
        lines = terminal.lines(self._names, detail, self.sensitivity() if sensitivity else None)
        return "\n".join(map(printable, lines))

    def to_arviz(self) -> "DataTree":
        """Convert the draws for ArviZ, to use its plots and diagnostics.

        Returns:
            An `xarray.DataTree` under ArviZ 1, and an `InferenceData` under earlier versions. Its
            posterior holds every quantity by group, and the covariates' coefficients as `beta`.
        """
        draws = dict(self.draws)
        if not self._summary.correction:
            draws.pop(FROM_ERRORS.name, None)  # exactly 0, which has no diagnostics
        return netcdf.for_arviz(storage.labelled(draws, self.coefficients, self._summary))

    def save(self, path: PathLike) -> None:
        """Write the audit to a netCDF file, which `load` opens again.

        The file holds the draws, the summaries and the results of `sensitivity()`, which are
        computed now if need be. It holds none of the table's rows.

        Args:
            path: The file to write, such as "audit.nc". An existing file is replaced.
        """
        require_writable(path, NETCDF)
        stored = storage.Stored(self.draws, self.coefficients, self._summary, self._sensitivity)
        storage.write(stored, path)

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        outcome_name: str | None = None,
        prediction_name: str | None = None,
        group_names: Mapping[Level, str] | None = None,
    ) -> None:
        """Write the audit as one self-contained HTML page, for a reader who is not a statistician.

        Args:
            path: The file to write, such as "report.html". An existing file is replaced.
            title: The title of the page. By default it names the outcome or the prediction.
            outcome_name: Plain words for the outcome, such as "being hired".
            prediction_name: Plain words for the prediction, such as "the screening tool".
            group_names: Plain words for the groups, by level, such as `{"F": "women"}`.
        """
        from .presentation.report import page

        names = self._names.chosen(outcome_name, prediction_name, group_names or {})
        with replacing(path, HTML) as temporary:
            temporary.write_text(page(names, self._sensitivity, title), encoding="utf-8")

    @property
    def heading(self) -> str:
        return self.finding

    @property
    def _sentences(self) -> list[str]:
        return [f"Warning: {text}" for text in self.warnings]

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed beneath the finding, with every cell as text."""
        overview = tables.overview(self._names)
        return pd.DataFrame(overview.rows, columns=overview.header)

    def __repr__(self) -> str:
        return "\n".join([self.to_text(), *map(printable, self._sentences)])


def load_audit(contents: netcdf.Contents) -> Audit:
    stored = storage.read(contents)
    sweep = stored.sensitivity and functools.partial(Sensitivity, *stored.sensitivity)
    return Audit(stored.draws, stored.coefficients, stored.summary, sweep)
