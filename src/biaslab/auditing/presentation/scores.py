"""A classifier's score in words and tables."""

from collections.abc import Iterator

from biaslab.estimands.comparisons import AUC, AUC_GAP, FPR, SELECTION_RATE, TPR, Estimand, Unit

from .claims import MOST_NAMED, differing_groups, more_that_differ
from .grid import Grid
from .sections import is_supported
from .wording import NOTHING, Names, figure, in_words, with_span

THRESHOLD_MEASURES = (SELECTION_RATE, FPR, TPR)


def sentences(names: Names) -> Iterator[str]:
    summary, groups = names.summary, names.summary.groups
    if not summary.score:
        return
    if not (reference_auc := groups[summary.reference][AUC.name]):
        yield f"{names.reference} has only one outcome, so there is no AUC to compare with."
        return
    differing = differing_groups(summary, AUC, AUC_GAP)
    lead = f"The AUC of {names.score} is {figure(reference_auc, AUC.unit)} for {names.reference}"
    if not differing:
        yield f"{lead}, and no group is established to differ in it."
        return
    claims = [
        f"{groups[g]['conclusions'][AUC.name]} for {names.group(g)} "
        f"({figure(groups[g][AUC.name], AUC.unit)})"
        for g in differing[:MOST_NAMED]
    ]
    yield f"{lead}, and {in_words(claims)}{more_that_differ(len(differing) - len(claims))}."


def areas(names: Names) -> Grid:
    summary, rows = names.summary, []
    for level, group in summary.groups.items():
        shown = group if is_supported(summary, level) else {}
        row = [names.group(level), with_span(shown.get(AUC.name), AUC.unit)]
        if level == summary.reference:
            rows.append([*row, "", "reference"])
        else:
            gap = shown.get(AUC_GAP.name)
            rows.append(
                [
                    *row,
                    with_span(gap, AUC_GAP.unit),
                    group["conclusions"][AUC.name] if gap else NOTHING,
                ]
            )
    return Grid(["group", AUC.label, AUC_GAP.label, "finding"], rows)


def calibration(names: Names, levels: list[str]) -> Grid:
    """The recorded rate in each band of the score, with a column for each of these groups."""
    by_group = [{b["band"]: b for b in names.summary.groups[g]["calibration"]} for g in levels]
    rows = []
    for number, band in sorted(
        {number: band for bands in by_group for number, band in bands.items()}.items()
    ):
        ends = dict.fromkeys(f"{band[end]:.4g}" for end in ("lowest", "highest"))
        rates = (with_span(bands.get(number, {}).get("rate"), Unit.SHARE) for bands in by_group)
        rows.append([" to ".join(ends), *rates])
    return Grid([str(names.summary.score), *map(names.group, levels)], rows)


def by_which_labels(names: Names, measure: Estimand) -> str:
    """Thresholds are never corrected, which needs saying beside figures that are."""
    return "by recorded labels" * bool(names.summary.correction and measure is not SELECTION_RATE)


def thresholds(names: Names, level: str) -> Grid:
    rows = [
        [
            f"{row['threshold']:.4g}",
            *(with_span(row[m.gap.name], Unit.POINTS) for m in THRESHOLD_MEASURES),
        ]
        for row in names.summary.thresholds
        if row["group"] == level
    ]
    gaps = (f"{m.gap.label} {by_which_labels(names, m)}".strip() for m in THRESHOLD_MEASURES)
    return Grid([f"{names.group(level)}, flagged from", *(f"{gap}, points" for gap in gaps)], rows)
