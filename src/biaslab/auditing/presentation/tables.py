"""An audit's tables as text, which the terminal and the page share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from biaslab.auditing.summary import HIGHER, LOWER, Record
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
    ESTIMANDS,
    FPR,
    GAMMA,
    GAP,
    ODDS_RATIO,
    TPR,
    TRUE_RATE,
    Estimand,
    Unit,
)

from . import findings
from .wording import NOTHING, Names, percent, ratio, with_span

FEW_GROUPS = 8
COEFFICIENTS = (GAMMA, GAMMA.naive, comparisons.SCEPTICAL_GAMMA, ODDS_RATIO, ODDS_RATIO.naive)
CORRECTED = (
    *(EFFECT, GAMMA, ODDS_RATIO, TRUE_RATE, comparisons.FALSELY_RECORDED, comparisons.UNRECORDED),
    *(comparisons.FROM_COVARIATES, comparisons.DIRECT, comparisons.FROM_ERRORS),
    *(form for measure in (TPR, FPR, comparisons.PRECISION) for form in (measure, measure.gap)),
)


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]

    def lines(self) -> Iterator[str]:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        for row in (self.header, ["-" * width for width in widths], *self.rows):
            first, *rest = row
            yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()


def ordered_groups(names: Names) -> list[str]:
    """The reference, and then the others. Many are sorted by their gap, to be found by eye."""
    summary = names.summary
    if len(summary.groups) <= FEW_GROUPS:
        return list(summary.groups)
    size = (
        FPR.gap
        if summary.prediction
        else EFFECT
        if summary.is_adjusted and not summary.withheld
        else GAP
    )
    by_gap = sorted(
        summary.others, key=lambda g: (summary.groups[g][size.name] or {"mean": 0})["mean"]
    )
    return [summary.reference, *by_gap]


def shown(names: Names, group: Record, estimand: Estimand) -> Record | None:
    """A group's estimate, unless it is absent or says more of the prior than of the data."""
    summary = names.summary
    involved = [group, *[summary.groups[summary.reference]] * estimand.contrast]
    unsupported = summary.withheld or any(g.get("rests_on_prior") for g in involved)
    if summary.correction and estimand in CORRECTED and unsupported:
        return None
    if estimand in COEFFICIENTS and any(g["positives"] in (0, g["n"]) for g in involved):
        return None
    return group.get(estimand.name)


def overview(names: Names, technical: bool = True) -> Grid:
    """A row for each group, with the figures that the finding is about."""
    summary = names.summary

    def mean(estimand: Estimand) -> Callable[[Record], str]:
        def cell(group: Record) -> str:
            found = shown(names, group, estimand)
            return percent(found["mean"]) if found else NOTHING

        return cell

    def spanned(estimand: Estimand) -> Callable[[Record], str]:
        return lambda g: (
            with_span(shown(names, g, estimand), estimand.unit) if estimand.name in g else ""
        )

    columns: dict[str, Callable[[Record], str]] = {"people": lambda group: f"{group['n']:,}"}
    if summary.prediction:
        columns["selected"] = lambda group: percent(group["observed"]["selection_rate"])
        for measure in (FPR, TPR):
            columns[measure.name.upper() if technical else measure.label] = mean(measure)
            if technical:
                columns[f"{measure.name.upper()} gap, points"] = spanned(measure.gap)
    else:
        columns["cases"] = lambda group: f"{group['positives']:,}"
        columns["recorded rate"] = lambda group: percent(group["observed"]["rate"])
        if summary.correction:
            columns["true rate"] = mean(TRUE_RATE)
        if not summary.is_adjusted or summary.withheld:
            columns["recorded gap, points"] = spanned(GAP)
        if summary.is_adjusted:
            columns["adjusted gap, points"] = spanned(EFFECT)
        if technical:
            coefficient = ODDS_RATIO if summary.settings["link"] == "logit" else GAMMA
            columns[coefficient.label] = spanned(coefficient)
    is_narrow = findings.finding(names).startswith(findings.NO_DIFFERENCE)

    def verdict(group: Record) -> str:
        if "conclusion" not in group:
            return "reference"
        if summary.withheld or is_narrow:
            return "withheld" if summary.withheld else "no difference"
        errors = {group["conclusions"].get(measure.name) for measure in (FPR, TPR)}
        return "mixed" if errors == {HIGHER, LOWER} else group["conclusion"]

    columns["finding"] = verdict
    rows = [
        [names.group(g), *(cell(summary.groups[g]) for cell in columns.values())]
        for g in ordered_groups(names)
    ]
    return Grid(["group", *columns], rows)


def impact(names: Names, direction: str, attribute: str) -> Grid:
    rows = [
        row
        for row in names.summary.impact
        if (row.favourable, row.attribute) == (direction, attribute)
    ]
    return Grid(
        [attribute, "people", "favoured", "rate", "ratio", "chance of being under 0.80"],
        [
            [
                names.group(row.group, attribute),
                f"{row.n:,}",
                f"{row.selected:,}",
                percent(row.rate),
                NOTHING if row.ratio is None else ratio(row.ratio),
                "most favoured"
                if row.group == row.most_favoured
                else _chance(row.p_under_four_fifths),
            ]
            for row in sorted(rows, key=lambda row: (not row.known, -row.rate))
        ],
    )


def _chance(probability: float | None) -> str:
    if probability is None:
        return NOTHING
    return (
        "under 1%"
        if probability < 0.01
        else "over 99%"
        if probability > 0.99
        else f"{probability:.0%}"
    )


def attributes(names: Names) -> list[str]:
    return list(dict.fromkeys(row.attribute for row in names.summary.impact))


def reported(names: Names) -> list[Estimand]:
    """The quantities that mean something in this audit."""
    summary = names.summary
    idle = set() if summary.controlled_for else {comparisons.FROM_COVARIATES, comparisons.DIRECT}
    idle |= set() if summary.correction else {comparisons.FROM_ERRORS}
    idle |= set() if summary.is_adjusted else {EFFECT}
    last = summary.groups[summary.others[-1]]
    return [
        estimand for name, estimand in ESTIMANDS.items() if name in last and estimand not in idle
    ]


def detail(names: Names, level: str) -> Grid:
    group = names.summary.groups[level]
    rows = [
        [
            estimand.label + ", points" * (estimand.unit is Unit.POINTS),
            with_span(shown(names, group, estimand), estimand.unit),
        ]
        for estimand in reported(names)
        if estimand.name in group
    ]
    return Grid([names.group(level), f"estimate ({names.level} interval)"], rows)
