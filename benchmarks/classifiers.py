"""`evaluate` beside the loop that a researcher would write, on one study of logistic regression.

Every loop trains on 1,000 rows, measures on 1,000 more, and finds true values on 100,000, so all
have the same accuracy. The table's last two columns check that.
"""

import functools

import numpy as np
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from threadpoolctl import threadpool_limits

import biaslab as bl

from .common import SEED, SETTINGS, figure, ratio, timed

SETTING = SETTINGS["noisy"]
N, POPULATION, REPLICATES = 1000, 100_000, 100
METRICS = {
    "accuracy": accuracy_score,
    "selection_rate": selection_rate,
    "tpr": true_positive_rate,
    "fpr": false_positive_rate,
}


def draw(generator, n, mu_gap, gamma, q0, q1):
    A = generator.integers(2, size=n)
    X = generator.standard_normal((n, 5))
    X[:, 0] += mu_gap * A
    clean = X[:, 0] + gamma * A + generator.standard_normal(n) > 0
    return X, A, clean ^ (generator.random(n) < np.where(A, q1, q0)), clean


def by_fairlearn(label, predicted, A):
    frame = MetricFrame(metrics=METRICS, y_true=label, y_pred=predicted, sensitive_features=A)
    gaps = frame.by_group.loc[1] - frame.by_group.loc[0]
    return [frame.overall["accuracy"], *gaps[["selection_rate", "tpr", "fpr"]]]


def by_numpy(label, predicted, A):
    cells = np.bincount(4 * A + 2 * label + predicted, minlength=8).reshape(2, 2, 2)
    selected, (fpr, tpr) = (
        cells[..., 1].sum(1) / cells.sum((1, 2)),
        (cells[..., 1] / cells.sum(2)).T,
    )
    return [np.trace(cells.sum(0)) / len(A), *np.diff([selected, tpr, fpr]).ravel()]


@threadpool_limits.wrap(1, "blas")  # as `evaluate` does, which nearly halves the NumPy loop's time
def loop(on_held_out, on_population, replicates, seed):
    generator, measured, true = np.random.default_rng(SEED + seed), [], []
    for _ in range(replicates):
        X, _, Y, _ = draw(generator, N, **SETTING)
        classifier = LogisticRegression().fit(X, Y)
        X, A, Y, _ = draw(generator, N, **SETTING)
        measured.append(on_held_out(Y, classifier.predict(X), A))
        X, A, _, clean = draw(generator, POPULATION, **SETTING)
        true.append(on_population(clean, classifier.predict(X), A))
    return np.array(true)[:, -1], np.array(measured)[:, -1]


def ours(replicates, seed):
    study = bl.evaluate(
        "noisy",
        N,
        classifiers={"logistic": LogisticRegression()},
        replicates=replicates,
        seed=SEED + seed,
        progress=False,
        **SETTING,
    )
    study.summary()
    return study.replicates.query("measure == 'fpr_gap'")[["true", "measured"]].to_numpy().T


def evaluate():
    yield "study", "ms a replicate", "`evaluate` is", "true `fpr_gap` (sd)", "measured (sd)"
    studies = {
        "`evaluate`": (ours, REPLICATES),
        "fairlearn's `MetricFrame` throughout": (
            functools.partial(loop, by_fairlearn, by_fairlearn),
            REPLICATES // 10,
        ),
        "`MetricFrame` on the held-out table, NumPy on the population": (
            functools.partial(loop, by_fairlearn, by_numpy),
            REPLICATES,
        ),
        "NumPy throughout": (functools.partial(loop, by_numpy, by_numpy), REPLICATES),
    }
    our_seconds = None
    for name, (study, replicates) in studies.items():
        study(2, 0)  # imports, and our compilation
        seconds, values = timed(functools.partial(study, replicates), 3)
        seconds /= replicates
        faster = ratio(seconds / our_seconds) if our_seconds else ""
        our_seconds = our_seconds or seconds
        spreads = (f"{column.mean():.3f} ({column.std(ddof=1):.3f})" for column in values)
        yield name, figure(1000 * seconds), faster, *spreads
