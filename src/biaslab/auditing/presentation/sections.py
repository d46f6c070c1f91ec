"""Where a gap lies: within the levels of `by`, in the covariates, or under other covariates.

The people in one level of `by` are called a section, since "level" means a group here.
"""

from collections.abc import Iterator
from typing import NamedTuple

from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Summary
from biaslab.estimands.comparisons import (
    AUC_GAP,
    ERROR_RATES,
    EXPLAINED,
    GAMMA,
    RAW_GAP,
    UNEXPLAINED,
    Estimand,
    Unit,
)
from biaslab.estimands.summaries import Record

from .claims import MOST_NAMED
from .grid import Grid
from .wording import NOTHING, Names, figure, in_words, with_span


class Cell(NamedTuple):
    """One group's results within one section."""

    section: str
    level: str
    record: Record


def is_uniform(group: Record) -> bool:
    """Whether all of a group's people have one outcome, so that only the prior bounds gamma."""
    return group.get("positives") in (0, group["n"])


def cells(summary: Summary) -> Iterator[Cell]:
    """Every group but the reference, in every section."""
    for section, groups in summary.by.items():
        for level in summary.others:
            yield Cell(section, level, groups[level])


def has_gaps_within(summary: Summary) -> bool:
    """Whether there is a gap within some level of a column, whatever the overall gap is."""
    return bool(summary.reversals or summary.variations) or any(
        cell.record["conclusion"] != INCONCLUSIVE for cell in cells(summary)
    )


def section_name(names: Names, section: str) -> str:
    """If `by` is a condition, its sections are named by the condition and its negation."""
    by = names.summary.settings["by"]
    return names.group(section, by) if {*names.summary.by} == {"False", "True"} else section


def judged_within(names: Names) -> dict[str, Estimand]:
    """The quantities that conclusions within sections are about, each with its kind of gap."""
    if names.summary.prediction:
        return {measure.name: measure.gap for measure in ERROR_RATES}
    return {GAMMA.name: names.size}


def sentences(names: Names) -> Iterator[str]:
    summary = names.summary
    if summary.by:
        yield _within(names)
    reversed_in = dict.fromkeys(reversal["column"] for reversal in summary.reversals)
    by = summary.settings.get("by", "").lower()
    if columns := [name for name in reversed_in if name.lower() != by]:
        yield (
            "The overall gap hides a reversal: it has opposite signs in different levels of "
            f"{in_words(columns[:MOST_NAMED])}."
        )
    varying = {each["column"]: each for each in reversed(summary.variations)}
    for name in [name for name in reversed(varying) if name.lower() != by][:MOST_NAMED]:
        yield _variation(names, varying[name])
    conclusions_by_group = (
        {covariates["groups"][level]["conclusion"] for covariates in summary.covariate_sets}
        for level in summary.others
    )
    if any(len(conclusions) > 1 for conclusions in conclusions_by_group):
        yield "The conclusion depends on which covariates are controlled for."


def _variation(names: Names, variation: Record) -> str:
    summary, column = names.summary, variation["column"]
    ends = (
        f"{names.words.rough_gap(summary, end['gap'], end['sd'])} where {column} is {end['level']}"
        for end in (variation["higher"], variation["lower"])
    )
    return (
        f"The gap in {names.judged_outcome} for {names.group(variation['group'])} varies with "
        f"{column}: it is about {', and '.join(ends)}."
    )


def _within(names: Names) -> str:
    summary, claims = names.summary, []
    for judged, size in judged_within(names).items():
        if not (differing := _differing_cells(summary, judged, size)):
            continue
        unit = " points" if size.unit is Unit.POINTS else ""
        named = [
            f"{figure(cell.record[size.name], size.unit)}{unit} for {names.group(cell.level)} "
            f"in {section_name(names, cell.section)}"
            for cell in differing[:MOST_NAMED]
        ]
        subject = size.label if summary.prediction else f"gap in {names.judged_outcome}"
        unnamed = len(differing) - len(named)
        more = f", with {unnamed} more established" if unnamed else ""
        claims.append(f"the {subject} is {in_words(named)}{more}")
    subject = "the error rates" if summary.prediction else names.judged_outcome
    verdict = "; ".join(claims) or f"no gap in {subject} is established"
    return f"Within the levels of {summary.settings['by']}, {verdict}."


def _differing_cells(summary: Summary, judged: str, size: Estimand) -> list[Cell]:
    """By the size of their gaps, but led by the largest in each direction, so a reversal shows."""

    def conclusion(cell: Cell) -> str:
        return cell.record["conclusions"][judged]

    differing = [cell for cell in cells(summary) if conclusion(cell) != INCONCLUSIVE]
    differing.sort(key=lambda cell: -abs(cell.record[size.name]["mean"]))
    largest = [
        next((cell for cell in differing if conclusion(cell) == direction), None)
        for direction in (HIGHER, LOWER)
    ]
    return sorted(differing, key=lambda cell: cell not in largest)


def _figures(record: Record, columns: dict[str, Estimand], shown: bool) -> list[str]:
    figures = [with_span(record.get(q.name) if shown else None, q.unit) for q in columns.values()]
    return [*figures, record["conclusion"] if shown and record[GAMMA.name] else NOTHING]


def is_supported(summary: Summary, level: str) -> bool:
    """Whether the data, and not only the prior, can compare a group with the reference."""
    involved = (summary.groups[name] for name in (level, summary.reference))
    return not (summary.withheld or any(group.get("rests_on_prior") for group in involved))


def within(names: Names, technical: bool = True) -> Grid:
    summary, columns = names.summary, names.words.gap_columns(names.summary, technical)
    if summary.prediction:
        columns = {f"{m.name.upper()} gap, points": m.gap for m in ERROR_RATES}
    columns |= {AUC_GAP.label: AUC_GAP} if summary.score else {}
    rows = []
    for section, level, cell in cells(summary):
        base = summary.by[section][summary.reference]
        figures = _figures(cell, columns, is_supported(summary, level))
        if GAMMA.label in columns and (is_uniform(cell) or is_uniform(base)):
            figures[list(columns).index(GAMMA.label)] = NOTHING
        counts = [f"{record['n']:,}" for record in (cell, base)]
        rows.append([section_name(names, section), names.group(level), *counts, *figures])
    who = "with covariates" if summary.has_incomplete_rows else "people"
    return Grid([summary.settings["by"], "group", who, "in reference", *columns, "finding"], rows)


def covariate_sets(names: Names, technical: bool = True) -> Grid:
    summary, columns = names.summary, names.words.gap_columns(names.summary, technical)
    rows = [
        [
            " + ".join(covariates["controlled_for"]) or "nothing",
            names.group(level),
            *_figures(covariates["groups"][level], columns, is_supported(summary, level)),
        ]
        for level in summary.others
        for covariates in summary.covariate_sets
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
