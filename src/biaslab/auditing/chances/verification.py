"""Whether the verified rows, or the given rates, can carry a correction."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from biaslab.auditing.data.people import People
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.regression.noise import AS_RECORDED, Noise
from biaslab.models.regression.measurement import ERRORS, FALSE_POSITIVE, Rate

# Odds ratios of the recorded label for the true one. Usable labels have ten or more.
VERY_WEAK, WEAK, NEARLY_CHANCE, WEAK_IN_A_GROUP = 3.0, 4.0, 1.5, 2.0
FEWEST_TO_JUDGE, FEWEST_TO_JUDGE_A_GROUP = 5, 15
VAGUE_SD = 0.22  # of an error rate, whose uniform prior has 0.29
FEWEST_EXPECTED = 1.0
MOST_UNLIKE = 0.25
FEWEST_TO_SPAN = 40  # random rows, which all but surely span most of a covariate
WHAT_IS_VERIFIED = (
    "That column should hold the true label in the rows that were checked, and be empty in the "
    "others."
)


def agreement(people: People) -> np.ndarray:
    """The verified people, by true label, recorded label and group."""
    assert people.verified
    truth, recorded = people.verified.values, people.outcome.values
    return np.array(
        [
            [people.count(people.checked & (truth == t) & (recorded == y)) for y in (0, 1)]
            for t in (0, 1)
        ]
    )


def _odds_ratio(cells: np.ndarray, fewest: int) -> tuple[float, float]:
    """The Mantel-Haenszel odds ratio over the groups, and its lower limit.

    They are infinite if there are too few verified rows to tell.
    """
    overall = cells.sum(-1)
    if min(*overall.sum(0), *overall.sum(1)) < fewest:
        return np.inf, np.inf
    people = np.maximum(cells.sum((0, 1)), 1)
    agreeing, crossed = cells[0, 0] * cells[1, 1] / people, cells[0, 1] * cells[1, 0] / people
    if not crossed.any():
        return np.inf, np.inf
    ratio = agreeing.sum() / crossed.sum()
    return ratio, ratio * np.exp(-1.96 * np.sqrt((1 / (overall + 0.5)).sum()))


def objection(people: People) -> str | None:
    """Why no finding can be given, if the verified rows make the labels look like chance."""
    if not people.verified:
        return None
    cells = agreement(people)
    ratio, least = _odds_ratio(cells, FEWEST_TO_JUDGE)
    never_agree = cells.sum() >= 2 * FEWEST_TO_JUDGE and not np.trace(cells).any()
    if ratio < 1 / WEAK or never_agree:
        return (
            f"the verified labels ({people.verified}) contradict the recorded ones more often than "
            "chance would. Fill in every row that was checked, also where the record was right. If "
            "they are coded the other way round, name their positive level (--verified-positive)"
        )
    if not people.count(~people.checked).any():
        if ratio >= VERY_WEAK or least >= NEARLY_CHANCE:
            return None
        return (
            f"every row has a verified label ({people.verified}), and the recorded labels agree "
            f"with them little or no better than chance. {WHAT_IS_VERIFIED} If these really are "
            "the true labels, audit them as the outcome"
        )
    by_group = (
        _odds_ratio(cells[..., [group]], FEWEST_TO_JUDGE_A_GROUP)
        for group in range(cells.shape[-1])
    )
    in_a_group = any(ratio < WEAK_IN_A_GROUP and least < 1 for ratio, least in by_group)
    overall = ratio < VERY_WEAK or (ratio < WEAK and least < NEARLY_CHANCE)
    if people.selection.named or people.score or not (overall or in_a_group):
        return None
    return (
        "among the verified rows, the recorded labels look little or no better than chance. That "
        "happens when doubtful cases are chosen, such as those near a classifier's threshold. Name "
        "the columns that decided the choice (--verified-by), or verify rows at random"
    )


def impossible_rate(people: People, noise: Noise, recorded: Proportion) -> str | None:
    """Why no finding can be given, if a given error rate cannot be true."""
    ends = recorded.levels(0.95)
    lower, upper = ends["lower"], ends["upper"]
    for rate, value in noise.fixed.items():
        most = upper[rate.group] if rate.error == FALSE_POSITIVE else 1 - lower[rate.group]
        if value > most:
            return (
                f"the given {rate.error} rate of {value:g} for {people.levels[rate.group]!r} is "
                f"more than its recorded labels allow (at most {most:.2g})"
            )
    return None


def perhaps_filled_in(people: People) -> Iterator[str]:
    """A warning, if the rows that nobody checked may have been given one label, such as 0."""
    if not people.verified or people.count(~people.checked).any() or objection(people):
        return
    cells = agreement(people).sum(-1)
    for recorded, kind in enumerate(("non-cases", "cases")):
        if (wrong := cells[1 - recorded, recorded]) > cells[recorded, recorded]:
            yield (
                f"Every row has a verified label ({people.verified}), and those contradict "
                f"{wrong / cells[:, recorded].sum():.0%} of the recorded {kind}. {WHAT_IS_VERIFIED}"
            )


def never_shown(people: People, noise: Noise) -> np.ndarray:
    """For each group, whether its verified rows could not have shown one kind of error."""
    cells, sizes = agreement(people), people.count()
    cases = people.count(people.outcome.values)
    unspoken = np.array(
        [all(rate.group != group for rate in noise.given) for group in range(len(sizes))]
    )
    by_record = cells.sum(0)
    if people.selection.named or people.score:  # which tell of a group's other recorded label
        by_record = by_record.sum(-1, keepdims=True)
    unseen = (cells.sum(1) == 0).any(0) | (
        (by_record == 0) & (np.array([sizes - cases, cases]) > 0)
    ).any(0)
    # Missed cases may well outnumber the recorded ones, and yet not turn up among so few.
    too_rare = (cells[1, 0] == 0) & (cells[:, 0].sum(0) * cases / sizes < FEWEST_EXPECTED)
    if people.selection.by_truth:
        unseen, too_rare = (cells.sum(1) == 0).any(0), False
    return unspoken & (unseen | too_rare) & (people.count(~people.checked) > 0)


def is_hopeless(people: People) -> bool:
    """Whether the counts alone show that no group's corrected figures will be displayed."""
    return bool(people.verified and (objection(people) or never_shown(people, AS_RECORDED).all()))


