"""The `truth` and `solve` functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import real_number, require_known
from biaslab._core.errors import InputError
from biaslab.estimands.summaries import plain
from biaslab.io.display import Tabulated
from biaslab.models.keywords import unambiguous
from biaslab.models.process import Process, resolve

from . import solving
from .monte_carlo import ROWS, Estimate, NoBestClassifier
from .request import Request

MCSE = "_mcse"


class Truths(dict[str, float], Tabulated):
    """Population values by name. If any is simulated, each has its error, such as `gap_mcse`."""

    warnings: Sequence[str] = ()
    __str__ = Tabulated.__repr__

    @classmethod
    def of(cls, estimates: Mapping[str, Estimate], with_errors: bool) -> "Truths":
        errors = {name + MCSE: mcse for name, (_, mcse) in estimates.items() if with_errors}
        return cls({name: value for name, (value, _) in estimates.items()} | errors)

    def summary(self) -> pd.DataFrame:
        """A row for each quantity, with its Monte Carlo error, which is 0 for quadrature."""
        names = pd.Index([name for name in self if not name.endswith(MCSE)], name="quantity")
        rows = [(self[name], self.get(name + MCSE, 0.0)) for name in names]
        return pd.DataFrame(rows, names, ["value", "mcse"])

    def to_dict(self) -> dict[str, Any]:
        """The object that `biaslab truth --json` prints."""
        return plain(self | ({"warnings": self.warnings} if self.warnings else {}))

    def compact(self) -> pd.DataFrame:
        table = self.summary().map("{:z.6f}".format, na_action="ignore").fillna("-")
        return table.reset_index().iloc[:, : 3 if "gap" + MCSE in self else 2]


@unambiguous
def truth(
    process: str | Process,
    *,
    classifier: Any = None,
    group: str | Sequence[str] | None = None,
    method: str = "auto",
    rows: int = ROWS,
    seed: int | None = 0,
    **setting: Any,
) -> Truths:
    """The population's rates, its gap and the gap's split, and a classifier's measures.

    Gaps are group 1 minus group 0. With more groups, `gap_2` and so on compare each with group 0.
    `tpr_clean_1` and `tpr_observed_1` score the classifier in group 1 against each kind of label.

    Args:
        process: A built-in name, or your own `Process`.
        classifier: A fitted object with predict(X), or a function of X, where X is what
            `to_sklearn` gives. It gets `sensitive_features` if it asks for them. By default it is
            the best classifier of the clean label from X and the group.
        group: Another column to compare by, or several, whose combinations are then the groups.
        method: "quadrature" or "simulation". By default, quadrature where the process has it.
        rows: How many people a simulation draws. Four times as many halve the errors.
        seed: A simulation's. At one seed every setting has the same noise.
        **setting: The process's parameters and options.
    """
    request = Request.checked(resolve(process), setting, classifier, group, method, rows, seed)
    estimates, warnings = request.values_with("gap"), []
    try:
        estimates |= request.values_with("accuracy_clean")
    except NoBestClassifier as reason:
        warnings.append(f"The best classifier's measures are left out. {reason}")
    found = Truths.of(estimates, with_errors=not request.is_exact("accuracy_clean"))
    found.warnings = warnings
    return found


@unambiguous
def solve(
    process: str | Process,
    parameter: str,
    *,
    classifier: Any = None,
    group: str | Sequence[str] | None = None,
    method: str = "auto",
    rows: int = ROWS,
    seed: int | None = 0,
    **target_and_setting: Any,
) -> float:
    """The value of a parameter that gives a target, as in `solve("linear", "gamma", gap=0.1)`.

    The target is any one quantity of `truth`; other keywords are as there. Of several solutions,
    the one nearest zero is returned. An error gives the range that can be reached. A solution that
    is found by simulation has its Monte Carlo error as the attribute `mcse`.
    """
    process = resolve(process)
    require_known([parameter], process.parameters, f"parameter of the {process.name} process:")
    known = {**process.parameters, **process.options}
    given = {name: value for name, value in target_and_setting.items() if name in known}
    targets = {name: value for name, value in target_and_setting.items() if name not in known}
    site = process.configured(given).sites[parameter]
    if site.shape:
        raise InputError(f"solve finds one number, and {parameter} is a vector.")
    start = {parameter: site.typical} if process.parameters[parameter] is None else {}
    request = Request.checked(process, given | start, classifier, group, method, rows, seed)
    require_known(targets, [*known, *request.names], "parameter or quantity")
    if len(targets) != 1 or parameter in given:
        raise InputError(f"Give one target, such as gap=0.1, and no value for {parameter}.")
    ((quantity, wanted),) = targets.items()
    equation = solving.Equation(
        request, parameter, quantity, real_number(quantity, wanted, -np.inf, np.inf)
    )
    return (solving.exactly if request.is_exact(quantity) else solving.by_simulation)(equation)
