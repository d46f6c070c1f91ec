"""Asking any classifier for its predictions: scikit-learn's, fairlearn's, or a function."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from biaslab._core.errors import InputError

from .people import People, is_label

# A function, or an object with `predict` and perhaps `fit`. Libraries share no type for those.
Classifier: TypeAlias = Any
Result = TypeVar("Result")

SENSITIVE = "sensitive_features"
NAMES_FOR_GROUPS = ("a", "g", "s", "z", "group", "groups", "sensitive", "protected", "sf")


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some compiled functions have no signature
        return []


def takes(function: Callable[..., object], name: str) -> bool:
    return any(parameter.name == name for parameter in _parameters(function))


def required_positional(function: Callable[..., object]) -> list[str]:
    return [
        parameter.name
        for parameter in _parameters(function)
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.default is parameter.empty
    ]


def call_with_groups(function: Callable[..., Result], people: People, *arguments: object) -> Result:
    """Call a user's function, and pass the groups if it asks for them.

    It asks with `sensitive_features`, or with one further required argument such as `group`.
    """
    if takes(function, SENSITIVE):
        return function(*arguments, sensitive_features=people.sensitive_features)
    if extra := required_positional(function)[len(arguments) :]:
        if len(extra) > 1 or extra[0].lower() not in NAMES_FOR_GROUPS:
            raise InputError(
                f"Your function needs an argument {extra[-1]!r}, which cannot be given. For the "
                f"groups, call it {SENSITIVE}."
            )
        return function(*arguments, people.sensitive_features)
    return function(*arguments)


class FinalStep(NamedTuple):
    """The end of a pipeline, and the prefix that sends a keyword of `fit` there."""

    estimator: Classifier
    prefix: str = ""


def final_step(estimator: Classifier) -> FinalStep:
    if not hasattr(estimator, "named_steps"):
        return FinalStep(estimator)
    name, last = estimator.steps[-1]
    final = final_step(last)
    return final._replace(prefix=f"{name}__{final.prefix}")


def require_predictor(classifier: Classifier, who: str) -> None:
    if inspect.isclass(classifier) or not (hasattr(classifier, "predict") or callable(classifier)):
        raise InputError(
            f"{who} must be an object with predict(X) or a function of X, "
            f"but is {classifier!r:.200}."
        )


def predictions(classifier: Classifier, people: People, seed: int, who: str) -> np.ndarray:
    """A 0 or 1 for each person. `seed` serves classifiers that decide at random."""
    X = people.X.copy(deep=False)  # a function that edits its X must not edit everyone's
    if hasattr(classifier, "predict"):
        offered = {SENSITIVE: people.sensitive_features, "random_state": seed % 2**32}
        predict = final_step(classifier).estimator.predict
        returned = classifier.predict(X, **{k: v for k, v in offered.items() if takes(predict, k)})
    else:
        returned = call_with_groups(classifier, people, X)
    predicted = np.asarray(returned)
    if predicted.shape not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"{who} must give one prediction for each of {len(X):,} rows, but gave shape "
            f"{predicted.shape}."
        )
    if not is_label(predicted):
        example = predicted[(predicted != 0) & (predicted != 1)].ravel().tolist()[0]
        raise InputError(
            f"{who} must predict 0 or 1, but gave {example!r:.50}. Apply a threshold to a score."
        )
    return predicted.ravel().astype(np.int8)
