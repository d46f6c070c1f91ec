"""Which parameters have no effect on a scenario's data, so that no fit could recover them."""

import numpy as np

from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.inference.density.factors import factors_of
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.prior import prior_draws
from biaslab.inference.density.rows import Rows
from biaslab.models.process import Process
from biaslab.simulation.parameters import completed
from biaslab.simulation.stream import BLOCK_ROWS, draw_rows


def idle_parameters(process: Process, scenario: Setting) -> set[str]:
    """The parameters whose values make no difference to the tables.

    A hyperparameter is idle if its children are given, and a scale is idle if it multiplies zeros.
    """
    if process.vetted:
        return set()
    graph, parameters = process.graph, set(process.parameters)
    direct = graph.ancestors(process.columns, cut=parameters) & parameters
    direct -= _cancelled(process, scenario)
    given = {name for name in parameters if scenario[name] is not None}
    return given - direct - graph.ancestors(direct - given, cut=given)


def _cancelled(process: Process, scenario: Setting) -> set[str]:
    """The parameters that affect the likelihood in general, but not at this scenario's values."""
    try:
        if not factors_of(process).separable:
            return set()
    except InputError:  # it has no likelihood, and another process is being fitted
        return set()
    (setting,) = completed(process, scenario, [0])
    drawn = draw_rows(process, setting, 0, 0, BLOCK_ROWS)
    rows = Rows.of({site: column.T for site, column in drawn.items()})
    model, fixed = checked_model(process, None, None)
    here = process.pack(setting)
    elsewhere, other = prior_draws(model, fixed)[:2]

    def moves(start: np.ndarray) -> np.ndarray:
        """For each parameter, whether changing it alone changes the likelihood."""
        points = np.tile(start, (1 + len(process.slices), 1))
        for point, place in zip(points[1:], process.slices.values(), strict=True):
            point[place] = other[place]
        (log_likelihoods,) = Posterior(model, fixed, rows).log_likelihood(points[None])
        return ~np.isclose(log_likelihoods[1:], log_likelihoods[0], rtol=1e-12, atol=0)

    cancelled = moves(elsewhere) & ~moves(here)
    return {name for name, idle in zip(process.parameters, cancelled, strict=True) if idle}
