"""Sentences about wrong labels: what a correction found, and what errors would change a finding."""

from collections.abc import Iterator

from biaslab.auditing.summary import INCONCLUSIVE, Sensitivity
from biaslab.estimands.comparisons import (
    EFFECT,
    FALSELY_RECORDED,
    GAMMA,
    RATE,
    TRUE_RATE,
    UNRECORDED,
    Estimand,
)
from biaslab.estimands.summaries import Record

from .claims import LIKELY, MOST_NAMED, differing_groups
from .wording import Names, counted, in_words, percent


def about_the_correction(names: Names) -> Iterator[str]:
    summary, groups = names.summary, names.summary.groups
    if not summary.correction:
        return
    if summary.correction == "guessed":
        yield (
            "The correction has only the recorded labels to go on, so how many cases go "
            "unrecorded, and with it the true rates, rests on its prior and on the model's shape."
        )
        return
    informed = [level for level in groups if not groups[level].get("rests_on_prior")]
    if len(informed) < len(groups):
        resting = [names.group(level) for level in groups if level not in informed]
        who = in_words(resting) if len(resting) <= MOST_NAMED else counted(len(resting), "group")
        yield f"For {who}, verified labels say too little, so the correction rests on its prior."
    largest = differing_groups(summary, GAMMA, EFFECT)
    largest += sorted(summary.others, key=lambda g: -groups[g]["n"])
    largest.sort(key=lambda g: groups[g]["conclusion"] == INCONCLUSIVE)
    shown = [g for g in dict.fromkeys(largest) if g in informed][: MOST_NAMED - 1]
    if summary.reference in informed:
        shown.append(summary.reference)
    if not shown:
        return

    def each(rate: Estimand, word: str) -> str:
        known = [g for g in shown if groups[g][rate.name]]  # a group may have no cases to miss
        return in_words(
            [f"{percent(groups[g][rate.name]['mean'])} {word} {names.group(g)}" for g in known]
        )

    how = "an estimated " if summary.correction == "verified" else "by the given rates, "
    missed, wrong = each(UNRECORDED, "of those among"), each(FALSELY_RECORDED, "of non-cases among")
    if missed and UNRECORDED.name in summary.errors_seen:
        yield f"Cases go unrecorded: {how}{missed}."
    if wrong and FALSELY_RECORDED.name in summary.errors_seen:
        yield f"Some are wrongly recorded as cases: {how}{wrong}."
    recorded = in_words([percent(groups[level][RATE.name]["mean"]) for level in shown])
    records = "the pooled records" if summary.is_pooled else "the records"
    yield f"The true rates are about {each(TRUE_RATE, 'for')}, where {records} show {recorded}."


def tipping_points(names: Names, sensitivity: Sensitivity, level: str) -> list[str]:
    summary, name = names.summary, names.group(level)

    def worded(conclusion: str) -> str:
        return (
            conclusion
            if conclusion == INCONCLUSIVE
            else f"that {names.outcome} is {LIKELY[conclusion]} for {name}"
        )

    def sentence(point: Record) -> str:
        missed = point["error"] == UNRECORDED.name
        error = "cases went unrecorded" if missed else "non-cases were recorded as cases"
        who = name if point["in"] == "group" else names.reference
        return (
            f"If {percent(point['rate'])} of {error} among {who} "
            f"alone, it would be {worded(point['becomes'])}."
        )

    points = sensitivity.tipping_points
    rows = points[points["group"] == level].to_dict("records")
    changes = [row for row in rows if isinstance(row["becomes"], str)]
    unmoved = f"No error rate that was tried for {name} or {names.reference} alone changes that."
    if not any(row["up_to"] for row in rows):
        unmoved = (
            "What wrong labels would do to it is unknown, as it could not be computed quickly."
        )
    sentences = [sentence(row) for row in sorted(changes, key=lambda row: row["rate"])] or [unmoved]
    conclusions = summary.groups[level]["conclusions"]
    start = worded(conclusions.get(GAMMA.naive.name, conclusions[GAMMA.name]))
    return [f"With labels as recorded, the finding for {name} is {start}.", *sentences]
