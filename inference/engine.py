"""Choosing a sampler, and drawing more or changing it until the diagnostics pass."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from biaslab._core.checks import open_probability, require_known, whole_number
from biaslab._core.errors import InputError

from .density.model import Model
from .density.posterior import Posterior
from .sample import Sample, diagnosed
from .samplers.base import CHAINS, Effort, Generators, Run, Sampler
from .samplers.grid.blocks import free_blocks
from .samplers.grid.blockwise import GRID
from .samplers.hamiltonian.preconditioned import HMC
from .samplers.hamiltonian.stock import NUTS
from .samplers.laplace import LAPLACE, near_normal
from .samplers.mixture import MIXTURE
from .samplers.modes.multistart import FEW_PARAMETERS, ModeSearch, search_modes
from .samplers.pooling.sampler import POOLING
from .samplers.tempered.sampler import TEMPERED
from .samplers.walkers import WALKERS

SAMPLERS = {
    sampler.name: sampler
    for sampler in (GRID, TEMPERED, LAPLACE, MIXTURE, WALKERS, POOLING, HMC, NUTS)
}
MOST_FOR_A_MIXTURE = 18  # parameters, beyond which it seldom learns a skewed shape
EARLY_SHARE = 0.4  # of the run that would meet the aim, which is enough to converge
UNCONFIRMED = "the sampler that looks for every mode did not converge, so another one was used"


class Stage(NamedTuple):
    """A sampler, and when it is tried.

    Attributes:
        sampler: The sampler.
        suits: Whether it is tried on a model.
        finds: What the search for a table's modes must show, if anything.
        weighs_modes: Whether the sampler gives each mode its right weight. Such a sampler is run to
            its longest, and kept if it converges, since the next could settle in one mode and
            report success.
    """

    sampler: Sampler
    suits: Callable[[Model], bool]
    finds: Callable[[ModeSearch], bool] | None = None
    weighs_modes: bool = False


def _any(model: Model) -> bool:
    return True


def _declares_blocks(model: Model) -> bool:
    return bool(model.process.blocks)


def _pools_groups(model: Model) -> bool:
    return model.process.sampler == POOLING.name


def _declares_one_mode(model: Model) -> bool:
    return model.process.start is not None


def _modest_with_one_mode(model: Model) -> bool:
    return _declares_one_mode(model) and (model.size <= MOST_FOR_A_MIXTURE or bool(model.children))


def _flat_with_one_mode(model: Model) -> bool:
    return _declares_one_mode(model) and not model.children


def _small(model: Model) -> bool:
    return model.size <= FEW_PARAMETERS and not (model.children or _declares_one_mode(model))


def _large(model: Model) -> bool:
    return not (_small(model) or model.children)


def _small_hierarchy(model: Model) -> bool:
    return model.size <= FEW_PARAMETERS and bool(model.children)


def _plainly_normal(search: ModeSearch) -> bool:
    return search.simple and near_normal(search)


def _one_mode(search: ModeSearch) -> bool:
    return len(search.modes) == 1


def _several_modes(search: ModeSearch) -> bool:
    return len(search.modes) > 1


ORDER = (
    Stage(GRID, _declares_blocks, weighs_modes=True),
    Stage(POOLING, _pools_groups, weighs_modes=True),
    Stage(LAPLACE, _small, _plainly_normal),
    Stage(TEMPERED, _small, weighs_modes=True),
    Stage(MIXTURE, _any, _several_modes, weighs_modes=True),
    Stage(LAPLACE, _large, _one_mode),
    Stage(MIXTURE, _modest_with_one_mode, _one_mode),
    Stage(WALKERS, _flat_with_one_mode, _one_mode),
    Stage(HMC, _any),
    Stage(TEMPERED, _small_hierarchy, weighs_modes=True),
)


def checked_effort(draws: int, sampler: str, target_accept: float | None = None) -> Effort:
    require_known([sampler], ["auto", *SAMPLERS], "sampler")
    if target_accept is not None:
        target_accept = open_probability("target_accept", target_accept)
        if sampler not in ("auto", HMC.name, NUTS.name):
            raise InputError(
                f"The {sampler} sampler takes no steps, so target_accept does not apply."
            )
    return Effort(whole_number("draws", draws, 100, 100_000), sampler, target_accept)


def tables_at_once(model: Model, effort: Effort) -> int:
    """How many tables are worth sampling together."""
    declared = effort.sampler == "auto" and _declares_blocks(model)
    if (declared or effort.sampler == GRID.name) and free_blocks(model):
        return max(25_600 // effort.draws, 1)
    return 16 if model.size <= FEW_PARAMETERS and model.factors.separable else 4


def sample(posterior: Posterior, generators: Generators, effort: Effort) -> list[Sample]:
    """Sample each table. A table's result depends on its own rows and generator alone."""
    best: dict[int, Sample] = {}
    pending = list(range(len(generators)))
    for stage in ORDER if effort.sampler == "auto" else [_asked_for(effort.sampler, posterior)]:
        sampler = stage.sampler
        if sampler is HMC and effort.without_gradients:
            continue
        if not (suited := _suited(stage, posterior, pending)):
            continue
        suited_generators = [generators[table] for table in suited]
        run = sampler.start(posterior.of_tables(np.array(suited)), suited_generators, effort)
        first = diagnosed(run(np.arange(len(suited)), sampler.least_thin), sampler.name, posterior)
        for place, (table, latest) in enumerate(zip(suited, first, strict=True)):
            if not (settled := latest.meets_aim):
                latest = _lengthened(latest, run, place, stage, posterior, effort)
                final = stage.weighs_modes and (latest.converged or latest.impossible)
                settled = latest.meets_aim or final or (effort.stops_early and latest.suffices)
            best[table] = _better(best.get(table), latest, stage)
            if settled:
                pending.remove(table)
    return [best[table] for table in range(len(generators))]


