"""Classifiers that can be asked for by name, as the command does."""

from importlib import import_module
from typing import Any

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

# The module, the class and its arguments
PLAIN: dict[str, tuple[str, str, dict[str, Any]]] = {
    "logistic": ("sklearn.linear_model", "LogisticRegression", {}),
    "tree": ("sklearn.tree", "DecisionTreeClassifier", {"max_depth": 4}),
    "forest": ("sklearn.ensemble", "RandomForestClassifier", {"min_samples_leaf": 5}),
    "boosting": ("sklearn.ensemble", "HistGradientBoostingClassifier", {}),
}
# Logistic regression with a threshold for each group, under fairlearn's name for the constraint
MITIGATED = {
    "demographic_parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate_parity",
    "equalized_odds": "equalized_odds",
}
NAMES = (*PLAIN, *MITIGATED)


def named_classifier(name: str) -> Any:
    require_known([name], NAMES, "classifier")
    try:
        if name in PLAIN:
            module, kind, arguments = PLAIN[name]
            return getattr(import_module(module), kind)(**arguments)
        return import_module("fairlearn.postprocessing").ThresholdOptimizer(
            estimator=named_classifier("logistic"), constraints=MITIGATED[name]
        )
    except ImportError as error:
        raise InputError(
            f"The classifier {name!r} needs {error.name}: install biaslab's `classifiers` extra."
        ) from None
