"""The measures by which a classifier's predictions are judged: biaslab's, and a user's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError, fault
from biaslab.estimands.fairness import fairness_measures
from biaslab.truths.classifiers import call_with_groups, required_positional
from biaslab.truths.people import Grouping, People, confusion

Measure = Callable[..., float]
GivenMeasures = Sequence[str | Measure] | Mapping[str, Measure] | str | None
DEFAULT_GAPS = ("selection_rate_gap", "tpr_gap", "fpr_gap")


class Value(NamedTuple):
    """A measure's value or, in `error`, the reason why it has none."""

    number: float
    error: str = ""


class Measures(NamedTuple):
    built_in: Sequence[str]
    custom: Mapping[str, Measure]

    @classmethod
    def checked(cls, given: GivenMeasures, grouping: Grouping) -> "Measures":
        """A list is all the measures, and a dictionary of functions adds to the usual ones."""
        groups = grouping.names
        known = fairness_measures(np.ones((len(groups), 2, 2)), groups)
        if given is None or isinstance(given, Mapping):
            custom = dict(given or {})
            names = [name for name in _usual(grouping) if name not in custom]
        else:
            listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
            names = [item for item in listed if isinstance(item, str)]
            functions = [item for item in listed if not isinstance(item, str)]
            custom = {getattr(item, "__name__", "<lambda>"): item for item in functions}
            if not listed or "<lambda>" in custom or len({*custom} - {*names}) < len(functions):
                raise InputError(
                    "measures must be a list of names and of functions with names of their own, or "
                    "a dictionary of functions."
                )
            require_known(names, known, "measure")
        for name, function in custom.items():
            if not (isinstance(name, str) and callable(function)):
                raise InputError(f"The measure {name!r} must be a function of y_true and y_pred.")
        return cls(list(dict.fromkeys(names)), custom)

    @property
    def names(self) -> list[str]:
        return [*self.built_in, *self.custom]

    def of(
        self, people: People, labels: np.ndarray, predicted: np.ndarray, groups: Sequence[str]
    ) -> dict[str, Value]:
        counts = confusion(people.groups, predicted, labels, len(groups))
        every = fairness_measures(counts, groups)
        values = {
            name: _value(every[name], f"{name} is undefined, as it counts nobody in some group.")
            for name in self.built_in
        }
        for name, function in self.custom.items():
            y_true, y_pred = (pd.Series(x, people.X.index, int) for x in (labels, predicted))
            is_swapped = required_positional(function)[:2] == ["y_pred", "y_true"]
            arguments = (y_pred, y_true) if is_swapped else (y_true, y_pred)
            try:
                number = call_with_groups(function, people, *arguments)
            except InputError:
                raise
            except Exception as error:
                values[name] = Value(np.nan, f"The measure {name!r} raised {fault(error)}")
                continue
            if np.ndim(number) or np.asarray(number).dtype.kind not in "biuf":
                raise InputError(f"The measure {name!r} must return a number, not {number!r:.200}.")
            values[name] = _value(number, f"The measure {name!r} is not a finite number.")
        return values


def _usual(grouping: Grouping) -> list[str]:
    """The default measures. With several group columns, a gap always names its group."""
    others = [f"_{name}" for name in grouping.names[1:]]
    endings = others if len(grouping.sites) > 1 else ["", *others[1:]]
    return ["accuracy", *(gap + ending for gap in DEFAULT_GAPS for ending in endings)]


def _value(number: float | np.ndarray, if_undefined: str) -> Value:
    return Value(float(number)) if np.isfinite(number) else Value(np.nan, if_undefined)
