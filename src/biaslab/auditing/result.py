"""An audit's result: labelled draws and summaries, and no rows."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.errors import printable
from biaslab.estimands.comparisons import ESTIMANDS, FROM_ERRORS
from biaslab.estimands.summaries import plain
from biaslab.io import netcdf
from biaslab.io.files import HTML, NETCDF, PathLike, replacing, require_writable

from . import storage
from .presentation import findings, notes, terminal
from .presentation.wording import Names
from .summary import Impact, Record, Sensitivity, Summary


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
    _sweep: Callable[[], Sensitivity]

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
            for name in ESTIMANDS
            if group.get(name)
        }
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        return table.rename_axis(["group", "quantity"])

    @functools.cached_property
    def _sensitivity(self) -> Sensitivity:
        return self._sweep()

    def sensitivity(self) -> Sensitivity:
        """What gamma would be if the recorded labels were wrong at various rates."""
        return self._sensitivity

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
            del draws[FROM_ERRORS.name]  # exactly 0, which has no diagnostics
        return netcdf.for_arviz(storage.labelled(draws, self.coefficients, list(self.groups)))

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` opens. It has the draws and summaries, and no rows."""
        require_writable(path, NETCDF)
        stored = storage.Stored(self.draws, self.coefficients, self._summary, self.sensitivity())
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
            temporary.write_text(page(names, self.sensitivity(), title), encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join(
            [self.to_text(), *(f"Warning: {printable(text)}" for text in self.warnings)]
        )


def load_audit(path: PathLike) -> Audit:
    draws, coefficients, summary, sensitivity = storage.read(path)
    return Audit(draws, coefficients, summary, functools.partial(Sensitivity, *sensitivity))
