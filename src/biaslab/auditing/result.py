"""An audit's result: labelled draws and summaries, and no rows."""

import functools
import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from biaslab._core.errors import InputError, printable
from biaslab.estimands.comparisons import FROM_ERRORS
from biaslab.estimands.summaries import plain
from biaslab.io import netcdf
from biaslab.io.files import HTML, NETCDF, PathLike, replacing, require_writable
from biaslab.io.tables.spelling import find_level

from . import storage
from .presentation import findings, notes, tables, terminal
from .presentation.wording import Names
from .summary import Impact, Record, Sensitivity, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDS = ("mean", "sd", "lower", "upper")
NO_SENSITIVITY = "sensitivity cannot be combined with pool, nor with family='normal'."
NO_SCORE = "The plots are of a classifier's score, so name its column (--score)."


@dataclass(repr=False, eq=False)
class Audit:
    """What `audit` found.

    Attributes:
        draws: Each quantity's draws, as (chains, draws, groups), with the reference first.
        coefficients: Each covariate column's draws, in its own units.
    """

    draws: dict[str, np.ndarray]
    coefficients: dict[str, np.ndarray]
    _summary: Summary
    _sweep: Callable[[], Sensitivity] | None

    @property
    def n(self) -> int:
        return self._summary.n

    @property
    def reference(self) -> str:
        return self._summary.reference

    @property
    def seed(self) -> int:
        return self._summary.settings["seed"]

    @property
    def converged(self) -> bool:
        return self._summary.converged

    @property
    def withheld(self) -> str | None:
        """Why there is no finding, if the figures cannot be trusted."""
        return self._summary.withheld

    @property
    def finding(self) -> str:
        """The answer in words, which may be that there is none."""
        return findings.finding(Names(self._summary))

    @property
    def warnings(self) -> list[str]:
        return self._summary.warnings

    @property
    def groups(self) -> dict[str, Record]:
        """For each group, its counts, an estimate of each quantity, and the conclusion."""
        return self._summary.groups

    @property
    def impact(self) -> pd.DataFrame:
        """The four-fifths table: each group's rate of the favourable decision, against the best."""
        return pd.DataFrame(self._summary.impact, columns=Impact._fields)

    @property
    def by(self) -> pd.DataFrame:
        """The gap within each level of `by`, with a row for each group and quantity."""
        return self._gaps(self._summary.by, self._summary.settings.get("by", "by"))

    @property
    def covariate_sets(self) -> pd.DataFrame:
        """The gap under each set in `compare`, and last under the audit's own covariates."""
        sets = {found["covariates"]: found["groups"] for found in self._summary.covariate_sets}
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
        """For a score, each group's recorded rate in each band of it."""
        return pd.DataFrame(
            {"group": level, **{k: v for k, v in band.items() if k != "rate"}, **band["rate"]}
            for level, group in self.groups.items()
            for band in group.get("calibration", ())
        )

    @property
    def thresholds(self) -> pd.DataFrame:
        """For a score, the measures and their gaps if all at or above a threshold were flagged."""
        return pd.DataFrame(
            {"threshold": row["threshold"], "group": row["group"], "quantity": name, **row[name]}
            for row in self._summary.thresholds
            for name in self._summary.estimands
            if row.get(name)
        )

    @property
    def predictive_check(self) -> pd.DataFrame:
        """Recorded against expected outcome rates, by group and band of predicted risk."""
        return pd.DataFrame(self._summary.predictive_check)

    @property
    def diagnostics(self) -> dict[str, Record]:
        return self._summary.diagnostics

    def summary(self) -> pd.DataFrame:
        """Mean, sd and interval, by group and quantity. Contrasts are group minus reference."""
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
        """What gamma would be if the recorded labels were wrong at various rates."""
        if not self._sensitivity:
            raise InputError(NO_SENSITIVITY)
        return self._sensitivity

    def plot_thresholds(self, groups: Sequence[Any] | None = None) -> "Figure":
        """For a score, the gaps in selection and error rates at each threshold.

        `groups` are those to compare with the reference: by default up to five large ones.
        """
        return self._plot("thresholds", groups)

    def plot_calibration(self, groups: Sequence[Any] | None = None) -> "Figure":
        """For a score, each group's recorded rate in each band of it."""
        return self._plot("calibration", groups)

    def _plot(self, name: str, groups: Sequence[Any] | None) -> "Figure":
        if not self._summary.score:
            raise InputError(NO_SCORE)
        from matplotlib import pyplot

        from .presentation import plots

        names, others = Names(self._summary), self._summary.others
        levels = tables.scored_groups(names)
        if groups is not None:
            levels = [find_level(g, others, "the compared groups") for g in np.atleast_1d(groups)]
        return plots.drawn(getattr(plots, name), pyplot.figure(), names, levels)

    def to_dict(self, sensitivity: bool = False) -> Record:
        """The object that `biaslab audit --json` prints."""
        summary, names = self._summary, Names(self._summary)
        copied = (
            *(
                "n",
                "dropped",
                "reference",
                "warnings",
                "groups",
                "withheld",
                "positive",
                "negative",
            ),
            *("controlled_for", "dropped_by_group", "missing_tokens", "prior_influence"),
            *("design", "by", "reversals", "covariate_sets", "thresholds"),
            *("converged", "diagnostics", "settings", "versions"),
        )
        result = {"finding": self.finding, **{name: getattr(summary, name) for name in copied}}
        result |= {"notes": notes.notes(names), "seed": self.seed}
        result["impact"] = [row._asdict() for row in summary.impact]
        if sensitivity:
            tables = self.sensitivity()._asdict()
            result["sensitivity"] = {name: rows.to_dict("records") for name, rows in tables.items()}
            result["sensitivity"]["sentences"] = terminal.sensitivity_sentences(
                names, self.sensitivity()
            )
        return plain(result)

    def to_text(self, detail: bool = False, sensitivity: bool = False) -> str:
        """What the command prints. With `detail`, every quantity and the four-fifths tables."""
        found = terminal.lines(
            Names(self._summary), detail, self.sensitivity() if sensitivity else None
        )
        return "\n".join(map(printable, found))

    def to_arviz(self) -> Any:
        """Every quantity by group, and the covariates' coefficients in their own units."""
        draws = dict(self.draws)
        if not self._summary.correction:
            draws.pop(FROM_ERRORS.name, None)  # exactly 0, which has no diagnostics
        return netcdf.for_arviz(storage.labelled(draws, self.coefficients, self._summary))

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` opens. It has the draws and summaries, and no rows."""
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
        group_names: Mapping[Any, str] | None = None,
    ) -> None:
        """Write one self-contained HTML page for a reader who is no statistician.

        The names replace the table's own, as in outcome_name="being hired" and
        group_names={"F": "women"}.
        """
        from .presentation.report import page

        names = Names.chosen(self._summary, outcome_name, prediction_name, group_names or {})
        with replacing(path, HTML) as temporary:
            temporary.write_text(page(names, self._sensitivity, title), encoding="utf-8")

    def _repr_html_(self) -> str:
        overview = tables.overview(Names(self._summary))
        sentences = [self.finding, *(f"Warning: {text}" for text in self.warnings)]
        finding, *warnings = (f"<p>{html.escape(text)}</p>" for text in sentences)
        table = pd.DataFrame(overview.rows, columns=overview.header).to_html(index=False)
        return "".join([finding, table, *warnings])

    def __repr__(self) -> str:
        return "\n".join(
            [self.to_text(), *(f"Warning: {printable(text)}" for text in self.warnings)]
        )


def load_audit(path: PathLike) -> Audit:
    draws, coefficients, summary, sensitivity = storage.read(path)
    return Audit(
        draws, coefficients, summary, sensitivity and functools.partial(Sensitivity, *sensitivity)
    )
