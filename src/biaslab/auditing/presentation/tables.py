"""An audit's tables as text, which the terminal and the page share."""

from collections.abc import Callable

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Record
from biaslab.estimands import comparisons
from biaslab.estimands.comparisons import (
    EFFECT,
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
from .grid import Grid
from .sections import is_uniform
from .wording import NOTHING, Names, chance, figure, percent, ratio, with_span

FEW_GROUPS, MOST_SINGLED_OUT, FEWEST_TO_PLOT = 8, 5, 100
COEFFICIENTS = (GAMMA, GAMMA.naive, comparisons.SCEPTICAL_GAMMA, ODDS_RATIO, ODDS_RATIO.naive)
CORRECTED = (
    *(EFFECT, GAMMA, ODDS_RATIO, TRUE_RATE, comparisons.FALSELY_RECORDED, comparisons.UNRECORDED),
    *(comparisons.FROM_COVARIATES, comparisons.DIRECT, comparisons.FROM_ERRORS),
    *(comparisons.AUC, comparisons.AUC_GAP),
    *(form for measure in (TPR, FPR, comparisons.PRECISION) for form in (measure, measure.gap)),
)


def ordered_groups(names: Names) -> list[str]:
    """The reference, and then the others. Many are sorted by their gap, to be found by eye."""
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
    involved = [group, *[summary.groups[summary.reference]] * estimand.contrast]
    unsupported = summary.withheld or any(g.get("rests_on_prior") for g in involved)
    if summary.correction and estimand in CORRECTED and unsupported:
        return None
    if estimand in COEFFICIENTS and not summary.is_pooled and any(map(is_uniform, involved)):
        return None
    return group.get(estimand.name)


def overview(names: Names, technical: bool = True) -> Grid:
    """A row for each group, with the figures that the finding is about."""
    summary = names.summary

    def mean(estimand: Estimand) -> Callable[[Record], str]:
        def cell(group: Record) -> str:
            found = shown(names, group, estimand)
            return figure(found, estimand.unit) if found else NOTHING * (estimand.name in group)

        return cell

    def spanned(estimand: Estimand) -> Callable[[Record], str]:
        return lambda g: (
            with_span(shown(names, g, estimand), estimand.unit) if estimand.name in g else ""
        )

    columns: dict[str, Callable[[Record], str]] = {"people": lambda group: f"{group['n']:,}"}
    if summary.is_numeric:
        in_percent = comparisons.GAMMA_PERCENT.name in summary.groups[summary.others[0]]
        level = comparisons.GEOMETRIC_MEAN if summary.is_logarithm else comparisons.AVERAGE
        columns[level.label] = mean(level)
        if summary.controlled_for:
            raw = comparisons.GAP_PERCENT if summary.is_logarithm else comparisons.RAW_GAP
            columns["raw gap"] = spanned(raw)
        label = "unexplained gap" if summary.controlled_for else "gap"
        if summary.is_logarithm:
            columns[label] = spanned(comparisons.GAMMA_PERCENT)
            columns |= {GAMMA.label: spanned(comparisons.UNEXPLAINED)} if technical else {}
        else:
            columns[label] = spanned(comparisons.UNEXPLAINED)
        if in_percent and not summary.is_logarithm:
            columns["in percent"] = (spanned if technical else mean)(comparisons.GAMMA_PERCENT)
        if in_percent:
            columns[f"chance over {100 * summary.settings['limit']:g}%"] = lambda g: (
                chance(g["p_over_limit"]) if "p_over_limit" in g else ""
            )
    elif summary.prediction:
        columns["selected"] = mean(comparisons.SELECTION_RATE)
        for measure in (FPR, TPR):
            columns[measure.name.upper() if technical else measure.label] = mean(measure)
            if technical:
                columns[f"{measure.name.upper()} gap, points"] = spanned(measure.gap)
    else:
        columns["cases"] = lambda group: f"{group['positives']:,}"
        if "weights" in summary.settings and not summary.is_pooled:
            columns["weighted rate"] = mean(comparisons.RATE)
        else:
            label = "unweighted rate" if "weights" in summary.settings else "recorded rate"
            columns[label] = lambda group: percent(group["observed"]["rate"])
        if summary.is_pooled:
            columns["pooled rate"] = spanned(comparisons.RATE)
        if summary.correction:
            columns["true rate"] = mean(TRUE_RATE)
        if not summary.is_adjusted or summary.withheld:
            columns[f"{'pooled' if summary.is_pooled else 'recorded'} gap, points"] = spanned(GAP)
        if summary.is_adjusted:
            columns["adjusted gap, points"] = spanned(EFFECT)
        if technical:
            coefficient = ODDS_RATIO if summary.settings["link"] == "logit" else GAMMA
            columns[coefficient.label] = spanned(coefficient)
    is_narrow = findings.is_narrow(names)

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
    idle = set() if summary.controlled_for else {comparisons.FROM_COVARIATES, comparisons.DIRECT}
    idle |= set() if summary.controlled_for else {comparisons.EXPLAINED}
    idle |= set() if summary.correction else {comparisons.FROM_ERRORS}
    idle |= set() if summary.is_adjusted else {EFFECT}
    idle |= set(comparisons.SAME_AS_UNEXPLAINED)
    last = summary.groups[summary.others[-1]]
    return [
        estimand
        for name, estimand in summary.estimands.items()
        if name in last and estimand not in idle
    ]


def _label(names: Names, estimand: Estimand) -> str:
    return (
        estimand.label.replace("recorded", "pooled") if names.summary.is_pooled else estimand.label
    )


def detail(names: Names, level: str) -> Grid:
    group = names.summary.groups[level]
    rows = [
        [
            _label(names, estimand) + ", points" * (estimand.unit is Unit.POINTS),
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
        said = groups[level]["conclusions"].get(judged, groups[level]["conclusion"])
        return said == INCONCLUSIVE, -groups[level]["n"]

    return sorted(names.summary.others, key=order)[:MOST_SINGLED_OUT]


def scored_groups(names: Names) -> list[str]:
    """For a score's plots, where a tiny group's interval would cover all the others."""
    chosen = singled_out(names, comparisons.AUC.name)
    sizes = {level: names.summary.groups[level]["n"] for level in chosen}
    return [level for level in chosen if sizes[level] >= min(FEWEST_TO_PLOT, max(sizes.values()))]
