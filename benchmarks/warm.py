"""Warm Python calls beside their peers. Each section yields a table's header and then its rows."""

import logging
import warnings
from functools import partial

import numpy as np

import biaslab as bl
from biaslab.models.lookup import resolve

from . import hand_written, peers
from .audit_tables import regression
from .common import SEED, SETTINGS, ess_rate, figure, ratio, smallest_ess, timed

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)


def _our_draws(process, table, seed):
    return bl.fit(process, table, seed=seed).draws


def fit():
    yield (
        "process",
        "n",
        "biaslab, ms",
        "biaslab, ESS/s",
        "nutpie",
        "NumPyro NUTS",
        "against nutpie",
        "worst table, faster peer",
    )
    for process, setting in SETTINGS.items():
        nuts, compiled = peers.numpyro_sampler(process, setting), None
        for n, tables in ((100, 7), (1000, 7), (100_000, 1)):
            runs = []  # NUTS's speed depends on the table
            for seed in range(SEED, SEED + tables):
                table = bl.simulate(process, n, seed=seed, **setting)
                data = peers.statistics(process, table)
                compiled = compiled or peers.nutpie_model(process, setting, data)
                draw = partial(peers.nutpie_draws, compiled.with_data(**data), setting)
                theirs, _ = ess_rate(draw, 3) if tables > 1 else ess_rate(draw, warm_up=False)
                ours, seconds = ess_rate(partial(_our_draws, process, table), 15)
                stock = ess_rate(partial(nuts, data=data))[0] if tables > 1 else 0
                runs.append((1000 * seconds, ours, theirs, stock, ours / theirs))
            *rates, against = np.median(runs, axis=0)
            shown = (figure(rate) if rate else "not run" for rate in rates)
            worst = min(ours / max(theirs, stock) for _, ours, theirs, stock, _ in runs)
            yield process, f"{n:,}", *shown, ratio(against), ratio(worst)


def _hand_written_fit(case, compiled, names, n, tables):
    """Medians over the tables of our milliseconds, our ESS a second, nutpie's, and the ratio."""
    runs = []
    for seed in range(SEED, SEED + tables):
        table = bl.simulate(case.process, n, seed=seed)
        draw = partial(peers.nutpie_draws, compiled.with_data(**case.statistics(table)), names)
        theirs, _ = ess_rate(draw, 3) if tables > 1 else ess_rate(draw, warm_up=False)
        ours, seconds = ess_rate(partial(_our_draws, case.process, table), 5)
        runs.append((1000 * seconds, ours, theirs, ours / theirs))
    return np.median(runs, axis=0)


def _hand_written_study(case, compiled, names):
    """Our replicates a second, the loop's, and the ratio. The loop's tables are made beforehand."""
    data = [case.statistics(bl.simulate(case.process, 1000, seed=seed)) for seed in range(30)]

    def replicate(draws, seed):
        options = {"chains": 2, "tune": 200, "draws": draws}
        return peers.nutpie_draws(compiled.with_data(**data[seed]), names, seed, **options)

    pilot = np.mean([smallest_ess(replicate(500, seed)) for seed in range(6)])
    loop, _ = timed(partial(replicate, round(500 * 400 / pilot)), 30)
    study = partial(bl.recover, case.process, 1000, replicates=320, progress=False)
    ours = timed(lambda seed: study(seed=seed), 1, True)[0] / 320
    return 1 / ours, 1 / loop, loop / ours


def own_processes():
    yield (
        "process",
        "parameters",
        "job",
        "biaslab, ms",
        "biaslab, a second",
        "nutpie",
        "against nutpie",
    )
    for case in hand_written.CASES:
        name, size = case.process.name, len(case.process.scalar_names)
        peer = hand_written.nutpie_model(
            case, case.statistics(bl.simulate(case.process, seed=SEED))
        )
        for n, tables in ((1000, 5), (100_000, 1)):
            *rates, against = _hand_written_fit(case, *peer, n, tables)
            yield name, size, f"`fit`, n = {n:,}", *map(figure, rates), ratio(against)
        *rates, against = _hand_written_study(case, *peer)
        yield name, size, "`recover`", *map(figure, (1000 / rates[0], *rates)), ratio(against)


def simulate():
    yield "process", "n", "d", "biaslab, ms", "NumPy, ms", "speed against NumPy"
    sizes = [(100, 5, 301), (1000, 5, 301), (100_000, 5, 15), (10**7, 5, 5)]
    for process, setting in SETTINGS.items():
        for n, d, repeats in sizes + [(100_000, 500, 5)] * (process == "linear"):
            given = setting if process == "nonlinear" else {**setting, "d": d}
            ours, theirs = (
                timed(lambda seed, make=make: len(make(seed=seed)), repeats, True)[0]
                for make in (
                    partial(f, process, n, **given) for f in (bl.simulate, peers.numpy_table)
                )
            )
            times = (figure(1000 * ours), figure(1000 * theirs), ratio(theirs / ours))
            yield process, f"{n:,}", given.get("d", 4), *times


