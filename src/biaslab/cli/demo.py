"""The demo: recover known parameters, then show a gap that wrong labels hide."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

import biaslab
from biaslab.models.processes.catalogue import DEFAULTS

ROWS = 2000
VERIFIED_SHARE = 0.15
BLACK, WHITE = "Non-Hispanic Black", "Non-Hispanic White"


def unused_name() -> str:
    names = (f"biaslab-demo{f'-{count}' * (count > 1)}.html" for count in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def run(seed: int, report: str) -> dict[str, Any]:
    fits = {
        name: biaslab.fit(name, biaslab.simulate(name, ROWS, seed=seed), seed=seed).to_dict()
        | {"truth": defaults}
        for name, defaults in DEFAULTS.items()
    }
    table = biaslab.diabetes().query("race in [@BLACK, @WHITE]")
    tested = np.random.default_rng(seed).random(len(table)) < VERIFIED_SHARE
    table["blood_test"] = table["diabetes_total"].where(tested)
    question: dict[str, Any] = {
        "group": "race",
        "reference": WHITE,
        "covariates": "age + bmi + sex",
    }
    audit = biaslab.audit(table, outcome="diagnosed", verified="blood_test", seed=seed, **question)
    gold = biaslab.audit(table, outcome="diabetes_total", seed=seed, **question)
    audit.report(report)
    return {
        "fits": fits,
        "audit": audit.to_dict(),
        "gold_gamma": gold.groups[BLACK]["gamma"],
        "report": report,
        "warnings": [
            *(warning for fit in fits.values() for warning in fit["warnings"]),
            *audit.warnings,
        ],
        "converged": all(fit["converged"] for fit in fits.values()) and audit.converged,
    }
