"""Asking any classifier for its predictions: scikit-learn's, fairlearn's, or a function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from biaslab._core.errors import InputError

from .people import People, is_label

SENSITIVE = "sensitive_features"
NAMES_FOR_GROUPS = ("a", "g", "s", "z", "group", "groups", "sensitive", "protected", "sf")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some compiled functions have no signature
        return []


def takes(function: Callable[..., Any], name: str) -> bool:
    return any(parameter.name == name for parameter in _parameters(function))


def required_positional(function: Callable[..., Any]) -> list[str]:
    return [
        parameter.name
        for parameter in _parameters(function)
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.default is parameter.empty
    ]


def call_with_groups(function: Callable[..., Any], people: People, *arguments: Any) -> Any:
    """The groups go to `sensitive_features`, or to one more required argument of a like name."""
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


def final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that sends a fit's keywords to the end of a pipeline, and what is there."""
    if not hasattr(estimator, "named_steps"):
        return "", estimator
    name, last = estimator.steps[-1]
    prefix, final = final_step(last)
    return f"{name}__{prefix}", final


def require_predictor(classifier: Any, who: str) -> None:
    if inspect.isclass(classifier) or not (hasattr(classifier, "predict") or callable(classifier)):
        raise InputError(
            f"{who} must be an object with predict(X) or a function of X, "
            f"but is {classifier!r:.200}."
        )


def predictions(classifier: Any, people: People, seed: int, who: str) -> np.ndarray:
    """A 0 or 1 for each person. `seed` serves classifiers that decide at random."""
    X = people.X.copy(deep=False)  # a function that edits its X must not edit everyone's
    if hasattr(classifier, "predict"):
        offered = {SENSITIVE: people.sensitive_features, "random_state": seed % 2**32}
        predict = final_step(classifier)[1].predict
        found = classifier.predict(X, **{k: v for k, v in offered.items() if takes(predict, k)})
    else:
        found = call_with_groups(classifier, people, X)
    predicted = np.asarray(found)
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
