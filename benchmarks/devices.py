"""Large studies, fits and audits on the CPU and on a GPU of the same machine."""

from functools import partial

import jax

import biaslab as bl

from . import hand_written
from .audit_tables import regression
from .common import SEED, SETTINGS, figure, ratio, timed


def _calls():
    noisy, selected = SETTINGS["noisy"], bl.simulate("selected", 100_000, seed=SEED)
    study, own_process = {"progress": False}, hand_written.CASES[0].process
    table, question = regression(10**6, 20)
    return {
        "`simulate` noisy, 10 million rows": partial(bl.simulate, "noisy", 10**7, **noisy),
        "`fit` selected, 100,000 rows": partial(bl.fit, "selected", selected),
        "`recover` noisy, 5,000 replicates": partial(
            bl.recover, "noisy", replicates=5000, **study, **noisy
        ),
        "`recover` noisy, 200 replicates of 100,000 rows": partial(
            bl.recover, "noisy", 100_000, replicates=200, **study, **noisy
        ),
        "`recover` a process of your own, 320 replicates": partial(
            bl.recover, own_process, replicates=320, **study
        ),
        "`audit`, 1 million rows, 20 covariates": partial(bl.audit, table, **question, **study),
    }


def devices():
    yield "call", "CPU, s", "GPU, s", "GPU against CPU", "GPU's first call, s"
    for label, call in _calls().items():
        seconds = []
        for device in ("cpu", "gpu"):
            with jax.default_device(device):
                seconds += [timed(lambda _, call=call: call(seed=SEED))[0] for _ in range(2)]
        _, on_cpu, first, on_gpu = seconds
        yield label, figure(on_cpu), figure(on_gpu), ratio(on_cpu / on_gpu), figure(first)
