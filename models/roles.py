"""What each column is for. Code outside `models` asks for a role, never for a name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

if TYPE_CHECKING:
    from .process import Process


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


def roles_of(process: "Process") -> Roles:
    require_known(process.features or (), process.columns, "column for `features`:")
    require_known(process.attributes, process.columns, "column for `attributes`:")
    return Roles(
        group=_site("group", process.group, "A", process.columns),
        outcome=_site("outcome", process.outcome, "Y", process.columns),
        clean_outcome=_site("clean_outcome", process.clean_outcome, "Y_clean", process.hidden),
        leading_features=_site("features", None, "X", process.columns),
    )


def required(process: "Process", role: str) -> str:
    """The site that has a role, for a call that cannot do without it."""
    if (site := getattr(process.roles, role)) is None:
        raise InputError(
            f"Say which column of the {process.name} process is its {role}, with `{role}=`."
        )
    return site


def option_roles_of(process: "Process") -> OptionRoles:
    """A user's `d` or `share` may mean something else, so the model must bear the meaning out."""
    features, width = process.roles.leading_features, process.options.get("d")
    sets_width = (
        features
        and type(width) is int
        and features not in process.labels
        and process.sites[features].shape == (width,)
    )
    sets_share = process.population and "share" in process.options
    return OptionRoles("d" if sets_width else None, "share" if sets_share else None)


def predictors_of(process: "Process", outcome: str) -> tuple[str, ...]:
    """The columns that are known before the outcome: all but itself and its consequences."""
    graph = process.graph
    later = graph.descendants(outcome)
    if process.sites[outcome].kind == "deterministic":
        # The graph looks through a deterministic site, to the hidden variables that it is made of.
        causes = graph.parents[outcome] - {*process.columns, *process.parameters}
        order = list(process.sites)
        after = order[order.index(outcome) :]
        later = {name for name in after if causes and causes <= graph.ancestors([name])}
    return tuple(name for name in process.columns if name != outcome and name not in later)


def response_of(process: "Process") -> str | None:
    """What the model predicts: the outcome, or else the one column that informs no other."""
    if process.roles.outcome and process.sites[process.roles.outcome].kind != "input":
        return process.roles.outcome
    modelled = [name for name in process.columns if process.sites[name].kind == "sample"]
    last = set(modelled) - process.graph.ancestors(modelled)
    return last.pop() if len(last) == 1 else None
