"""A fit's marginal posteriors, as a figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biaslab._core.checks import by_name, require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.summaries import estimate
from biaslab.io.figures import GUIDE, Panels, Place, label
from biaslab.models.vectors import entry_names

from .fitted import FittedModel

BINS = 40


def posteriors(
    fit: FittedModel,
    parameters: str | Sequence[str] | None,
    truth: Setting | None,
    prob: float,
    place: Place,
) -> Figure:
    scalars, priors = fit.scalars, _priors(fit)
    asked = [parameters] if isinstance(parameters, str) else list(parameters or fit.draws)
    require_known(asked, {**fit.draws, **scalars}, "parameter")
    names = [entry for entry in scalars if entry in asked or entry.partition("[")[0] in asked]
    truths = {
        entry: number
        for name, value in by_name("truth", truth).items()
        for entry, number in zip(entry_names(name, np.shape(value)), np.ravel(value), strict=True)
    }
    panels = Panels.of(len(names), 2 if len(names) in (2, 4) else 3 + (len(names) > 18), place)
    for name, axis in zip(names, panels.axes, strict=True):
        _marginal(axis, scalars[name].ravel(), priors.get(name), prob)
        if name in truths:
            axis.axvline(truths[name], color="k", linewidth=1.2, label="truth")
        axis.set_yticks([])
        axis.spines["left"].set_visible(not panels.ours)
        label(axis, name)
    return panels.finished()


def _priors(fit: FittedModel) -> dict[str, np.ndarray]:
    try:
        return dict(zip(fit.scalars, fit.prior_draws.T, strict=True))
    except InputError:  # a loaded fit may lack its model, or hold a prior that cannot be read back
        return {}


def _marginal(axis: Axes, draws: np.ndarray, prior: np.ndarray | None, prob: float) -> None:
    """Draw a histogram, since smoothing would blur a boundary or a second mode."""
    edges = np.histogram_bin_edges(draws, BINS, tuple(np.quantile(draws, [0.001, 0.999])))
    density = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
    axis.stairs(density, edges, color="C0", linewidth=1, label="posterior")
    interval = estimate(draws, prob)
    inside = edges.clip(interval["lower"], interval["upper"])
    axis.stairs(
        density, inside, fill=True, color="C0", alpha=0.3, label=f"{100 * prob:g}% interval"
    )
    if prior is not None:
        coarse = edges[:: BINS // 8]
        height = np.histogram(prior, coarse)[0] / len(prior) / np.diff(coarse)
        axis.plot((coarse[1:] + coarse[:-1]) / 2, height, label="prior", **GUIDE)
