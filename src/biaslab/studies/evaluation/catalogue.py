"""Classifiers that can be asked for by name, as the command does."""

from collections.abc import Mapping
from importlib import import_module
from typing import NamedTuple

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError


class Recipe(NamedTuple):
    module: str
    class_name: str
    arguments: Mapping[str, int] = {}


PLAIN = {
    "logistic": Recipe("sklearn.linear_model", "LogisticRegression"),
    "tree": Recipe("sklearn.tree", "DecisionTreeClassifier", {"max_depth": 4}),
    "forest": Recipe("sklearn.ensemble", "RandomForestClassifier", {"min_samples_leaf": 5}),
    "boosting": Recipe("sklearn.ensemble", "HistGradientBoostingClassifier"),
}
# Logistic regression with a threshold for each group, under fairlearn's name for the constraint
MITIGATED = {
    "demographic_parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate_parity",
    "equalized_odds": "equalized_odds",
}
NAMES = (*PLAIN, *MITIGATED)


def named_classifier(name: str) -> object:
    require_known([name], NAMES, "classifier")
    try:
        if recipe := PLAIN.get(name):
            return getattr(import_module(recipe.module), recipe.class_name)(**recipe.arguments)
        return import_module("fairlearn.postprocessing").ThresholdOptimizer(
            estimator=named_classifier("logistic"), constraints=MITIGATED[name]
        )
    except ImportError as error:
        raise InputError(
            f"The classifier {name!r} needs {error.name}: install biaslab's `classifiers` extra."
        ) from None
