"""The four-fifths table: how often each group gets the favourable decision, against the best."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, betaincinv, ndtri, stdtr

from biaslab.auditing.data.decisions import Decisions
from biaslab.auditing.data.groups import is_non_answer
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.request import DIRECTIONS
from biaslab.auditing.summary import Impact

FOUR_FIFTHS = 0.8
SMALL = 0.02  # New York City lets an audit leave out a group with a smaller share of the people
QUANTILES = (np.arange(200) + 0.5) / 200


def impact_rows(decisions: Decisions | None, favourable: str | None) -> Iterator[Impact]:
    assert decisions
    domains = [Domain(decisions.survey, a.group, len(a.levels)) for a in decisions.attributes]
    for direction in [favourable] if favourable else DIRECTIONS:
        for attribute, domain in zip(decisions.attributes, domains, strict=True):
            favoured = Proportion.of(domain, decisions.positive == (direction == "positive"))
            known = np.array([not is_non_answer(level) for level in attribute.levels])
            large = known & (domain.people >= SMALL * domain.people.sum())
            best, best_large = (
                int(np.where(among | ~among.any(), favoured.rate, -1).argmax())
                for among in (known, large)
            )
            chances, selected = _chance_under_four_fifths(favoured, best), favoured.counted.hits
            for group, level in enumerate(attribute.levels):
                yield Impact(
                    attribute=attribute.name,
                    group=level,
                    favourable=direction,
                    n=int(domain.people[group]),
                    selected=int(selected[group]),
                    rate=float(favoured.rate[group]),
                    ratio=_ratio(favoured, group, best),
                    p_under_four_fifths=float(chances[group]) if selected[best] else None,
                    most_favoured=attribute.levels[best],
                    known=bool(known[group]),
                    ratio_without_small=_ratio(favoured, group, best_large)
                    if large[group]
                    else None,
                )


def _ratio(favoured: Proportion, group: int, best: int) -> float | None:
    """The ratio of two rates, from unweighted counts if possible so that 4/5 stays exact."""
    hits, people = favoured.counted
    if not hits[best]:
        return None
    if favoured.domain.survey.is_weighted:
        return float(favoured.rate[group] / favoured.rate[best])
    return int(hits[group]) * int(people[best]) / (int(hits[best]) * int(people[group]))


def _chance_under_four_fifths(favoured: Proportion, best: int) -> np.ndarray:
    pairs = favoured.against(best, relative=True)
    bests, place = np.unique(np.array(pairs.base.posterior), axis=1, return_inverse=True)
    limits = FOUR_FIFTHS * betaincinv(*bests[..., None], QUANTILES)[place.ravel()]
    chances = betainc(*np.array(pairs.group.posterior)[..., None], limits).mean(1)
    chances = np.where(
        np.isinf(pairs.dof),
        chances,
        stdtr(pairs.dof, ndtri(chances.clip(1e-300, 1 - 1e-16))),
    )
    chances[best] = 0
    return chances
