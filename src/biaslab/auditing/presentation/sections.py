"""Where a gap lies: within the levels of a column, in covariates, or under other sets of them."""

from collections.abc import Iterator

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Record, Summary
from biaslab.estimands.comparisons import (
    AUC_GAP,
    EFFECT,
    EXPLAINED,
    FPR,
    GAMMA,
    GAMMA_PERCENT,
    RAW_GAP,
    TPR,
    UNEXPLAINED,
    Estimand,
    Unit,
)

from .claims import MOST_NAMED
from .grid import Grid
from .wording import NOTHING, Names, figure, in_words, with_span


def size_of_a_gap(summary: Summary) -> Estimand:
    if summary.is_numeric:
        return GAMMA_PERCENT if summary.is_logarithm else UNEXPLAINED
    return EFFECT


def is_uniform(group: Record) -> bool:
    """Whether all its people have one outcome, so that only the prior bounds gamma."""
    return group.get("positives") in (0, group["n"])


def cells(summary: Summary) -> Iterator[tuple[str, str, Record]]:
    """Each level of `by`, each group but the reference, and its record there."""
    for section, groups in summary.by.items():
        for level in summary.others:
            yield section, level, groups[level]


def show_gaps(summary: Summary) -> bool:
    """Whether some part of the people has a gap, whatever the whole has."""
    return bool(summary.reversals) or any(
        c["conclusion"] != INCONCLUSIVE for *_, c in cells(summary)
    )


def section_name(names: Names, section: str) -> str:
    """A condition's two levels are told by the condition."""
    by = names.summary.settings["by"]
    return names.group(section, by) if {*names.summary.by} == {"False", "True"} else section


def judged_within(summary: Summary) -> dict[str, Estimand]:
    """What the findings within levels are about, and the gap that each is told by."""
    if summary.prediction:
        return {measure.name: measure.gap for measure in (FPR, TPR)}
    return {GAMMA.name: size_of_a_gap(summary)}


def sentences(names: Names) -> Iterator[str]:
    summary = names.summary
    if summary.by:
        yield _within(names)
    hidden = {found["column"]: None for found in summary.reversals}
    if columns := [
        name for name in hidden if name.lower() != summary.settings.get("by", "").lower()
    ]:
        yield (
            "The overall gap hides a reversal: it has opposite signs in different levels of "
            f"{in_words(columns[:MOST_NAMED])}."
        )
    said = [
        [found["groups"][g]["conclusion"] for found in summary.covariate_sets]
        for g in summary.others
    ]
    if any(len(set(conclusions)) > 1 for conclusions in said):
        yield "The conclusion depends on which covariates are controlled for."


def _within(names: Names) -> str:
    summary, claims = names.summary, []
    for judged, size in judged_within(summary).items():
        found = [cell for cell in cells(summary) if cell[2]["conclusions"][judged] != INCONCLUSIVE]
        found.sort(key=lambda cell: -abs(cell[2][size.name]["mean"]))
        # The largest of each direction is always named, so that a reversal shows.
        firsts = [
            next((c for c in found if c[2]["conclusions"][judged] == way), None)
            for way in (HIGHER, LOWER)
        ]
        named = [
            f"{figure(cell[size.name], size.unit)}{' points' * (size.unit is Unit.POINTS)} for "
            f"{names.group(level)} in {section_name(names, section)}"
            for section, level, cell in sorted(found, key=lambda cell: cell not in firsts)[
                :MOST_NAMED
            ]
        ]
        subject = size.label if summary.prediction else f"gap in {names.judged_outcome}"
        more = f", with {len(found) - len(named)} more established" * (len(found) > len(named))
        claims += [f"the {subject} is {in_words(named)}{more}"] * bool(named)
    subject = "the error rates" if summary.prediction else names.judged_outcome
    said = "; ".join(claims) or f"no gap in {subject} is established"
    return f"Within the levels of {summary.settings['by']}, {said}."


def _gap_columns(summary: Summary, technical: bool) -> dict[str, Estimand]:
    if summary.is_numeric:
        has_percent = GAMMA_PERCENT.name in summary.groups[summary.others[0]]
        return {"gap": UNEXPLAINED} | ({"in percent": GAMMA_PERCENT} if has_percent else {})
    return {"gap, points": EFFECT} | ({"gamma": GAMMA} if technical else {})


def _figures(record: Record, columns: dict[str, Estimand], shown: bool) -> list[str]:
    figures = [with_span(record.get(q.name) if shown else None, q.unit) for q in columns.values()]
    return [*figures, record["conclusion"] if shown and record[GAMMA.name] else NOTHING]


def is_supported(summary: Summary, level: str) -> bool:
    involved = (summary.groups[name] for name in (level, summary.reference))
    return not (summary.withheld or any(group.get("rests_on_prior") for group in involved))


def within(names: Names, technical: bool = True) -> Grid:
    summary, columns = names.summary, _gap_columns(names.summary, technical)
    if summary.prediction:
        columns = {f"{m.name.upper()} gap, points": m.gap for m in (FPR, TPR)}
    columns |= {AUC_GAP.label: AUC_GAP} if summary.score else {}
    rows = []
    for section, level, cell in cells(summary):
        base = summary.by[section][summary.reference]
        figures = _figures(cell, columns, is_supported(summary, level))
        if GAMMA.label in columns and (is_uniform(cell) or is_uniform(base)):
            figures[list(columns).index(GAMMA.label)] = NOTHING
        counts = [f"{record['n']:,}" for record in (cell, base)]
        rows.append([section_name(names, section), names.group(level), *counts, *figures])
    return Grid(
        [summary.settings["by"], "group", "people", "in reference", *columns, "finding"], rows
    )


def covariate_sets(names: Names, technical: bool = True) -> Grid:
    summary, columns = names.summary, _gap_columns(names.summary, technical)
    rows = [
        [
            " + ".join(found["controlled_for"]) or "nothing",
            names.group(level),
            *_figures(found["groups"][level], columns, is_supported(summary, level)),
        ]
        for level in summary.others
        for found in summary.covariate_sets
    ]
    return Grid(["controlled for", "group", *columns, "finding"], rows)


def parts_of_a_numeric_gap(group: Record) -> dict[str, Record]:
    by_covariate = {f"by {name}": part for name, part in group["explained_by"].items()}
    return {
        RAW_GAP.label: group[RAW_GAP.name],
        "explained": group[EXPLAINED.name],
        **(by_covariate if len(by_covariate) > 1 else {}),
        "unexplained": group[UNEXPLAINED.name],
    }


def explained(names: Names, level: str) -> Grid:
    parts = parts_of_a_numeric_gap(names.summary.groups[level])
    rows = [
        ["  " * label.startswith("by ") + label, with_span(part, Unit.DIFFERENCE)]
        for label, part in parts.items()
    ]
    return Grid([names.group(level), f"in {names.summary.outcome}"], rows)
