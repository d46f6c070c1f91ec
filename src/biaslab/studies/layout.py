"""Where each setting of a study goes in a plot: along the axis, into panels, or into colours.

Every setting that varies gets one of the three, so that no plot mixes scenarios unseen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError
from biaslab.io import figures

from .monte_carlo import proportion_bars
from .results import ScenarioStudy

Names: TypeAlias = str | Sequence[str] | None
Style: TypeAlias = dict[str, Any]  # keywords for Matplotlib

MARKERS = "osD^vP"
MOST_SERIES = 40
SHARES = ("coverage", "excludes_zero")


def chosen(asked: Names, known: Sequence[str], what: str) -> list[str]:
    names = [asked] if isinstance(asked, str) else list(known if asked is None else asked)
    require_known(names, known, what)
    return list(dict.fromkeys(names))


def labels(study: ScenarioStudy, rows: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """For each row, its values of these settings, such as "logistic, q1 = 0.3"."""
    parts = [
        rows[name]
        if name == study.method_column
        else f"{name} = " + rows["scenario"].map(study.setting_texts[name])
        for name in names
    ]
    first, *rest = parts or [pd.Series("", rows.index)]
    return first.str.cat(rest, ", ") if rest else first


def varying(study: ScenarioStudy, rows: pd.DataFrame) -> list[str]:
    several = rows[study.method_column].nunique() > 1
    return [study.method_column, *study.varied] if several else study.varied


class Series(NamedTuple):
    """The rows of one colour in one panel, in the order of their `positions` along the axis."""

    rows: pd.DataFrame
    positions: np.ndarray
    number: int
    style: Style


@dataclass(frozen=True)
class Layout:
    study: ScenarioStudy
    rows: pd.DataFrame
    x: str
    facets: list[str]

    @classmethod
    def of(cls, study: ScenarioStudy, rows: pd.DataFrame, x: str | None, facets: Names) -> "Layout":
        settings = list(study.scenarios)
        facets = chosen(facets or (), [*settings, study.method_column], "facet")
        if x is None:
            x = next((name for name in study.varied if name not in facets), "n")
        elif x in facets:
            raise InputError(f"{x} is both `x` and a facet; keep one.")
        require_known([x], settings, "setting for `x`:")
        layout = cls(study, rows, x, facets)
        if len(layout.series) > MOST_SERIES:
            raise InputError(
                f"This plot would need {len(layout.series)} colours, and {MOST_SERIES} can be told "
                "apart. Move a setting into `facets`."
            )
        return layout

    @cached_property
    def _series_labels(self) -> pd.Series:
        placed = (self.x, *self.facets)
        rest = [name for name in varying(self.study, self.rows) if name not in placed]
        return labels(self.study, self.rows, rest)

    @cached_property
    def series(self) -> list[str]:
        return self._series_labels.unique().tolist()

    @cached_property
    def panels(self) -> dict[str, pd.DataFrame]:
        return dict(iter(self.rows.groupby(labels(self.study, self.rows, self.facets), sort=False)))

    @cached_property
    def _numeric(self) -> bool:
        values = self.study.scenarios[self.x]
        return values.dtype.kind in "iuf" and values.notna().all()

    @cached_property
    def _positions(self) -> pd.Series:
        """Each scenario's position on the axis. Values that are not numbers are evenly spaced."""
        if self._numeric:
            return self.study.scenarios[self.x].astype(float)
        return pd.Series(pd.factorize(self.study.setting_texts[self.x])[0], dtype=float)

    def series_of(self, rows: pd.DataFrame) -> Iterator[Series]:
        colours = figures.colours(len(self.series))
        for text, part in rows.groupby(self._series_labels, sort=False):
            number, positions = self.series.index(text), part["scenario"].map(self._positions)
            order = np.argsort(positions.to_numpy(), kind="stable")
            style = {"color": colours[number], "marker": MARKERS[number % len(MARKERS)]}
            style["label"] = figures.literal(text) or None
            yield Series(part.iloc[order], positions.to_numpy()[order], number, style)

    def dodged(self, series: Series, spread: float, within: float | np.ndarray = 0.5) -> np.ndarray:
        """Positions moved apart by series, over a share of the room between neighbouring values.

        `within` runs from 0 to 1 across one series's own slot.
        """
        shift = spread * self._room * ((series.number + within) / len(self.series) - 0.5)
        return series.positions * np.exp(shift) if self._logarithmic else series.positions + shift

    @property
    def _logarithmic(self) -> bool:
        return self.x == "n"

    @cached_property
    def _room(self) -> float:
        values = np.unique(np.log(self._positions) if self._logarithmic else self._positions)
        return float(np.diff(values).min()) if len(values) > 1 else 1.0

    def mark_axis(self, axis: Axes) -> None:
        ticks = dict(sorted(zip(self._positions, self.study.setting_texts[self.x], strict=True)))
        if self._logarithmic:
            axis.set_xscale("log")
            ticks = {n: f"{n:,.0f}" for n in ticks}
        most = max(figures.characters_across(axis) // (1 + max(map(len, ticks.values()))), 2)
        shown = list(ticks)[:: -(-len(ticks) // most) if self._numeric else 1]
        axis.set_xticks(shown, [figures.literal(ticks[position]) for position in shown])
        axis.set_xticks([], minor=True)


def error_bars(axis: Axes, layout: Layout, series: Series, column: str, **style: Any) -> None:
    """A line through a summary's column, with 95% Monte Carlo intervals."""
    # Arrays, since Matplotlib 3.9 would take a Series of one row for a number.
    values = series.rows[column].to_numpy(float)
    if column in SHARES:
        errors = proportion_bars(values, series.rows["replicates"] - series.rows["failed"])
    else:
        errors = 1.96 * series.rows[f"{column}_mcse"].to_numpy(float)
    style = {"markersize": 3.5, "linewidth": 1.2, "capsize": 1.5} | series.style | style
    axis.errorbar(layout.dodged(series, 0.1), values, errors, **style)


def title(*parts: str) -> str:
    return "\n".join(filter(None, parts))
