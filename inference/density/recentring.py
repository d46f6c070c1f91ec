"""Coordinates in which a hierarchy has no funnel (Kleppe, 2019).

A child with a prior location and scale, and a likelihood that is about normal, has a posterior
given its parents that is about normal too. Standardising by that posterior gives the non-centred
form where the data are weak, and the centred one where they are strong. Any such map is exact;
a poor one only samples slowly.
"""

from typing import NamedTuple

import jax.numpy as jnp
from numpyro import distributions as dist
from numpyro.distributions import biject_to, constraints

from biaslab._core.types import Array
from biaslab.models.structure import elementary


class NormalLikelihood(NamedTuple):
    """log likelihood = pull * u - precision * u**2 / 2, for an unconstrained value u."""

    precision: Array
    pull: Array


def _location_and_scale(law: dist.Distribution) -> tuple[Array | float, Array | float]:
    """Roughly, on the unconstrained scale."""
    law = elementary(law)
    on_real_line = law.support is constraints.real or isinstance(law, dist.LogNormal)
    if on_real_line and hasattr(law, "loc") and hasattr(law, "scale"):
        return law.loc, law.scale
    if isinstance(law, dist.HalfNormal | dist.HalfCauchy):
        return jnp.log(law.scale), 1.0
    try:
        mean, sd = law.mean, jnp.sqrt(law.variance)
    except NotImplementedError:
        return 0.0, 1.0
    if law.support is constraints.real_vector:
        return mean, sd
    if law.event_dim:
        return 0.0, 1.0
    transform = biject_to(law.support)
    location = transform.inv(mean)
    scale = sd * jnp.exp(-transform.log_abs_det_jacobian(location, mean))
    usable = jnp.isfinite(location) & jnp.isfinite(scale)
    return jnp.where(usable, location, 0.0), jnp.where(usable, scale, 1.0)


def uncentre(law: dist.Distribution, z: Array, likelihood: NormalLikelihood) -> tuple[Array, Array]:
    """The unconstrained value at the standardised one, and the log Jacobian of that map."""
    location, scale = _location_and_scale(law)
    shrunk = scale / jnp.sqrt(1 + likelihood.precision * scale**2)
    centre = location + shrunk**2 * (likelihood.pull - likelihood.precision * location)
    return centre + shrunk * z, jnp.log(shrunk).sum()
