"""An audit as lines of text."""

from collections.abc import Iterator

from biaslab.auditing.summary import Sensitivity

from . import findings, notes, tables
from .wording import Names


def lines(
    names: Names, detail: bool = False, sensitivity: Sensitivity | None = None
) -> Iterator[str]:
    summary = names.summary
    yield from (findings.finding(names), "")
    yield from (*tables.overview(names).lines(), "")
    if summary.prediction and detail and not summary.withheld:
        yield from (findings.about_the_outcome(names), "")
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


def sensitivity_sentences(names: Names, sensitivity: Sensitivity) -> list[str]:
    points = sensitivity.tipping_points.to_dict("records")
    return [
        text
        for level in names.summary.others
        for text in findings.tipping_points(names, points, level)
    ]