def resting_on_prior(people: People, noise: Noise, spreads: np.ndarray) -> np.ndarray:
    """For each group, whether its verified rows leave open an error rate, of sd `spreads`."""
    resting = never_shown(people, noise)
    for error, spread in zip(ERRORS, spreads, strict=True):
        free = np.array([Rate(error, group) not in noise.given for group in range(len(resting))])
        resting |= free & (spread > VAGUE_SD)
    if any(extrapolations(people)):
        resting |= spreads.max(0) > VAGUE_SD / 2
    return resting & (people.count(~people.checked) > 0)


def extrapolations(people: People) -> Iterator[str]:
    named, known = dict(people.selection.named), people.known
    if people.score:
        named[people.score.title] = np.where(known.score, people.score.values, np.nan)
    if people.prediction:
        named[people.prediction.column] = pd.Categorical(people.prediction.values)
    if people.checked.sum() >= FEWEST_TO_SPAN:
        variables = people.controls.variables.items()
        named |= {name: v for name, v in variables if not isinstance(v, pd.Categorical)}
    for name, values in named.items() if people.verified and not people.selection.by_truth else ():
        if isinstance(values, pd.Categorical):
            unlike = ~np.isin(values.codes, values.codes[people.checked])
        else:
            seen = values[people.checked]
            unlike = (values < np.fmin.reduce(seen)) | (values > np.fmax.reduce(seen))
        if (share := people.counts @ unlike / people.counts.sum()) > MOST_UNLIKE:
            yield (
                f"No verified row has a value of {name!r} like those of {share:.0%} of the people, "
                "so their correction rests on its prior. Verify some of them too."
            )
