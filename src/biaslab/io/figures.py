"""Figures that fit a page: grids of panels, colours that do not repeat, and one legend."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biaslab._core.errors import InputError

Place: TypeAlias = Axes | Sequence[Axes] | np.ndarray | Figure | None

PAGE_WIDTH, PAGE_HEIGHT = 6.5, 9.0  # inches of text on a letter page; A4's are about the same
PANEL_WIDTH, PANEL_HEIGHT = 3.6, 2.1
MOST_PANELS, MOST_ROWS, MOST_COLUMNS = 36, 6, 4
TEXT_SIZE = 8
CHARACTER_WIDTH, LINE_HEIGHT = 0.066, 0.17  # in inches, at that size
GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}


class Panels(NamedTuple):
    """`ours` is false where the caller gave the axes, whose figure we then leave as it is."""

    figure: Figure
    axes: list[Axes]
    ours: bool

    @classmethod
    def of(cls, count: int, columns: int, place: Place = None) -> "Panels":
        """Panels in rows of `columns`, or of a multiple of that if the page would overflow.

        A `place` that is an empty figure is laid out like a new one, without involving pyplot.
        """
        if count > MOST_PANELS:
            raise InputError(
                f"This plot would have {count} panels, and {MOST_PANELS} fit a page. Choose fewer."
            )
        columns = min(columns, count, MOST_COLUMNS + 2)
        while math.ceil(count / columns) > MOST_ROWS and 2 * columns <= MOST_COLUMNS:
            columns *= 2
        rows = math.ceil(count / columns)
        if place is None or (isinstance(place, Figure) and not place.axes):
            size = min(PANEL_WIDTH * columns + 0.6, PAGE_WIDTH), PANEL_HEIGHT * rows + 0.4
            figure = place or plt.figure()
            figure.set(
                size_inches=np.minimum(size, (np.inf, PAGE_HEIGHT)), layout_engine="constrained"
            )
            axes = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
            for axis in axes:
                axis.spines[["top", "right"]].set_visible(False)
                axis.tick_params(labelsize=TEXT_SIZE)
                axis.locator_params(nbins=5 if columns < MOST_COLUMNS else 3)
            return cls(figure, axes, ours=True)
        axes = _given(place, count, rows, columns)
        return cls(axes[0].figure.figure, axes, ours=False)  # the whole of a subfigure

    def share_y(self, run: int) -> None:
        """Give each run of this many panels one vertical scale."""
        for at, axis in enumerate(self.axes if self.ours else ()):
            if at % run:
                axis.sharey(self.axes[at - at % run])
                axis.autoscale(axis="y")

    def finished(self) -> Figure:
        """With one legend for all panels."""
        entries = {
            label: handle
            for axis in self.axes
            for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
        }
        style: dict[str, Any] = {"frameon": False, "fontsize": TEXT_SIZE}
        if entries and self.ours:
            width, height = self.figure.get_size_inches()
            entry_width = 0.55 + CHARACTER_WIDTH * max(map(len, entries))
            columns = int(np.clip(width // entry_width, 1, len(entries)))
            extra = LINE_HEIGHT * math.ceil(len(entries) / columns)
            self.figure.set_figheight(min(height + extra, PAGE_HEIGHT))
            style |= {"loc": "outside lower center", "ncols": columns, "columnspacing": 1.0}
            self.figure.legend(entries.values(), entries, **style)
        elif entries:
            self.axes[0].legend(entries.values(), entries, **style)
        return self.figure


def _given(place: Place, count: int, rows: int, columns: int) -> list[Axes]:
    axes = np.ravel(np.asarray(place, object)).tolist()
    if not all(isinstance(axis, Axes) for axis in axes):
        raise InputError(f"ax must be Matplotlib axes, but is {place!r:.200}.")
    if len(axes) == 1 < count and (area := axes[0].get_subplotspec()):
        cells = area.subgridspec(rows, columns)
        axes[0].set_subplotspec(cells[0])
        axes += [axes[0].figure.add_subplot(cells[at]) for at in range(1, count)]
    if len(axes) < count:
        raise InputError(f"This plot has {count} panels, but ax holds {len(axes)} axes.")
    return axes[:count]


def characters_across(axis: Axes) -> int:
    inches = axis.get_position().width * axis.figure.bbox.width / axis.figure.dpi
    return int(inches / CHARACTER_WIDTH)


def _wrapped(line: str, width: int) -> str:
    """Broken only after commas, so that a setting stays beside its value."""
    first, *rest = line.split(", ")
    lines = [first]
    for part in rest:
        if len(lines[-1]) + 2 + len(part) <= width:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    return "\n".join(lines)


def label(axis: Axes, title: str = "", x: str = "", y: str = "") -> None:
    title = "\n".join(_wrapped(line, characters_across(axis)) for line in title.splitlines())
    axis.set_title(literal(title), fontsize=TEXT_SIZE + (characters_across(axis) > 18))
    axis.set_xlabel(literal(x), fontsize=TEXT_SIZE)
    axis.set_ylabel(literal(y), fontsize=TEXT_SIZE)


def literal(text: str) -> str:
    """Matplotlib reads mathematics between dollar signs, and hides a label that starts with _."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def colours(count: int) -> list[Any]:
    """The user's own cycle if it is long enough, and else a scale with a shade for each."""
    cycle = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return cycle[:count]
    return list(map(tuple, plt.get_cmap("turbo").resampled(4096)(np.linspace(0.03, 0.97, count))))
