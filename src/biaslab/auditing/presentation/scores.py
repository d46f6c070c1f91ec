"""A classifier's score in words and tables."""

from collections.abc import Iterator

from biaslab.estimands.comparisons import AUC, AUC_GAP, FPR, SELECTION_RATE, TPR, Unit

from .claims import MOST_NAMED, differing_groups
from .grid import Grid
from .sections import is_supported
from .wording import NOTHING, Names, counted, figure, in_words, with_span

SWEPT = (SELECTION_RATE, FPR, TPR)


def sentences(names: Names) -> Iterator[str]:
    summary, groups = names.summary, names.summary.groups
    if not summary.score:
        return
    if not (base := groups[summary.reference][AUC.name]):
        yield f"{names.reference} has only one outcome, so there is no AUC to compare with."
        return
    differing = differing_groups(summary, AUC, AUC_GAP)
    lead = f"The AUC of {names.score} is {figure(base, AUC.unit)} for {names.reference}"
    if not differing:
        yield f"{lead}, and no group is established to differ in it."
        return
    claims = [
        f"{groups[g]['conclusions'][AUC.name]} for {names.group(g)} "
        f"({figure(groups[g][AUC.name], AUC.unit)})"
        for g in differing[:MOST_NAMED]
    ]
    more = len(differing) - len(claims)
    rest = f"; {counted(more, 'more group differs', 'more groups differ')} too" * bool(more)
    yield f"{lead}, and {in_words(claims)}{rest}."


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
    for at, band in sorted({at: band for own in by_group for at, band in own.items()}.items()):
        ends = dict.fromkeys(f"{band[end]:.4g}" for end in ("lowest", "highest"))
        rates = (with_span(own.get(at, {}).get("rate"), Unit.SHARE) for own in by_group)
        rows.append([" to ".join(ends), *rates])
    return Grid([str(names.summary.score), *map(names.group, levels)], rows)


def thresholds(names: Names, level: str) -> Grid:
    rows = [
        [f"{row['threshold']:.4g}", *(with_span(row[m.gap.name], Unit.POINTS) for m in SWEPT)]
        for row in names.summary.thresholds
        if row["group"] == level
    ]
    return Grid(
        [f"{names.group(level)}, flagged from", *(f"{m.gap.label}, points" for m in SWEPT)], rows
    )
