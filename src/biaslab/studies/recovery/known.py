"""The true value of whatever an estimator reports: a parameter, a population's, or a user's own."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from biaslab._core.checks import by_name, real_number
from biaslab._core.errors import InputError, fault
from biaslab._core.types import Setting
from biaslab.estimands import quantities
from biaslab.estimands.fairness import SIGNED
from biaslab.estimands.quantities import Truth
from biaslab.models.process import Process
from biaslab.truths.monte_carlo import NoBestClassifier
from biaslab.truths.request import Request

OwnTruths = Mapping[str, float | Callable[[Setting], float] | None]
ALIKE = 0.88  # difflib's ratio, which is 0.89 for "gama" and 0.83 for "rate_2" beside "rate_1"


def checked_truths(given: OwnTruths | None) -> dict[str, Any]:
    return {
        name: value if value is None or callable(value) else _number(name, value)
        for name, value in by_name("truths", given).items()
    }


def _number(name: str, value: Any) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return real_number(f"The truth of {name}", value, -np.inf, np.inf)


class KnownValues:
    """At one setting. Population values without a quadrature are simulated when first asked for."""

    def __init__(
        self, process: Process, setting: Setting, idle: Collection[str], own: OwnTruths
    ) -> None:
        self.process, self.setting = process, setting
        self.truths = quantities.truths(process, setting, idle)
        self.truths |= {name: self._own(name, given) for name, given in own.items()}

    def _own(self, name: str, given: Any) -> Truth:
        if given is None:
            return Truth(signed=True)
        try:
            value = given(dict(self.setting)) if callable(given) else given
        except Exception as error:
            raise InputError(
                f"The truth of {name} must be a function of one dictionary, which holds the "
                f"scenario. {fault(error)}"
            ) from error
        return Truth(_number(name, value), signed=True)

    @cached_property
    def _request(self) -> Request | None:
        setting = {name: value for name, value in self.setting.items() if name != "n"}
        try:
            return Request.checked(self.process, setting) if self.process.roles.outcome else None
        except InputError:  # it has no groups to compare
            return None

    @cached_property
    def _population(self) -> list[str]:
        return self._request.names if self._request else []

    def __contains__(self, name: str) -> bool:
        return name in self.truths or name in self._population

    def __getitem__(self, name: str) -> Truth:
        if name not in self.truths and name in self._population:
            assert self._request
            try:
                simulated = self._request.values_with(name)
            except NoBestClassifier as reason:
                raise InputError(f"{name} has no truth here. {reason}") from None
            self.truths = {
                found: Truth(value, found.startswith(SIGNED), truth_mcse=mcse)
                for found, (value, mcse) in simulated.items()
            } | self.truths
        return self.truths.get(name, Truth(signed=True))

    def refuse_misspelt(self, names: Iterable[str], estimator: str) -> None:
        """A new name is welcome, but one that nearly is a known one would lose its score."""
        for name in (name for name in names if name not in self):
            others = [known for known in self.truths if known not in name]
            for known in difflib.get_close_matches(name, others, 1, ALIKE):
                raise InputError(
                    f"The estimator {estimator!r} returns {name!r}. Did you mean {known!r}? If it "
                    "is a quantity of your own, list it in `truths`."
                )
