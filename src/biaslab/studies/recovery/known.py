"""The true value of whatever an estimator reports: a parameter, a population's, or a user's own."""

import difflib
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from biaslab._core.checks import by_name, real_number
from biaslab._core.errors import InputError, fault
from biaslab._core.types import Setting
from biaslab.estimands import quantities
from biaslab.estimands.fairness import SIGNED
from biaslab.estimands.quantities import Truth
from biaslab.models.process import Process
from biaslab.truths.monte_carlo import NoBestClassifier
from biaslab.truths.request import TruthRequest

UserTruth: TypeAlias = float | Callable[[Setting], float] | None
UserTruths: TypeAlias = Mapping[str, UserTruth]
ALIKE = 0.88  # difflib's ratio, which is 0.89 for "gama" and 0.83 for "rate_2" beside "rate_1"
ROUGHLY_ALIKE = 0.6  # difflib's own default; it is 0.75 for "hlaf" beside "half"


def checked_truths(given: UserTruths | None) -> UserTruths:
    return {
        name: value if value is None or callable(value) else _number(name, value)
        for name, value in by_name("truths", given).items()
    }


def _number(name: str, value: object) -> float:
    value = np.asarray(value).item() if getattr(value, "ndim", None) == 0 else value
    return real_number(f"The truth of {name}", value, -np.inf, np.inf)


class KnownValues:
    """The truths at one setting. Those that need a simulation are found when first asked for."""

    def __init__(
        self, process: Process, setting: Setting, idle: Collection[str], users: UserTruths
    ) -> None:
        self.process, self.setting, self.users = process, setting, users
        self._of_the_process = quantities.truths(process, setting, idle)
        self.truths = self._of_the_process | {
            name: self._users_truth(name, given) for name, given in users.items()
        }

    def _users_truth(self, name: str, given: UserTruth) -> Truth:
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
    def _request(self) -> TruthRequest | None:
        setting = {name: value for name, value in self.setting.items() if name != "n"}
        try:
            return (
                TruthRequest.checked(self.process, setting) if self.process.roles.outcome else None
            )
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
                quantity: Truth(value, quantity.startswith(SIGNED), truth_mcse=mcse)
                for quantity, (value, mcse) in simulated.items()
            } | self.truths
        return self.truths.get(name, Truth(signed=True))

    def refuse_misspelt(self, names: Collection[str], estimator: str) -> None:
        """A new name is welcome, but one that is nearly a known name would lose its score."""
        for name in (name for name in names if name not in self):
            others = [known for known in self.truths if known not in name]
            for known in difflib.get_close_matches(name, others, 1, ALIKE):
                if known in self.users:
                    raise _spelt_differently(known, name)
                raise InputError(
                    f"The estimator {estimator!r} returns {name!r}. Did you mean {known!r}? If it "
                    "is a quantity of your own, list it in `truths`."
                )

    def refuse_misspelt_truths(self, reported: Collection[str]) -> None:
        """Refuse a key of `truths` that nothing reports, if it is nearly a name that is reported.

        Any other may yet be reported in a later replicate, so the study warns of it at the end.
        """
        for key in (key for key in self.users if key not in reported):
            if key in self._of_the_process or key in self._population:
                continue
            for name in (name for name in reported if name not in self.users):
                if difflib.get_close_matches(
                    key, [name], 1, ALIKE if name in self else ROUGHLY_ALIKE
                ):
                    raise _spelt_differently(key, name)


def _spelt_differently(key: str, reported: str) -> InputError:
    return InputError(
        f"`truths` has {key!r}, but the quantity that is estimated is called {reported!r}. Spell "
        f"them alike or, if they are different quantities, list {reported!r} in `truths` too."
    )
