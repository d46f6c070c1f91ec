"""An audit as lines of text."""

from collections.abc import Iterator

from biaslab.auditing.summary import Sensitivity

from . import findings, label_errors, notes, scores, sections, tables
from .grid import Grid
from .wording import Names


def lines(
    names: Names, detail: bool = False, sensitivity: Sensitivity | None = None
) -> Iterator[str]:
    summary = names.summary
    yield from (findings.finding(names), "")
    yield from (*tables.overview(names).lines(), "")
    yield from names.words.further_lines(names, detail)
    for grid in _further_tables(names, detail):
        yield from (*grid.lines(), "")
    for level in summary.groups if detail else ():
        yield from (*tables.detail(names, level).lines(), "")
    for direction in notes.directions(names):
        yield notes.four_fifths(names, direction)
        for attribute in tables.attributes(names) if detail else ():
            yield from ("", *tables.impact(names, direction, attribute).lines(), "")
    if sensitivity:
        yield from sensitivity_sentences(names, sensitivity)
    yield from notes.notes(names)
    yield (
        f"{summary.n:,} people analysed, {summary.dropped:,} dropped. Intervals are {names.level}; "
        f"seed {summary.settings['seed']}."
    )


def _further_tables(names: Names, detail: bool) -> Iterator[Grid]:
    summary = names.summary
    if summary.by:
        yield sections.within(names)
    if summary.covariate_sets:
        yield sections.covariate_sets(names)
    if summary.score:
        yield scores.areas(names)
        if detail:
            yield scores.calibration(names, [summary.reference, *tables.scored_groups(names)])
            yield from (scores.thresholds(names, level) for level in summary.others)


def sensitivity_sentences(names: Names, sensitivity: Sensitivity) -> list[str]:
    return [
        text
        for level in names.summary.others
        for text in label_errors.tipping_points(names, sensitivity, level)
    ]
