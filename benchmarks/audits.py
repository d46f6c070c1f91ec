"""How long audits take: beside other tools, on hard tables, and with each option."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import biaslab as bl
from tests.auditing.tables import read
from tests.real_tables import CASES, FOLDER

from . import peers
from .audit_tables import OPTIONS, nhanes, regression, with_every_kind_of_column
from .common import SEED, ess_rate, figure, ratio, timed

PAUSE = 0.3  # seconds, for the other tool's threads to stop spinning


def _audit_draws(table, arguments, seed):
    result = bl.audit(table, **arguments, adjust="formula", seed=seed)
    result.to_dict()
    return {"gamma": result.draws["gamma"][..., 1:], **result.coefficients}


def _bambi_draws(design, outcome, seed):
    import bambi

    frame = pd.DataFrame(design[:, 1:]).add_prefix("x").assign(y=outcome.astype(int))
    model = bambi.Model("y ~ " + "+".join(frame.columns[:-1]), frame, "bernoulli", link="probit")
    trace = model.fit(inference_method="nutpie", chains=4, random_seed=seed, progressbar=False)
    return {name: own.to_numpy() for name, own in trace.posterior.items()}


def audit():
    yield (
        "table",
        "biaslab, ms",
        "biaslab, ESS/s",
        "nutpie",
        "Bambi",
        "against nutpie",
    )
    for name, repeats in (("hmda", 3), ("compas", 3), ("adult", 1)) if FOLDER else ():
        file, arguments, *_ = CASES[name]
        table = pd.read_csv(FOLDER / file)
        ours, seconds = ess_rate(partial(_audit_draws, table, arguments), 3 * repeats)
        people = read(table, **{"positive": None} | arguments)
        members = people.group[:, None] == np.arange(1, len(people.levels))
        complete, outcome = people.known.complete, people.outcome.values[people.known.complete]
        design = np.column_stack([people.counts, members, people.design.regressors])[complete]
        rows, counts = np.unique(np.c_[design, outcome], axis=0, return_counts=True)
        compiled = peers.nutpie_probit(rows[:, :-1], rows[:, -1], counts)
        theirs, _ = ess_rate(partial(peers.nutpie_draws, compiled, ["beta"]), repeats, repeats > 1)
        bambi = "not run"
        if repeats > 1:
            bambi = figure(ess_rate(partial(_bambi_draws, design, outcome), 1, False)[0])
        yield (
            name,
            figure(1000 * seconds),
            figure(ours),
            figure(theirs),
            bambi,
            ratio(ours / theirs),
        )


def _whole_audit(table, question, seed, sensitivity=False):
    return bl.audit(table, **question, seed=seed, progress=False).to_dict(sensitivity)


def _probit(outcome, design, _):
    import statsmodels.api as sm

    return sm.Probit(outcome, design).fit(disp=0)


def large_audits():
    yield (
        "rows",
        "covariates",
        "groups",
        "flexible, s",
        "as written, s",
        "statsmodels, s",
        "flexible against it",
        "as written against it",
    )
    shapes = [(10**4, 20, 2), (10**5, 5, 2), (10**5, 20, 2), (3 * 10**5, 40, 6), (10**6, 5, 2)]
    for n, covariates, groups in [*shapes, (10**6, 20, 2), (20_000, 498, 2)]:
        table, question = regression(n, covariates, groups)
        members = table["group"].to_numpy()[:, None] == np.arange(1, groups)
        design = np.column_stack([np.ones(n), members, table.filter(like="x")])
        tools = (
            partial(_whole_audit, table, question),
            partial(_whole_audit, table, question | {"adjust": "formula"}),
            partial(_probit, table["y"].to_numpy(), design),
        )
        rounds = []
        for seed in range(10 if n * covariates < 5e6 else 4):
            for tool in tools:
                time.sleep(PAUSE)
                rounds.append(timed(lambda _, tool=tool, seed=seed: tool(seed))[0])
        *ours, theirs = seconds = np.median(np.reshape(rounds, (-1, len(tools)))[1:], axis=0)
        yield (
            f"{n:,}",
            covariates,
            groups,
            *map(figure, seconds),
            *(ratio(theirs / s) for s in ours),
        )


def _first_and_later(make, sensitivity):
    """Seconds and CPU seconds of a process's first audit, and the medians of three more."""
    (table, question), _, runs = make(), bl.audit, []
    for seed in range(SEED, SEED + 4):
        start = np.array([time.perf_counter(), time.process_time()])
        _whole_audit(table, question, seed, sensitivity)
        runs.append([time.perf_counter(), time.process_time()] - start)
    return [*runs[0], *np.median(runs[1:], axis=0)]


def hard_audits():
    yield "audit", "first, s", "first, CPU s", "later, s", "later, CPU s"
    cases = {
        "498 columns, 20,000 rows": (partial(regression, 20_000, 498), False),
        "200 groups, 20,000 rows, with sensitivity": (partial(regression, 20_000, 5, 200), True),
    }
    if FOLDER:
        cases["NHANES in six groups, 600 verified"] = (partial(nhanes, FOLDER, 600), False)
        cases['NHANES in six groups, `noise="separate"`'] = (partial(nhanes, FOLDER), False)
    for name, case in cases.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            yield name, *map(figure, fresh.submit(_first_and_later, *case).result())


def audit_options():
    yield "option", "3,000 rows, first, s", "3,000 rows, s", "100,000 rows, s"
    (small, question), (large, _) = map(with_every_kind_of_column, (3000, 100_000))
    calls = {name: partial(bl.audit, **question | more) for name, more in OPTIONS.items()}
    calls["sensitivity"] = lambda table, **more: bl.audit(table, **question, **more).sensitivity()
    calls["`choose_rows`"] = partial(bl.choose_rows, **question, budget=400)

    def seconds(call, table):
        return timed(lambda _: call(table, seed=SEED, progress=False))[0]

    for name, call in calls.items():
        first, again, many = (seconds(call, table) for table in (small, small, large))
        # A large table has a compilation or two of its own.
        yield name, *map(figure, (first, again, many if many > 5 else seconds(call, large)))
