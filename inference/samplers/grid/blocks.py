"""The blocks that the grid samples one by one, and the check that a posterior does factor so."""

import functools

import numpy as np

from biaslab._core.checks import require_known
from biaslab.inference.density.model import Model
from biaslab.inference.density.posterior import ONLY_TABLE, Posterior
from biaslab.inference.density.prior import prior_points
from biaslab.inference.samplers.base import needs_separable_rows
from biaslab.models.block import Block

POINTS_PER_JOB = 9
CHECKS = 3 * POINTS_PER_JOB


@functools.lru_cache(maxsize=128)
def free_blocks(model: Model) -> list[Block]:
    """The blocks of the free parameters, or none if those are not all in small blocks."""
    blocks = [_usable(block, model) for block in model.process.blocks or [Block(model.free)]]
    small = all(len(block.parameters) <= 2 for block in blocks)
    scalar = not any(model.process.sites[name].shape for name in model.free)
    covered = sorted(name for block in blocks for name in block.parameters) == sorted(model.free)
    return [block for block in blocks if block.parameters and small and scalar and covered]


def _usable(block: Block, model: Model) -> Block:
    """The block's free parameters, with those of its hints that can be relied on or checked."""
    process = model.process
    require_known(block.parameters, process.parameters, "parameter in a block:")
    require_known(block.sites, model.factors.observed, "site in a block:")
    others = [process.sites[name] for name in process.columns if name != block.smooth_in]
    compressible = process.vetted or (
        block.smooth_in in process.columns
        and not process.sites[str(block.smooth_in)].shape
        and all(site.binary and not site.shape for site in others)
    )
    return block._replace(
        parameters=tuple(name for name in model.free if name in block.parameters),
        group=block.group if process.roles.group else None,
        smooth_in=block.smooth_in if compressible else None,
        added=block.added if compressible and block.smooth_in else None,
        unimodal=block.unimodal
        and process.vetted
        and not dict(model.priors).keys() & block.parameters,
    )


def blocks_fail(posterior: Posterior) -> bool:
    """Whether a user's blocks do not add up to one table's whole log density, at prior draws."""
    model, blocks = posterior.model, free_blocks(posterior.model)
    if model.process.vetted or not (model.process.blocks and blocks and model.factors.separable):
        return False
    points = prior_points(model, posterior.fixed)[None, :CHECKS]

    def log_density(block: Block) -> np.ndarray:
        density = posterior.log_density(block, posterior.tiles(block.group), POINTS_PER_JOB)
        return density(ONLY_TABLE, points[..., list(map(model.free.index, block.parameters))])[0]

    whole, summed = log_density(Block(model.free)), np.sum(list(map(log_density, blocks)), 0)
    possible = np.isfinite(whole)
    if possible.sum() < 3 or (possible != np.isfinite(summed)).any():
        return True
    whole, errors = whole[possible], summed[possible] - whole[possible]
    return bool((abs(errors - errors[whole.argmax()]) > 1e-6 + 1e-10 * abs(whole)).any())


def obstacle(posterior: Posterior) -> str:
    if unsuited := needs_separable_rows(posterior):
        return unsuited
    if not free_blocks(posterior.model):
        return "it takes at most two scalar parameters, or declared blocks of that size"
    return "the declared blocks do not factor this posterior" if blocks_fail(posterior) else ""
