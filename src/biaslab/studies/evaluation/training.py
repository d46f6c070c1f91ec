"""Training a fresh copy of a user's classifier, whichever form it takes."""

import copy
import inspect
from collections.abc import Mapping, Sequence

from biaslab._core.errors import InputError
from biaslab.truths.classifiers import (
    SENSITIVE,
    Classifier,
    call_with_groups,
    final_step,
    require_predictor,
    required_positional,
    takes,
)
from biaslab.truths.people import People

from .catalogue import named_classifier

Classifiers = Mapping[str, Classifier] | Sequence[str] | str


def checked_classifiers(given: Classifiers) -> dict[str, Classifier]:
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        given = {name: name for name in names}
    if not (isinstance(given, Mapping) and given and all(isinstance(k, str) for k in given)):
        raise InputError(
            "classifiers must be a dictionary by name, such as {'logistic': LogisticRegression()}, "
            f"or a list of biaslab's names for them, but is {given!r:.200}."
        )
    classifiers = {k: named_classifier(x) if isinstance(x, str) else x for k, x in given.items()}
    for name, classifier in classifiers.items():
        if inspect.isclass(classifier):
            raise InputError(f"The classifier {name!r} is a class. Give {classifier.__name__}().")
        require_predictor(classifier, f"The classifier {name!r}")
    return classifiers


def trained(classifier: Classifier, people: People, seed: int, who: str) -> Classifier:
    """A trained copy of the classifier. A rule that needs no training is returned as it is."""
    X, y = people.X.copy(deep=False), people.y.copy(deep=False)
    if hasattr(classifier, "fit"):
        fresh = _fresh_copy(classifier, seed)
        final = final_step(fresh)
        keyword = final.prefix + SENSITIVE
        groups = {keyword: people.sensitive_features} if _needs_groups(final.estimator) else {}
        fresh.fit(X, y, **groups)
        return fresh
    if hasattr(classifier, "predict") or len({*required_positional(classifier)} - {SENSITIVE}) < 2:
        return classifier
    predictor = call_with_groups(classifier, people, X, y)
    role = f"{who} is taken as a function of X and y (to get the groups, ask for {SENSITIVE})"
    require_predictor(predictor, f"{role}, so what it returns")
    return predictor


def _needs_groups(estimator: Classifier) -> bool:
    """Whether `fit` takes the groups. fairlearn's reductions take them without naming them."""
    packages = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    return takes(estimator.fit, SENSITIVE) or "fairlearn" in packages


def _fresh_copy(estimator: Classifier, seed: int) -> Classifier:
    """Every `random_state` that is None gets the replicate's seed, so that studies repeat."""
    if not hasattr(estimator, "__sklearn_clone__"):
        return copy.deepcopy(estimator)
    fresh = estimator.__sklearn_clone__()
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return fresh.set_params(**dict.fromkeys(unseeded, seed % 2**32))
