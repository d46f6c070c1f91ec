"""The HTML page of an audit. The template escapes all text, and draws its plots in CSS."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from biaslab.auditing.recipe import as_command, as_python
from biaslab.auditing.summary import INCONCLUSIVE, Estimate, Sensitivity
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import EFFECT, GAP, Estimand, Unit
from biaslab.estimands.summaries import Record

from . import findings, label_errors, notes, scores, sections, tables, wording
from .grid import Grid
from .wording import Names

WIDEST = 4  # the widest interval that a plot makes room for, in multiples of the median


class Mark(NamedTuple):
    """A row of a plot. It is an interval or, if it has no `text`, a heading."""

    label: str
    estimate: Estimate | None = None
    text: str = ""
    style: str = ""


class Plot(NamedTuple):
    """Intervals, one above another, on a scale from `low` to `high` that includes any `zero`."""

    marks: list[Mark]
    zero: str
    low: float
    high: float

    @classmethod
    def of(cls, marks: Iterable[Mark], unit: Unit) -> "Plot":
        marks = list(marks)
        estimates = [mark.estimate for mark in marks if mark.estimate]
        widths = [estimate["upper"] - estimate["lower"] for estimate in estimates]
        # A tiny group's interval runs off the edge, so that it does not squash all the others.
        widest = WIDEST * statistics.median(widths or [0])
        usual = [
            estimate for estimate, width in zip(estimates, widths, strict=True) if width <= widest
        ]
        ends = [0.0] * (unit is not Unit.AMOUNT) + [estimate["mean"] for estimate in estimates]
        ends += [estimate[end] for estimate in usual for end in ("lower", "upper")]
        margin = 0.04 * (max(ends) - min(ends)) or 0.01
        zero = {Unit.SHARE: "0%", Unit.AMOUNT: ""}.get(unit, "no difference")
        return cls(marks, zero, min(ends) - margin, max(ends) + margin)

    def position(self, value: float) -> str:
        """How far along the plot a value lies, as a CSS percentage."""
        return f"{100 * min(max((value - self.low) / (self.high - self.low), 0), 1):.2f}%"


def _style(conclusion: str | None) -> str:
    return "muted" if conclusion == INCONCLUSIVE else ""


class Figures:
    """The plots and tables that the template asks for."""

    def __init__(self, names: Names, sensitivity: Sensitivity | None) -> None:
        self.names, self.summary, self.sensitivity = names, names.summary, sensitivity
        self.singled_out = tables.singled_out(names)

    def _mark(self, label: str, level: str, estimand: Estimand, style: str = "") -> Mark:
        estimate = tables.shown(self.names, self.summary.groups[level], estimand)
        return Mark(label, estimate, wording.with_span(estimate, estimand.unit), style)

    def by_group(self, name: str, judged: str | None = None) -> Plot:
        """A mark for each group. It is grey unless the group differs in what is `judged`."""
        estimand, marks = self.summary.estimands[name], []
        reference, *others = tables.ordered_groups(self.names)
        for level in others if estimand.contrast else [reference, *others]:
            conclusion = self.summary.groups[level].get("conclusions", {}).get(judged)
            marks.append(self._mark(self.names.group(level), level, estimand, _style(conclusion)))
        return Plot.of(marks, estimand.unit)

    def parts_of_the_gap(self) -> Plot:
        parts = {GAP: "Recorded gap"}
        if self.summary.controlled_for:
            parts |= {
                comparisons.FROM_COVARIATES: "Explained by the covariates",
                comparisons.DIRECT: "Not explained by them",
            }
        if self.summary.correction:
            parts |= {comparisons.FROM_ERRORS: "Due to label errors"}
            parts |= {} if self.summary.controlled_for else {EFFECT: "True gap"}
        marks = []
        for level in self.singled_out:
            marks.append(Mark(self.names.group(level)))
            marks += [
                self._mark(text, level, part, "muted" if part is GAP else "")
                for part, text in parts.items()
            ]
        return Plot.of(marks, Unit.POINTS)

    def parts_of_a_numeric_gap(self) -> Plot:
        marks = []
        for level in self.singled_out:
            marks.append(Mark(self.names.group(level)))
            for label, part in sections.parts_of_a_numeric_gap(self.summary.groups[level]).items():
                text, is_detail = wording.with_span(part, Unit.DIFFERENCE), label.startswith("by ")
                label = label if is_detail else label.capitalize()
                marks.append(Mark(label, part, text, "muted part" if is_detail else ""))
        return Plot.of(marks, Unit.DIFFERENCE)

    def within(self, judged: str, level: str) -> Plot:
        size, marks = sections.judged_within(self.names)[judged], []
        for section, groups in self.summary.by.items():
            estimate, conclusion = groups[level][size.name], groups[level]["conclusions"][judged]
            label, text = (
                sections.section_name(self.names, section),
                wording.with_span(estimate, size.unit),
            )
            marks.append(Mark(label, estimate, text, _style(conclusion)))
        return Plot.of(marks, size.unit)

    def picture(self, name: str) -> str:
        from . import plots

        return plots.as_data_url(getattr(plots, name), self.names, tables.scored_groups(self.names))

    def columns(self, estimands: Sequence[Estimand]) -> Grid:
        def cell(group: Record, estimand: Estimand) -> str:
            estimate = tables.shown(self.names, group, estimand)
            return (
                wording.with_span(estimate, estimand.unit)
                if estimand.name in group
                else "reference"
            )

        present = [estimand for estimand in estimands if estimand in tables.reported(self.names)]
        rows = [
            [
                self.names.group(level),
                *(cell(self.summary.groups[level], estimand) for estimand in present),
            ]
            for level in tables.ordered_groups(self.names)
        ]
        return Grid(["group", *(estimand.label for estimand in present)], rows)

    def coefficients(self) -> Grid:
        return self.columns(tables.COEFFICIENTS)

    def spreads(self) -> Grid:
        return self.columns([comparisons.AVERAGE, comparisons.RESIDUAL_SD])

    def other_measures(self) -> Grid:
        measures = (comparisons.PRECISION, comparisons.FPR.naive, comparisons.TPR.naive)
        return self.columns([comparisons.SELECTION_RATE, *measures])

    def label_errors(self) -> Grid:
        return self.columns(
            [comparisons.TRUE_RATE, comparisons.UNRECORDED, comparisons.FALSELY_RECORDED]
        )

    def tipping_points(self, level: str) -> list[str]:
        assert self.sensitivity
        return label_errors.tipping_points(self.names, self.sensitivity, level)

    def maps(self, level: str) -> dict[str, list[list[Record]]]:
        assert self.sensitivity
        grid = self.sensitivity.grid
        return {
            error: [row.to_dict("records") for _, row in cells.groupby("rate_in_group")][::-1]
            for error, cells in grid[grid["group"] == level].groupby("error", sort=False)
        }

    def model_check(self) -> Plot:
        bands = self.summary.predictive_check
        levels = {
            self.summary.reference,
            *self.singled_out,
            *(b["group"] for b in bands if b["misfit"]),
        }
        marks, unit = [], Unit.SHARE if self.names.size.unit is Unit.POINTS else Unit.AMOUNT
        for band in (band for band in bands if band["group"] in levels):
            if band["band"] == 1:
                marks.append(Mark(self.names.group(band["group"])))
            estimate = {"mean": band["observed"], "lower": band["lower"], "upper": band["upper"]}
            estimate["sd"] = (band["upper"] - band["lower"]) / 4
            label = f"Band {band['band']} ({wording.counted(band['n'], 'person', 'people')})"
            marks.append(
                Mark(
                    label,
                    estimate,
                    wording.with_span(estimate, unit),
                    "alert" if band["misfit"] else "",
                )
            )
        return Plot.of(marks, unit)


def page(names: Names, sensitivity: Sensitivity | None, title: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, names.words.page.parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    summary = names.summary
    # Audits that were saved without the setting fitted the formula as written.
    settings = summary.settings | {"adjust": summary.settings.get("adjust", "formula")}
    subject = (names.prediction_name or summary.prediction) or names.outcome_name or summary.outcome
    return environment.get_template(names.words.page.name).render(
        title=title or f"Audit of {subject}",
        names=names,
        summary=summary,
        figures=Figures(names, sensitivity),
        findings=findings,
        notes=notes,
        scores=scores,
        sections=sections,
        tables=tables,
        recipe=as_command(settings, summary.file_name)
        if summary.file_name
        else as_python(settings),
    )
