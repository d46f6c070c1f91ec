"""The four-fifths table: how often each group gets the favourable decision, against the best."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import betainc, betaincinv

from biaslab.auditing.data.decisions import Decisions
from biaslab.auditing.data.groups import is_non_answer
from biaslab.auditing.summary import Impact

from .recorded import Share

FOUR_FIFTHS = 0.8
SMALL = 0.02  # New York City lets an audit leave out a group with a smaller share of the people
DIRECTIONS = ("positive", "negative")
QUANTILES = (np.arange(200) + 0.5) / 200


def impact_rows(tallies: Sequence[Decisions], favourable: str | None) -> Iterator[Impact]:
    for direction in [favourable] if favourable else DIRECTIONS:
        for tally in tallies:
            selected = (
                tally.positives if direction == "positive" else tally.people - tally.positives
            )
            share = Share(selected, tally.people)
            known = np.array([not is_non_answer(level) for level in tally.levels])
            large = known & (tally.people >= SMALL * tally.people.sum())
            best, best_large = (
                int(np.where(among | ~among.any(), share.rate, -1).argmax())
                for among in (known, large)
            )
            chances = _chance_under_four_fifths(share, best)
            for at, level in enumerate(tally.levels):
                yield Impact(
                    attribute=tally.attribute,
                    group=level,
                    favourable=direction,
                    n=int(tally.people[at]),
                    selected=int(selected[at]),
                    rate=float(share.rate[at]),
                    ratio=_ratio(share, at, best),
                    p_under_four_fifths=float(chances[at]) if selected[best] else None,
                    most_favoured=tally.levels[best],
                    known=bool(known[at]),
                    ratio_without_small=_ratio(share, at, best_large) if large[at] else None,
                )


def _ratio(share: Share, group: int, best: int) -> float | None:
    """From the counts, so that exactly four fifths is not rounded to less."""
    above, below = (
        int(share.hits[a]) * int(share.people[b]) for a, b in ((group, best), (best, group))
    )
    return above / below if below else None


def _chance_under_four_fifths(share: Share, best: int) -> np.ndarray:
    hits, misses = share.posterior
    limits = FOUR_FIFTHS * betaincinv(hits[best], misses[best], QUANTILES)
    chances = betainc(hits[:, None], misses[:, None], limits).mean(1)
    chances[best] = 0
    return chances
