"""An audit's tables as text, which the terminal and the page share."""

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
    ERROR_RATES,
    FPR,
    GAMMA,
    GAP,
    ODDS_RATIO,
    TPR,
    TRUE_RATE,
    Estimand,
    Unit,
)
from biaslab.estimands.summaries import Record

from . import findings
from .grid import Grid
from .sections import is_uniform
from .wording import NOTHING, Column, Names, chance, figure, percent, ratio, with_span

FEW_GROUPS, MOST_SINGLED_OUT, FEWEST_TO_PLOT = 8, 5, 100
COEFFICIENTS = (GAMMA, GAMMA.naive, comparisons.SCEPTICAL_GAMMA, ODDS_RATIO, ODDS_RATIO.naive)
CORRECTED = (
    *(EFFECT, GAMMA, ODDS_RATIO, TRUE_RATE, comparisons.FALSELY_RECORDED, comparisons.UNRECORDED),
    *(comparisons.FROM_COVARIATES, comparisons.DIRECT, comparisons.FROM_ERRORS),
    *(comparisons.AUC, comparisons.AUC_GAP),
    *(form for measure in (TPR, FPR, comparisons.PRECISION) for form in (measure, measure.gap)),
)


def ordered_groups(names: Names) -> list[str]:
    """The reference, and then the others. If they are many, they are sorted by their gap."""
    summary = names.summary
    if len(summary.groups) <= FEW_GROUPS:
        return list(summary.groups)
    size = EFFECT if summary.is_adjusted and not summary.withheld else GAP
    size = FPR.gap if summary.prediction else size
    by_gap = sorted(
        summary.others, key=lambda g: (summary.groups[g][size.name] or {"mean": 0})["mean"]
    )
    return [summary.reference, *by_gap]


def shown(names: Names, group: Record, estimand: Estimand) -> Record | None:
    """A group's estimate, unless it is absent or says more of the prior than of the data."""
    summary = names.summary
    involved = [group, summary.groups[summary.reference]] if estimand.contrast else [group]
    unsupported = summary.withheld or any(g.get("rests_on_prior") for g in involved)
    if summary.correction and estimand in CORRECTED and unsupported:
        return None
    if estimand in COEFFICIENTS and not summary.is_pooled and any(map(is_uniform, involved)):
        return None
    return group.get(estimand.name)


def overview(names: Names, technical: bool = True) -> Grid:
    """A row for each group, with the figures that the finding is about."""
    groups, columns = names.summary.groups, {"people": observed("n")}
    if names.summary.has_incomplete_rows:
        columns["with covariates"] = lambda group: f"{group['n']:,}"
    columns |= names.words.columns(names, technical) | {"finding": _verdict(names)}
    rows = [
        [names.group(level), *(column(groups[level]) for column in columns.values())]
        for level in ordered_groups(names)
    ]
    return Grid(["group", *columns], rows)


def observed(count: str) -> Column:
    return lambda group: f"{group['observed'][count]:,}"


def mean_column(names: Names, estimand: Estimand) -> Column:
    def cell(group: Record) -> str:
        if estimate := shown(names, group, estimand):
            return figure(estimate, estimand.unit)
        return NOTHING if estimand.name in group else ""

    return cell


def interval_column(names: Names, estimand: Estimand) -> Column:
    return lambda group: (
        with_span(shown(names, group, estimand), estimand.unit) if estimand.name in group else ""
    )


def _verdict(names: Names) -> Column:
    is_narrow = findings.headline(names).is_narrow

    def cell(group: Record) -> str:
        if "conclusion" not in group:
            return "reference"
        if names.summary.withheld:
            return "withheld"
        if is_narrow:
            return "no difference"
        errors = {group["conclusions"].get(measure.name) for measure in ERROR_RATES}
        return "mixed" if errors == {HIGHER, LOWER} else group["conclusion"]

    return cell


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
                else chance(row.p_under_four_fifths),
            ]
            for row in sorted(rows, key=lambda row: (not row.known, -row.rate))
        ],
    )


def attributes(names: Names) -> list[str]:
    return list(dict.fromkeys(row.attribute for row in names.summary.impact))


def reported(names: Names) -> list[Estimand]:
    """The quantities that mean something in this audit."""
    summary = names.summary
    omitted = set() if summary.controlled_for else {comparisons.FROM_COVARIATES, comparisons.DIRECT}
    omitted |= set() if summary.controlled_for else {comparisons.EXPLAINED}
    omitted |= set() if summary.correction else {comparisons.FROM_ERRORS}
    omitted |= set() if summary.is_adjusted else {EFFECT}
    omitted |= set(comparisons.SAME_AS_UNEXPLAINED)
    last = summary.groups[summary.others[-1]]
    return [
        estimand
        for name, estimand in summary.estimands.items()
        if name in last and estimand not in omitted
    ]


def label_of(names: Names, estimand: Estimand) -> str:
    return (
        estimand.label.replace("recorded", "pooled") if names.summary.is_pooled else estimand.label
    )


def detail(names: Names, level: str) -> Grid:
    group = names.summary.groups[level]
    rows = [
        [
            label_of(names, estimand) + (", points" if estimand.unit is Unit.POINTS else ""),
            with_span(shown(names, group, estimand), estimand.unit),
        ]
        for estimand in reported(names)
        if estimand.name in group
    ]
    return Grid([names.group(level), f"estimate ({names.level} interval)"], rows)


def singled_out(names: Names, judged: str | None = None) -> list[str]:
    """A few groups to show at length: those found to differ, and then the largest."""
    groups = names.summary.groups

    def order(level: str) -> tuple[bool, int]:
        conclusion = groups[level]["conclusions"].get(judged, groups[level]["conclusion"])
        return conclusion == INCONCLUSIVE, -groups[level]["n"]

    return sorted(names.summary.others, key=order)[:MOST_SINGLED_OUT]


def scored_groups(names: Names) -> list[str]:
    """The groups in a score's plots. A tiny group is left out, as its interval hides the rest."""
    chosen = singled_out(names, comparisons.AUC.name)
    sizes = {level: names.summary.groups[level]["n"] for level in chosen}
    return [level for level in chosen if sizes[level] >= min(FEWEST_TO_PLOT, max(sizes.values()))]
