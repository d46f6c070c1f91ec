"""The demo: recover known parameters, then show a gap that wrong labels hide."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

import biaslab
from biaslab.models.processes.catalogue import DEFAULTS

from .display import Result, interval, say, table

PROCESSES = ("linear", "nonlinear", "noisy")
ROWS = 2000
VERIFIED_SHARE = 0.15
BLACK, WHITE = "Non-Hispanic Black", "Non-Hispanic White"


def unused_name() -> str:
    names = (f"biaslab-demo{f'-{count}' * (count > 1)}.html" for count in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def run(seed: int, report: str) -> Result:
    fits = {
        name: biaslab.fit(name, biaslab.simulate(name, ROWS, seed=seed), seed=seed).to_dict()
        | {"truth": DEFAULTS[name]}
        for name in PROCESSES
    }
    people = biaslab.diabetes()
    tested = np.random.default_rng(seed).random(len(people)) < VERIFIED_SHARE
    people["blood_test"] = people["diabetes_total"].where(tested)
    question: dict[str, Any] = {
        "group": "race",
        "reference": WHITE,
        "where": f"race in {[BLACK, WHITE]}",
        "weights": "weight",
        "strata": "stratum",
        "clusters": "psu",
        "covariates": "age + bmi + sex",
    }
    audit = biaslab.audit(people, outcome="diagnosed", verified="blood_test", seed=seed, **question)
    gold = biaslab.audit(people, outcome="diabetes_total", seed=seed, **question)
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


def display(result: Result) -> None:
    say("1. Simulate each process, then recover its parameters.")
    say()
    rows = [
        (process, name, fitted["truth"][name], interval(estimate), round(estimate["ess"]))
        for process, fitted in result["fits"].items()
        for name, estimate in fitted["parameters"].items()
    ]
    table(["process", "parameter", "truth", "estimate (95% interval)", "ess"], rows)
    (_, white), (_, black) = result["audit"]["groups"].items()
    say()
    say("2. Audit diabetes in Black and white adults (NHANES 2017-2018), given age, BMI and sex.")
    say("   Estimates and intervals follow the survey's weights, strata and clusters.")
    say()
    verified = white["verified"] + black["verified"]
    table(
        ["labels", "gamma (95% interval)"],
        [
            ("doctors' diagnoses, as recorded", interval(black["gamma_naive"])),
            (f"corrected by {verified} random blood tests", interval(black["gamma"])),
            (
                f"blood tests of all {result['audit']['n']:,} people",
                interval(result["gold_gamma"]),
            ),
        ],
    )
    say()
    say(
        f"An estimated {black['false_negative']['mean']:.0%} of Black and "
        f"{white['false_negative']['mean']:.0%} of white adults' cases are undiagnosed. That moves "
        f"the recorded gap by {100 * black['gap_noise']['mean']:+.1f} percentage points."
    )
    say(f"The report is in {result['report']}.")