def _nutpie_replicate(process, compiled, draws, seed):
    data = peers.statistics(process, peers.numpy_table(process, 1000, seed, **SETTINGS[process]))
    options = {"chains": 2, "tune": 200, "draws": draws}
    return peers.nutpie_draws(compiled.with_data(**data), SETTINGS[process], seed, **options)


def _simuk_seconds(process, replicates=4):
    """simuk drives a NumPyro kernel, so it gets the library's own marginalised model."""
    import simuk
    from numpyro.infer import NUTS

    model = resolve(process).model
    kernel = NUTS(partial(model, n=1000, **({} if process == "nonlinear" else {"d": 1})))
    table = bl.simulate(process, seed=SEED)
    features = bl.to_sklearn(process, table)[0].to_numpy()[:, : 4 if process == "nonlinear" else 1]
    data = {"A": table["A"].to_numpy(), "X": features, "Y": table["Y"].to_numpy()}

    def run(seed, count):
        sampling = {"num_warmup": 200, "num_samples": 600}
        options = {"sample_kwargs": sampling, "seed": seed, "data_dir": data}
        simuk.SBC(kernel, num_simulations=count, **options).run_simulations()

    run(0, 1)
    return timed(partial(run, count=replicates))[0] / replicates


def studies():
    yield "process", "recover", "nutpie loop", "against nutpie", "sbc", "simuk", "against simuk"
    for process, setting in SETTINGS.items():
        data = peers.statistics(process, bl.simulate(process, seed=SEED, **setting))
        replicate = partial(_nutpie_replicate, process, peers.nutpie_model(process, setting, data))
        pilot = np.mean([smallest_ess(replicate(500, seed)) for seed in range(6)])
        loop, _ = timed(partial(replicate, round(500 * 400 / pilot)), 30)
        size = {"n": 1000, "replicates": 2000, "progress": False}
        recover, sbc = (
            timed(lambda seed, study=study: study(seed=seed), 1, True)[0] / 2000
            for study in (
                partial(bl.recover, process, **size, **setting),
                partial(bl.sbc, process, **size),
            )
        )
        simuk = _simuk_seconds(process)
        against_loop = (figure(1 / recover), figure(1 / loop), ratio(loop / recover))
        yield process, *against_loop, figure(1 / sbc), figure(1 / simuk), ratio(simuk / sbc)


def scaling():
    yield "call", "size", "seconds", "against the size before"
    noisy = SETTINGS["noisy"]

    def fitting(process, d=5):
        given = SETTINGS[process] | ({} if process == "nonlinear" else {"d": d})
        return lambda n: partial(bl.fit, process, bl.simulate(process, n, seed=SEED, **given))

    def auditing(n):
        table, question = regression(n, 20)
        return lambda seed: bl.audit(table, **question, seed=seed).to_dict()

    rows = (10**4, 10**5, 10**6, 10**7)
    calls = {
        "`simulate` noisy, rows": (lambda n: partial(bl.simulate, "noisy", n, **noisy), rows),
        **{f"`fit` {process}, rows": (fitting(process), rows) for process in SETTINGS},
        "`fit` noisy with d = 500, rows": (fitting("noisy", 500), (100, 1000, 10**4, 10**5)),
        "`audit` with 20 covariates, rows": (auditing, (1000, *rows)),
        "`recover` noisy, replicates": (
            lambda count: partial(bl.recover, "noisy", replicates=count, progress=False, **noisy),
            (100, 1000, 10**4),
        ),
    }
    for label, (prepare, sizes) in calls.items():
        before = None
        for size in sizes:
            call = prepare(size)
            repeats = 1 if before and before > 0.3 else 3
            seconds, _ = timed(
                lambda seed, call=call: bool(call(seed=seed) is None), repeats, not before
            )
            yield label, f"{size:,}", figure(seconds), ratio(seconds / before) if before else ""
            before = seconds


def other_calls():
    yield "call", "first, s", "again, s"
    calls = {
        "`truth` nonlinear": lambda _: bl.truth("nonlinear", a_scale=0.6),
        "`solve` noisy for a gap": lambda _: bl.solve("noisy", "gamma", gap=0.05),
        "`simulate` noisy": lambda seed: bl.simulate("noisy", seed=seed),
        "`fit` noisy, with summary and warnings": lambda seed: repr(
            bl.fit("noisy", bl.simulate("noisy", seed=seed))
        ),
        "`fit` noisy with stock NUTS": lambda seed: bl.fit(
            "noisy", bl.simulate("noisy", seed=1), sampler="nuts", seed=seed
        ),
        "`truth` intersectional": lambda _: bl.truth("intersectional"),
        "`fit` selected, 1,000 rows": lambda seed: bl.fit(
            "selected", bl.simulate("selected", seed=1)
        ),
        "`fit` linear+noise, 1,000 rows": lambda seed: bl.fit(
            "linear+noise", bl.simulate("linear+noise", seed=1)
        ),
        "`plan` linear, gamma = 0.25": lambda seed: bl.plan(
            "linear", gamma=0.25, seed=seed, progress=False
        ),
    }
    for label, call in calls.items():
        yield label, figure(timed(call)[0]), figure(timed(call)[0])
