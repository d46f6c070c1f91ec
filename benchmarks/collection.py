"""Whether fits of the processes that have no sampler hints are calibrated, and cover."""

import biaslab as bl
from biaslab.models.lookup import resolve

from .common import SEED

PROCESSES = ("mismeasured", "selected", "intersectional", "linear+noise")
REPLICATES = 1000
RUN = {"replicates": REPLICATES, "seed": SEED, "progress": False}


def calibration_row(process):
    check = bl.sbc(process, 500, **RUN)
    summary = check.summary()
    verdict = "passed" if check.passed else "**failed**"
    return f"`{process}`", verdict, f"{summary.p_adjusted.min():.2f}", summary.failed.max()


def calibration():
    yield "process", "verdict", "smallest corrected p-value", "failed fits"
    yield from map(calibration_row, PROCESSES)


def _from_the_prior(process):
    return dict.fromkeys(resolve(process).parameters)


COVERAGE = (
    ("mismeasured", "defaults, `shift` known", 2000, {"fixed": {"shift": -0.5}}),
    ("mismeasured", "defaults", 2000, {}),
    ("mismeasured", "drawn from the priors", 500, None),
    ("selected", "defaults", 2000, {}),
    ("intersectional", "defaults", 2000, {}),
    ("linear+noise", "defaults", 2000, {}),
    ("linear+noise", "drawn from the priors", 500, None),
)


def coverage_row(process, truths, n, arguments):
    arguments = _from_the_prior(process) if arguments is None else arguments
    summary = bl.recover(process, n, **RUN, **arguments).summary()
    shares = ", ".join(f"{row.parameter} {100 * row.coverage:.1f}" for row in summary.itertuples())
    return f"`{process}`", truths, f"{n:,}", shares, summary.failed.max()


def coverage():
    yield "process", "true values", "n", "coverage, %", "failed fits"
    yield from (coverage_row(*case) for case in COVERAGE)
