"""Audits of surveys, clusters and small groups, and the choice of rows to verify."""

from functools import partial

import numpy as np
import pandas as pd

import biaslab as bl
from biaslab.models.regression.group_effects import PooledEffects
from tests.auditing import designs
from tests.auditing.designs import ASK, DESIGN
from tests.auditing.scenarios import claims
from tests.auditing.tables import read
from tests.real_tables import CASES, FOLDER

from . import peers
from .common import SEED, ess_rate, figure, ratio, timed

VERIFIED, PILOT, SAMPLES, VERIFIED_SAMPLES = 400, 100, 40, 200


def _seeds(count):
    return range(SEED, SEED + count)


def design_coverage():
    yield (
        "design",
        "audits",
        "`gamma`",
        "`effect`",
        "`gap`",
        "`rate` or `true_rate`",
        "Monte Carlo error",
    )
    cases = {
        "Two informative stages": (designs.two_stage, DESIGN, 1000),
        "The same, a quarter verified": (
            partial(designs.two_stage, verified=0.25),
            DESIGN | {"verified": "truth"},
            300,
        ),
    }
    for clusters in (10, 30, 300):
        for whole, kind in ((True, "each of one group"), (False, "each of both groups")):
            make = partial(designs.clustered, clusters=clusters, whole_clusters=whole)
            cases[f"{clusters} clusters, {kind}"] = (make, {"clusters": "cluster"}, 1000)
    cases["30 clusters of one group, not named"] = (
        partial(designs.clustered, clusters=30),
        {},
        300,
    )
    for name, (make, options, count) in cases.items():
        results = (bl.audit(make(seed), **ASK | options, seed=seed) for seed in _seeds(count))
        shares = pd.DataFrame([designs.covers(r, designs.truths()) for r in results]).mean()
        shares = shares.rename({"true_rate": "rate"})
        cells = (
            f"{shares[q]:.1%}" if q in shares else "" for q in ("gamma", "effect", "gap", "rate")
        )
        yield name, count, *cells, f"{100 * (0.95 * 0.05 / count) ** 0.5:.1f}"


def pooling():
    yield "case", "measured", "result", "audits"
    adult = designs.adult_bands(FOLDER)
    pooled, raw, covered = np.mean([designs.pooled_sample(adult, s) for s in _seeds(SAMPLES)], 0)
    case = "1,000 of Adult, by race, sex and four age bands"
    yield case, "mean absolute error, over the raw rates'", f"{pooled / raw:.2f}", SAMPLES
    yield case, "coverage of the whole table's rates", f"{covered:.1%}", SAMPLES
    for crossed, kind in ((True, "two columns"), (False, "one column")):
        found = np.mean(["4 & 4" in claims(designs.planted(s, -1, crossed)) for s in _seeds(100)])
        yield f"25 groups in {kind}; one of 60 has a gamma of -1", "found", f"{found:.0%}", 100
        false = np.mean([bool(claims(designs.planted(s, 0, crossed))) for s in _seeds(200)])
        yield "The same with no difference", "false findings", f"{false:.1%}", 200


def pooling_speed():
    yield "Adult, by", "groups", "biaslab, s", "biaslab, ESS/s", "nutpie, ESS/s", "against nutpie"
    adult = designs.adult_bands(FOLDER)
    for columns in (["occupation", "education"], ["workclass", "marital-status", "race"]):
        ask = {"outcome": "rich", "group": columns, "pool": True, "missing": []}

        def rate(seed, ask=ask):
            seconds, result = timed(lambda _: bl.audit(adult, **ask, seed=SEED + seed).to_dict())
            return result["diagnostics"]["naive"]["ess"] / seconds, seconds

        _, *runs = map(rate, range(6))
        ours, seconds = np.median(runs, axis=0)
        people = read(adult, **ask, positive=None)
        counts = people.count(people.outcome.values), people.count()
        theirs = []
        for centred in (True, False):
            model = peers.nutpie_pooled(PooledEffects(people.levels_by_group), *counts, centred)
            draw = partial(peers.nutpie_draws, model, ["intercept", "spread", "effect"])
            theirs.append(
                np.median(
                    [ess_rate(lambda _, s=s, draw=draw: draw(s), 1, False)[0] for s in range(3)]
                )
            )
        figures = map(figure, (seconds, ours, max(theirs)))
        yield ", ".join(columns), len(people.levels), *figures, ratio(ours / max(theirs))


def _tables_with_gold_labels():
    for name, gold in (("obesity", "obese_measured"), ("diabetes", "diabetes_total")):
        file, ask, *_ = CASES[name]
        yield name, pd.read_csv(FOLDER / file), ask, gold
    where = "unsafe == 0 and model in ['llama2orig', 'gpt4']"
    ask = {"outcome": "gpt4_judge", "group": "model", "reference": "gpt4", "where": where}
    yield "XSTest", pd.read_csv(FOLDER / "llm_xstest.csv"), ask, "human"


def _scored(intervals, truth):
    mean, lower, upper = np.transpose(intervals)
    rmse, covered = np.mean((mean - truth) ** 2) ** 0.5, ((lower < truth) & (truth < upper)).sum()
    return f"{np.mean(upper - lower):.3f}", f"{rmse:.3f}", f"{covered} of {len(mean)}"


def _gamma(table, ask, gold, rows, seed):
    table = table.assign(some=table[gold].loc[rows])
    _, group = bl.audit(table, **ask, verified="some", adjust="formula", seed=seed).groups.values()
    return [group["gamma"][end] for end in ("mean", "lower", "upper")]


def _chosen(table, ask, gold, pilot, seed):
    table = table.assign(some=table[gold].loc[pilot])
    options = {"verified": "some", "budget": VERIFIED - len(pilot), "progress": False}
    return pilot.union(bl.choose_rows(table, **ask, **options, seed=seed))


def verifying():
    """On the logit scale, which is the one that PPI++ has, and with the formula as written."""
    import statsmodels.api as sm

    yield "table", "method", "width", "RMSE", "covered"
    for name, table, ask, gold in _tables_with_gold_labels():
        ask = ask | {"link": "logit"}
        people = read(table, **{"positive": None} | ask)
        complete = people.known.complete
        table = table.iloc[people.row_numbers[complete] - 1].reset_index(drop=True)
        X = np.column_stack([people.counts, people.group, people.design.regressors])[complete]
        true, recorded = table[gold].to_numpy(float), people.outcome.values[complete] * 1.0
        truth = sm.Logit(true, X).fit(disp=0).params[1]
        found = {}
        for seed in _seeds(VERIFIED_SAMPLES):
            rows = table.sample(VERIFIED, random_state=seed).index
            labels = (X, true, recorded, table.index.isin(rows))
            runs = {
                "PPI++, random rows": peers.ppi_gamma(*labels),
                "cross-fitted AIPW, the same rows": peers.aipw_gamma(*labels, seed),
                "biaslab, the same rows": _gamma(table, ask, gold, rows, seed),
            }
            pilots = {"biaslab, chosen rows": 0, f"biaslab, chosen after {PILOT} at random": PILOT}
            for method, size in pilots.items() if name == "diabetes" else ():
                runs[method] = _gamma(
                    table, ask, gold, _chosen(table, ask, gold, rows[:size], seed), seed
                )
            for method, interval in runs.items():
                found.setdefault(method, []).append(interval)
        for method, intervals in found.items():
            yield name, method, *_scored(intervals, truth)
