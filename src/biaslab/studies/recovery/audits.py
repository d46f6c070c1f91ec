"""An audit's estimates, under the names that a process's truths have."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias, TypeGuard

import numpy as np

from biaslab._core.errors import InputError
from biaslab.estimands import comparisons
from biaslab.estimands.summaries import Record
from biaslab.models.process import Process

Estimate: TypeAlias = Mapping[str, float]

# What a group's quantity is called before the group's level, as in rate_1 or fn1
OF_A_GROUP = {
    comparisons.RATE.name: "rate_",
    comparisons.TRUE_RATE.name: "rate_clean_",
    comparisons.FALSELY_RECORDED.name: "fp",
    comparisons.UNRECORDED.name: "fn",
}
REVERSIBLE = (comparisons.GAMMA.name, comparisons.GAP.name, comparisons.FROM_ERRORS.name)
# These cannot be turned round by a change of sign when the audit has another reference.
ONE_WAY = (comparisons.DIRECT.name, comparisons.FROM_COVARIATES.name, comparisons.RATIO.name)


class Audit(Protocol):
    """What a study reads of an audit. Importing the real class would slow every study's start."""

    groups: Mapping[str, Record]
    reference: str
    withheld: str | None

    def to_dict(self) -> Record: ...


def is_audit(result: object) -> TypeGuard[Audit]:
    return all(hasattr(result, name) for name in ("groups", "reference", "withheld"))


def require_same_question(audit: Audit, process: Process, estimator: str) -> None:
    """Refuse an audit that is not of the process's group and outcome in the whole population."""
    settings, roles = audit.to_dict()["settings"], process.roles
    for option, site in (("group", roles.group), ("outcome", roles.outcome), ("where", None)):
        expected = site and process.column_names(site)[0].casefold()
        asked = ",".join(map(str, np.atleast_1d(settings[option]))) if option in settings else None
        if (asked and asked.strip("` ").casefold()) != expected:
            raise InputError(
                f"The estimator {estimator!r} returns an audit with {option}={asked!r}, which the "
                f"truths of the {process.name} process are not about. Return the figures that you "
                "want under names of your own, and give their values in `truths`."
            )


def estimates(audit: Audit) -> dict[str, Estimate]:
    """The audit's estimates, with contrasts turned to be against group 0, as the truths are.

    An audit that is given no reference takes the largest group, which differs between tables.
    """
    groups = audit.groups
    by_name = {
        prefix + level: group[name]
        for level, group in sorted(groups.items())
        for name, prefix in OF_A_GROUP.items()
        if group.get(name)
    }
    asked_for_0 = audit.reference == "0" and "reference" in audit.to_dict()["settings"]
    for name in (*REVERSIBLE, *ONE_WAY) if asked_for_0 else REVERSIBLE:
        if audit.reference == "0":
            against_0 = {level: group[name] for level, group in groups.items() if group.get(name)}
        else:
            mirror = groups.get("0", {}).get(name)
            against_0 = {audit.reference: _negated(mirror)} if mirror else {}
        by_name |= {name: against_0["1"]} if "1" in against_0 else {}
        by_name |= {f"{name}_{level}": x for level, x in against_0.items() if len(groups) > 2}
    return by_name


def _negated(estimate: Estimate) -> Estimate:
    mean, sd, lower, upper = (estimate[field] for field in ("mean", "sd", "lower", "upper"))
    return {"mean": -mean, "sd": sd, "lower": -upper, "upper": -lower}
