"""What each column is for. Code outside `models` asks for a role, never for a name."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

from .declaration import Declaration
from .structure import graph_of, sites_of


class Roles(NamedTuple):
    """Site names, or None for a role that the process lacks."""

    group: str | None
    outcome: str | None
    clean_outcome: str | None
    leading_features: str | None  # the site X, which the option `width` and a `Block` refer to


class OptionRoles(NamedTuple):
    """The options that set the number of features, and the probability of group 1."""

    width: str | None
    group_share: str | None


def _site(role: str, declared: str | None, usual: str, among: Sequence[str]) -> str | None:
    """The declared site, or else the one with the usual name, inside a scope or not."""
    if declared is not None:
        require_known([declared], among, f"column for `{role}`:")
        return declared
    scoped = [name for name in among if name.rpartition("/")[2] == usual]
    return usual if usual in among else scoped[0] if len(scoped) == 1 else None


@functools.lru_cache(maxsize=128)
def roles_of(process: Declaration) -> Roles:
    require_known(process.features or (), process.columns, "column for `features`:")
    require_known(process.attributes, process.columns, "column for `attributes`:")
    return Roles(
        group=_site("group", process.group, "A", process.columns),
        outcome=_site("outcome", process.outcome, "Y", process.columns),
        clean_outcome=_site("clean_outcome", process.clean_outcome, "Y_clean", process.hidden),
        leading_features=_site("features", None, "X", process.columns),
    )


def required(process: Declaration, role: str) -> str:
    """The site that has a role, for a call that cannot do without it."""
    if (site := getattr(roles_of(process), role)) is None:
        raise InputError(
            f"Say which column of the {process.name} process is its {role}, with `{role}=`."
        )
    return site


def option_roles_of(process: Declaration) -> OptionRoles:
    """A user's `d` or `share` may mean something else, so each counts only if the model agrees."""
    features, width = roles_of(process).leading_features, process.options.get("d")
    sets_width = (
        features
        and type(width) is int
        and features not in process.labels
        and sites_of(process)[features].shape == (width,)
    )
    sets_share = process.population and "share" in process.options
    return OptionRoles("d" if sets_width else None, "share" if sets_share else None)


def predictors_of(process: Declaration, outcome: str) -> tuple[str, ...]:
    """The columns that are known before the outcome: all but itself and its consequences."""
    graph = graph_of(process)
    later = graph.descendants(outcome)
    if sites_of(process)[outcome].kind == "deterministic":
        # The graph looks through a deterministic site, to the hidden variables that it is made of.
        causes = graph.parents[outcome] - {*process.columns, *process.parameters}
        order = list(sites_of(process))
        after = order[order.index(outcome) :]
        later = {name for name in after if causes and causes <= graph.ancestors([name])}
    return tuple(name for name in process.columns if name != outcome and name not in later)


def response_of(process: Declaration) -> str | None:
    """What the model predicts: the outcome, or else the one column that informs no other."""
    if (outcome := roles_of(process).outcome) and sites_of(process)[outcome].kind != "input":
        return outcome
    modelled = [name for name in process.columns if sites_of(process)[name].kind == "sample"]
    last = set(modelled) - graph_of(process).ancestors(modelled)
    return last.pop() if len(last) == 1 else None
