"""An audit's results and cautions, in sentences that the terminal and the page share."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from biaslab._core.errors import listing
from biaslab.estimands.summaries import convergence_warnings
from biaslab.inference.diagnostics.shape import UNINFORMED
from biaslab.models.regression import ERRORS

from .data.covariates import separated_levels
from .data.separation import separable
from .sensitivity import conclusion

if TYPE_CHECKING:
    from .result import Audit

TINY_GROUP = 30
FEW_VERIFIED = 20
MOST_NAMED = 4
SURVEY_WEIGHT = 1000  # people a row, on average, beyond which counts look like something else


def group_name(audit: "Audit", level: str) -> str:
    """A level such as "yes" or "1" means little without its column."""
    group = audit.request.group
    grouping = group if isinstance(group, str) else ", ".join(group)
    if len(level) > 3 and level not in ("True", "False"):
        return level
    return f"{grouping} = {level}" if grouping.isidentifier() else f"{level} ({grouping})"


def _points(effect: dict[str, float], field: str) -> str:
    """Signed percentage points, with more decimals for a rare outcome or an end close to zero."""
    decimals = max(1, 1 - math.ceil(math.log10(100 * effect["sd"] + 1e-12)))
    value = 100 * effect[field]
    return f"{value:+.{decimals}f}" if round(value, decimals) else f"{value:+.1g}"


def finding(audit: "Audit") -> str:
    if not audit.converged:
        return "No finding: the sampler did not converge, so the figures cannot be trusted."
    allowed = ["the covariates"] * bool(len(audit.people.design.names))
    allowed += ["label errors"] * bool(audit.corrected)
    opening = f"allowing for {' and '.join(allowed)}" if allowed else "with nothing controlled for"
    outcome = f"{'the true' if audit.corrected else 'the'} outcome ({audit.people.outcome})"
    reference, level = group_name(audit, audit.reference), f"{100 * audit.request.prob:g}%"
    others = {group_name(audit, name): own for name, own in list(audit.groups.items())[1:]}
    clear = {
        name: own["effect"] for name, own in others.items() if own["conclusion"] != "inconclusive"
    }

    def span(effect: dict[str, float]) -> str:
        return f"{level} interval {_points(effect, 'lower')} to {_points(effect, 'upper')}"

    if not clear:
        name, own = next(iter(others.items()))
        who, detail = (
            (name, f" ({span(own['effect'])} percentage points)")
            if len(others) == 1
            else ("any group", "")
        )
        return (
            f"Inconclusive: {opening}, the data cannot tell whether {outcome} is more or less "
            f"likely for {who} than for {reference}{detail}."
        )
    claims = [
        f"{_points(effect, 'mean')[1:]} percentage points "
        f"{'more' if effect['mean'] > 0 else 'less'} likely for {name} ({span(effect)})"
        for name, effect in list(clear.items())[:MOST_NAMED]
    ]
    rest = f"; {len(clear) - MOST_NAMED} more groups differ too" if len(clear) > MOST_NAMED else ""
    if len(clear) < len(others):
        rest += (
            f"; for {len(others) - len(clear)} of {len(others)} groups the data are inconclusive"
        )
    return (
        f"{opening.capitalize()}, {outcome} is {', and '.join(claims)} than for {reference}{rest}."
    )


def notes(audit: "Audit") -> list[str]:
    """What every reader must know about how the figures were made."""
    people, request = audit.people, audit.request
    terms = list(dict.fromkeys(people.design.terms.tolist()))
    negative = ", ".join(people.outcome.negative) or "the rest"
    found = [
        f"Positive outcome: {people.outcome}; negative: {negative}.",
        f"Reference: {audit.reference}{', the largest group' * (request.reference is None)}.",
        f"Controlled for: {', '.join(terms) or 'nothing'}.",
        audit.main.noise.statement,
        "These are associations, not causes: anything left out that differs between the groups "
        "is counted in the direct part.",
    ]
    if people.prediction:
        found.insert(1, f"Positive prediction: {people.prediction}.")
    if len(people.levels) > 2:
        found.append("Each interval stands alone; with many groups, some will miss by chance.")
    return found


def warnings(audit: "Audit") -> Iterator[str]:
    people = audit.people
    for fit in audit.regressions.values():
        yield from convergence_warnings(fit.sample, fit.posterior.model.free_names)
    yield from people.warnings
    yield from _loss(audit)
    yield from people.design.warnings
    if pure := list(separated_levels(people.design, people.outcome.values)):
        yield (
            f"Everyone has the same outcome in {listing(pure)} (a separated level), so the prior "
            "bounds its coefficient. The group's estimates remain valid."
        )
    groups = audit.groups.items()
    if tiny := [f"{name} ({own['n']})" for name, own in groups if own["n"] < TINY_GROUP]:
        yield f"These groups are small, so their estimates are rough: {', '.join(tiny)}."
    if uniform := [name for name, own in groups if own["positives"] in (0, own["n"])]:
        yield (
            f"Everyone has the same outcome in the group {listing(uniform)}, so the prior, not "
            "the data, limits the size of gamma."
        )
    members = people.group[:, None] == np.arange(1, len(people.levels))
    if not uniform and separable(np.hstack([people.design.X, members]), people.outcome.values):
        yield (
            "The group and the covariates together decide every outcome, as a fixed rule would, so "
            "the prior, not the data, limits the size of gamma. Read the average effect instead."
        )
    if people.prediction and not (flagged := people.count(people.prediction.values)).all():
        none = listing(np.array(people.levels)[flagged == 0])
        yield f"No prediction is positive in {none}, so it has no precision."
    if audit.n > SURVEY_WEIGHT * len(people.weights) > 100 * SURVEY_WEIGHT:
        yield (
            f"The counts make {audit.n:,} people. If they are survey weights, not frequencies, "
            "every interval is far too narrow."
        )
    yield from _noise(audit)
    check = audit.predictive_check
    if missed := check["group"][check["misfit"]].unique().tolist():
        yield (
            f"The model misses the recorded rates of {listing(missed)} at some levels of risk "
            "(predictive check). Try transformed covariates or interactions."
        )


def _loss(audit: "Audit") -> Iterator[str]:
    loss = audit.people.loss
    if not loss.total:
        return
    kept = {level: own["n"] for level, own in audit.groups.items()}
    groups = [
        f"{level} {lost:,} ({lost / (lost + kept.get(level, 0)):.1%})"
        if level in kept
        else f"{level} {lost:,} (all)"
        for level, lost in loss.by_group.items()
    ]
    tokens = [
        f"{token!r} in {column} ({count:,})"
        for column, own in loss.by_token.items()
        for token, count in own.items()
    ]
    undecided = f" For {loss.undecided:,} of them, {audit.request.where!r} cannot be decided."
    yield (
        f"Dropped {loss.total:,} for missing values: {', '.join(groups)}."
        + undecided * bool(loss.undecided)
        + f" Found: {', '.join(tokens)}." * bool(tokens)
    )


def _noise(audit: "Audit") -> Iterator[str]:
    if audit.people.verified and (
        few := [
            f"{k} ({own['verified']})"
            for k, own in audit.groups.items()
            if own["verified"] < FEW_VERIFIED
        ]
    ):
        yield f"The correction is rough where few labels are verified: {', '.join(few)}."
    people = audit.people
    if people.verified:
        pairs = 2 * people.outcome.values + people.verified.values
        (neither, missed, false, both) = np.bincount(pairs, people.weights * people.checked, 4)
        if missed * false > neither * both:
            yield (
                f"The verified labels ({people.verified}) contradict the recorded ones more often "
                "than chance would. If they are coded the other way round, or say whether the "
                "record was wrong, every corrected figure is wrong too (--verified-positive)."
            )
    fixed = audit.main.noise.fixed
    for index, (level, own) in enumerate(audit.groups.items()):
        room = (own["rate"]["upper"], 1 - own["rate"]["lower"])
        for error, most in zip(ERRORS, room, strict=True):
            if (rate := fixed.get(f"{error}_{index}", 0)) > most:
                yield (
                    f"The given {error} rate of {rate:g} for {level!r} is more than its recorded "
                    f"labels allow (at most {most:.2f}), so the corrected figures mean little."
                )
    if influence := audit.prior_influence:
        who = "The prior" if influence["least_contraction"] < UNINFORMED else "The model's shape"
        yield (
            f"{who} largely decides the error rates that rest on recorded labels alone, and "
            "misfit looks like noise there. Their least contraction is "
            f"{influence['least_contraction']:.2f}, and changing their prior from "
            f"{' to '.join(influence['priors'].values())} moves gamma by "
            f"{influence['largest_shift']:.3f}. Verified labels would settle it."
        )


def tipping_points(audit: "Audit", level: str) -> list[str]:
    table = audit.sensitivity().tipping_points
    name, reference = group_name(audit, level), group_name(audit, audit.reference)

    def worded(result: str) -> str:
        return result if result == "inconclusive" else f"that the outcome is {result} for {name}"

    def sentence(point: Any) -> str:
        missed = "true cases were recorded as negative"
        error = (
            missed
            if point["error"] == "false_negative"
            else "true non-cases were recorded as positive"
        )
        return (
            f"If {point['rate']:.1%} of {error} in {name if point['in'] == 'group' else reference} "
            f"alone, the finding would be {worded(point['becomes'])}."
        )

    points = table[table["group"] == level].dropna(subset="rate").sort_values("rate")
    unmoved = f"No error rate that was tried in {name} or {reference} alone changes the finding."
    sentences = [sentence(point) for point in points.to_dict("records")] or [unmoved]
    if not audit.corrected:
        return sentences
    naive = audit.groups[level]["gamma_naive"]
    start = worded(conclusion(naive["lower"], naive["upper"]))
    return [f"Before any correction, the finding is {start}.", *sentences]