def _suited(stage: Stage, posterior: Posterior, tables: list[int]) -> list[int]:
    if not (tables and stage.suits(posterior.model)):
        return []
    if posterior.model.process.vetted:  # whose obstacles do not depend on the rows
        tables = [] if stage.sampler.obstacle(posterior) else list(tables)
    else:
        tables = [table for table in tables if not stage.sampler.obstacle(posterior.table(table))]
    if not (tables and stage.finds):
        return tables
    searches = search_modes(posterior.of_tables(np.array(tables)))
    return [table for table, search in zip(tables, searches, strict=True) if stage.finds(search)]


def _asked_for(name: str, posterior: Posterior) -> Stage:
    for table in range(posterior.rows.tables):
        if obstacle := SAMPLERS[name].obstacle(posterior.table(table)):
            process = posterior.model.process.name
            raise InputError(f"The {name} sampler cannot fit the {process} process: {obstacle}.")
    return Stage(SAMPLERS[name], _any, weighs_modes=True)


def _quality(sample: Sample) -> tuple[bool, float]:
    return sample.converged, sample.ess.min()


def _better(earlier: Sample | None, latest: Sample, stage: Stage) -> Sample:
    if earlier is None:
        return latest
    if earlier.sampler in (GRID.name, TEMPERED.name) and not stage.weighs_modes:
        latest = latest._replace(doubt=latest.doubt or UNCONFIRMED)
    return max(earlier, latest, key=_quality)


def _lengthened(
    latest: Sample, run: Run, place: int, stage: Stage, posterior: Posterior, effort: Effort
) -> Sample:
    """Lengthen and thin a run by its autocorrelation time, while the sampler allows that."""
    best, longest = latest, stage.sampler.most_thin
    to_the_end = stage.weighs_modes or stage.sampler in (WALKERS, HMC)
    while not (latest.meets_aim or latest.impossible or latest.diverges):
        autocorrelation_time = CHAINS * latest.draws.shape[1] / max(latest.ess.min(), 1)
        thin = max(latest.thin + 1, math.ceil(0.9 * latest.thin * autocorrelation_time))
        if effort.stops_early and (thin > longest or stage.sampler is not LAPLACE):
            if latest.suffices:
                break
            thin = max(latest.thin + 1, math.ceil(EARLY_SHARE * thin))
        if latest.thin >= longest or (thin > longest and not to_the_end):
            break
        runs = run(np.array([place]), min(thin, longest))
        (latest,) = diagnosed(runs, latest.sampler, posterior)
        best = latest if latest.meets_aim else max(best, latest, key=_quality)
    return best
