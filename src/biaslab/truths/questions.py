"""Values that a simulated truth needs for each person, beyond the columns of a table."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from biaslab._core.types import Array, Values
from biaslab.inference.density import conditional
from biaslab.models.process import Process
from biaslab.simulation.stream import Redraw

from .people import Grouping, clean_label

ANSWER = "the answer"  # the key of the value, which cannot be a column's name


@dataclass(frozen=True)
class WithoutDirectEffect:
    """The clean label that a person would have in the reference group.

    Their features, the hidden causes of those, and their noise all stay as they are.
    """

    process: Process
    grouping: Grouping

    def __call__(self, values: Values, sites: Values, redraw: Redraw) -> Values:
        model, label = self.process.revealed, clean_label(self.process)
        order = list(model.sites)
        features = [k for k in self.process.feature_sites if order.index(k) < order.index(label)]
        behind = model.graph.ancestors(features) - model.parameters.keys()
        held = {name: sites[name] for name in order if name in features or name in behind}
        for site, level in self.grouping.reference.items():
            held[site] = jnp.full_like(sites[site], level)
        return {ANSWER: redraw(held)[label]}


@dataclass(frozen=True)
class BestScore:
    """A number over 0 where, given the features and group, the clean label is likelier 1.

    The options of `process` must already be those of the setting.
    """

    process: Process
    grouping: Grouping

    def __call__(self, values: Values, sites: Values, redraw: Redraw) -> Values:
        process, label = self.process, clean_label(self.process)
        # A model's own way to integrate its hidden variables out is the more exact.
        model = process if label in process.sites else process.revealed
        seen = (str(process.roles.group), *self.grouping.sites, *process.feature_sites)
        known = {name: sites[name] for name in seen if name in sites}
        consequences = sorted(model.graph.descendants(label) & known.keys())
        targets = [label, *consequences]
        has_step = model.sites[label].kind == "deterministic"  # a step needs a fine quadrature

        def log_chance(value: int) -> Array:
            columns = {**known, label: jnp.full_like(sites[label], value)}
            return conditional.log_conditional(model, values, columns, targets, fine=has_step)

        # Without evidence downstream the two chances add up to 1, and the sign needs only one.
        return {ANSWER: log_chance(1) - (log_chance(0) if consequences else np.log(0.5))}
