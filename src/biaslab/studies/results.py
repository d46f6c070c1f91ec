"""What the results of studies over scenarios share: their rows, settings and failures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import pandas as pd

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError
from biaslab.estimands.summaries import Record, plain
from biaslab.io.display import Tabulated, setting_text

from .batches import Batch
from .manifest import Manifest
from .replicates import MOST_FAILED_SHARE, failure_warning
from .tables import Tables


@dataclass(repr=False, eq=False)
class ScenarioStudy(Tabulated):
    """What `Study` and `Evaluation` share. `manifest` holds the settings, seed and versions."""

    _rows: pd.DataFrame
    manifest: Manifest
    _tables: Tables | None = None

    method_column: ClassVar[str]  # the column that says what was tried on each table

    @property
    def seed(self) -> int:
        """The seed, with which the same call gives the same results."""
        return self.manifest["settings"]["seed"]

    @property
    def scenarios(self) -> pd.DataFrame:
        """A data frame with a row for each scenario, and a column for `n` and each setting."""
        return pd.DataFrame(self.manifest["settings"]["scenarios"]).rename_axis("scenario")

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A data frame of the results of every replicate, beside the settings of its scenario.

        `seed` is the seed of the replicate's table. Where `failed` is true, `error` says why.
        """
        return self._with_scenarios(self._rows)

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the results. The list is empty if all is well."""
        return [
            sentence
            for name, fits in self._fits.groupby(self.method_column)
            for sentence in failure_warning(
                name, fits["failed"].sum(), len(fits), fits["error"].iloc[0]
            )
        ]

    def table(self, scenario: int, replicate: int) -> pd.DataFrame:
        """Simulate the table of one replicate again.

        Args:
            scenario: The number of the scenario, which is its row in `scenarios`, from 0.
            replicate: The number of the replicate within that scenario, from 0.

        Returns:
            The data frame that the replicate was fitted to, or trained on.

        Raises:
            InputError: If the study was opened with `load_study`, and so has no model.
        """
        if self._tables is None:
            kind = self.manifest["settings"]["kind"]
            raise InputError(f"A loaded study holds no models: call `{kind}` with its folder.")
        scenario = whole_number("scenario", scenario, 0, len(self._tables.scenarios) - 1)
        replicate = whole_number("replicate", replicate, 0, self.manifest["replicates"] - 1)
        (seed,) = self._tables.seeds(Batch(scenario, replicate, replicate + 1))
        return self._tables.table(self._tables.scenarios[scenario], seed)

    def to_dict(self) -> Record:
        """Return the summary, seed and warnings as the plain values that `--json` prints."""
        rows = self.summary().to_dict("records")
        return plain({"rows": rows, "seed": self.seed, "warnings": self.warnings})

    @property
    def notes(self) -> list[str]:
        counts = self._rows.groupby("scenario")["replicate"].nunique()
        count = f"{counts.min():,}"
        if counts.nunique() > 1:
            count += f" to {counts.max():,}"
        if count == "1":
            return [f"1 replicate, seed {self.seed}."]
        return [f"{count} replicates, seed {self.seed}. Monte Carlo errors are in brackets."]

    # For subclasses and plots

    @cached_property
    def setting_texts(self) -> pd.DataFrame:
        return self.scenarios.map(setting_text)

    @property
    def varied(self) -> list[str]:
        """The settings that differ between scenarios."""
        return [name for name, texts in self.setting_texts.items() if texts.nunique() > 1]

    def _compact(self, summary: pd.DataFrame, cells: Mapping[str, Iterable[str]]) -> pd.DataFrame:
        """A table of the settings that identify each row, then these cells, then the failures."""
        settings = self.setting_texts.loc[
            summary["scenario"], list(dict.fromkeys(["n", *self.varied]))
        ]
        table = settings.reset_index(drop=True).merge(
            pd.DataFrame(cells), left_index=True, right_index=True, suffixes=("_setting", "")
        )
        if summary["failed"].any():
            table["failed"] = [
                f"{row.failed:,} ({row.caution})" if row.caution else f"{row.failed:,}"
                for row in summary.itertuples()
            ]
        return table

    @cached_property
    def _fits(self) -> pd.DataFrame:
        """One row for each fit. If any of its rows failed, it is one of those."""
        failed_first = self._rows.sort_values("failed", ascending=False, kind="stable")
        return failed_first.drop_duplicates(["scenario", "replicate", self.method_column])

    def _with_scenarios(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.scenarios.reset_index().merge(rows, on="scenario", suffixes=("_setting", ""))


def failures(total: int, succeeded: int) -> Record:
    """A summary's counts. Tables that fail are seldom typical, so leaving them out may bias it."""
    failed, caution = total - succeeded, ""
    if failed > MOST_FAILED_SHARE * total:
        caution = f"{failed / total:.0%} left out, which may bias this row"
    return {
        "replicates": total,
        "failed": failed,
        "caution": caution if succeeded else "all failed",
    }
