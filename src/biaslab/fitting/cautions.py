"""What to know before using a fit's estimates, in sentences."""

from collections.abc import Collection, Iterator, Mapping

from biaslab.estimands.summaries import convergence_warnings, ridge_warning
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.diagnostics import misfit, shape
from biaslab.inference.diagnostics.ridges import on_a_ridge
from biaslab.inference.samplers.grid.blocks import blocks_fail
from biaslab.models.lookup import is_built_in

from .columns import informative_rows
from .fitted import FittedModel

MOST_NAMED = 4


def warnings(fit: FittedModel) -> Iterator[str]:
    yield from convergence_warnings(fit.sample, fit.model.free_names)
    rows = informative_rows(fit.model.process, fit.data)
    posterior = Posterior(fit.model, fit.parameter_vectors[0], rows)
    yield from _ignored_blocks(fit, posterior)
    draws = fit.scalars
    bimodal = {
        name: modes for name in fit.model.free_names if (modes := shape.two_modes(draws[name]))
    }
    yield from _two_modes(bimodal)
    if ridge := on_a_ridge(posterior, fit.sample.draws):
        yield ridge_warning(ridge)
    yield from _not_identified(fit, [*bimodal, *ridge])
    yield from _misfit(fit)


def _ignored_blocks(fit: FittedModel, posterior: Posterior) -> Iterator[str]:
    if fit.sample.sampler != "grid" and blocks_fail(posterior):
        yield (
            "The declared blocks do not add up to the model's log density, so they were ignored. "
            "The fit is unaffected; correct or remove them."
        )


def _two_modes(bimodal: Mapping[str, shape.TwoModes]) -> Iterator[str]:
    places = [
        f"{name} is near {modes.low:.2f} ({modes.low_share:.0%}) or "
        f"{modes.high:.2f} ({1 - modes.low_share:.0%})"
        for name, modes in bimodal.items()
    ]
    if places:
        yield (
            f"The posterior has two modes: {'; '.join(places[:MOST_NAMED])}. A mean and an "
            "interval describe it poorly, so look at the draws."
        )


def _not_identified(fit: FittedModel, explained: Collection[str]) -> Iterator[str]:
    """The parameters that the prior decides, unless another warning has `explained` them.

    Two sharp modes give a large variance too, although the prior has no part in it.
    """
    process = fit.model.process
    column = process.roles.group
    absent_group_of = {
        name: block.group
        for block in (process.blocks if fit.sample.sampler == "grid" or process.vetted else ())
        if column and block.group is not None and not (fit.data[column] == block.group).any()
        for name in block.parameters
        if name in fit.draws
    }
    for group in set(absent_group_of.values()):
        names = ", ".join(name for name in absent_group_of if absent_group_of[name] == group)
        yield (
            f"The table has only one group (no row with {column} = {group}), so it cannot inform "
            f"{names}: not identified, and left at the prior."
        )
    weak = {
        name: contraction
        for name, contraction in zip(fit.model.free_names, fit.contraction, strict=False)
        if contraction < shape.UNINFORMED and name not in absent_group_of and name not in explained
    }
    if len(weak) > MOST_NAMED:
        yield (
            f"{len(weak)} parameters are not identified by this table, among them "
            f"{', '.join(list(weak)[:MOST_NAMED])}: their contraction is under {shape.UNINFORMED}, "
            "so the prior decides."
        )
        return
    for name, contraction in weak.items():
        yield (
            f"{name} is not identified by this table: its posterior is not much narrower "
            f"than its prior (contraction {contraction:.2f}), so the prior decides."
        )


def _misfit(fit: FittedModel) -> Iterator[str]:
    if not fit.model.factors.separable:
        return
    result = misfit.check(fit.model.process, fit.parameter_vectors, fit.data, fit.seed)
    if result.p_value < misfit.FALSE_ALARM_RATE:
        size = f"p = {result.p_value:.2g}" if result.p_value > 1e-6 else "p < 1e-6"
        advice = "The estimates may be biased."
        if is_built_in(fit.model.process):
            advice += " For a table of your own use `audit`, which estimates every coefficient."
        yield (
            f"The table does not look like the {fit.process} process: {result.worst} (predictive "
            f"check, {size}). {advice}"
        )
