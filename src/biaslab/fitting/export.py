"""A fit in the groups that ArviZ expects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from biaslab._core.errors import InputError
from biaslab._core.resources import require_memory
from biaslab.inference.density import pointwise, prior
from biaslab.inference.density.factors import factors_of
from biaslab.inference.samplers.base import CHAINS
from biaslab.io import netcdf
from biaslab.models.roles import response_of

from .columns import informative_rows
from .fitted import FittedModel

if TYPE_CHECKING:
    from xarray import DataTree

Arrays = dict[str, np.ndarray]


def column_dimensions(data: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    return {name: ["row", f"{name}_column"][: column.ndim] for name, column in data.items()}


def to_arviz(
    fit: FittedModel,
    *,
    log_likelihood: bool | str,
    log_prior: bool,
    posterior_predictive: bool,
    with_prior: bool,
) -> "DataTree":
    response = response_of(fit.source) if fit.source else None
    observed = [response] if response else list(fit.data)
    groups: dict[str, Mapping[str, np.ndarray]] = {
        "posterior": fit.draws,
        "sample_stats": _sample_stats(fit),
        "observed_data": {name: fit.data[name] for name in observed},
        "constant_data": {
            name: column for name, column in fit.data.items() if name not in observed
        },
    }
    dims = column_dimensions(fit.data)
    if log_likelihood:
        groups["log_likelihood"] = _log_likelihood(fit, whole=log_likelihood == "all")
        terms = {name: ["row"] for name in groups["log_likelihood"]}
        dims = terms | dims
    if posterior_predictive:
        groups["posterior_predictive"] = _predictive_draws(fit, fit.parameter_vectors, CHAINS)
    if log_prior:
        groups["log_prior"] = _by_chain(prior.log_priors(fit.model, fit.parameter_vectors), CHAINS)
    if with_prior:
        model, vectors = fit.model, fit.parameter_vectors
        drawn = fit.prior_draws[: len(vectors)]
        groups["prior"] = model.process.unpack(drawn[None], list(fit.draws))
        if posterior_predictive:
            free = drawn[:, : len(model.free_index)]
            groups["prior_predictive"] = _predictive_draws(
                fit, model.with_fixed(free, vectors[0]), 1
            )
    return netcdf.for_arviz(netcdf.data_tree(groups, dims))


def _sample_stats(fit: FittedModel) -> Mapping[str, np.ndarray]:
    sample = fit.sample
    if sample.stats or sample.sampler in ("hmc", "nuts"):
        return sample.stats
    # An independence sampler takes no steps that could diverge.
    moved = np.diff(sample.draws, axis=1, prepend=np.nan) != 0
    return {"diverging": np.zeros(moved.shape[:2], bool), "accepted": moved.all(-1)}


def _log_likelihood(fit: FittedModel, whole: bool) -> Arrays:
    function = pointwise.split_log_likelihood if whole else pointwise.log_likelihood
    terms = _by_chain(_over_rows(fit, function, fit.parameter_vectors), CHAINS)
    # ArviZ 1 refuses a row whose log likelihood is the same in every draw, as it is in the linear
    # process's group 0. A tiny jitter gets such rows through.
    for values in terms.values():
        values *= 1 + 1e-10 * np.random.default_rng(0).random((*values.shape[:2], 1))
    return terms


def _predictive_draws(fit: FittedModel, vectors: np.ndarray, chains: int) -> Arrays:
    """The outcome, simulated anew for each row and each vector of parameters."""
    if not response_of(fit.known_process):
        raise InputError(
            f"Say which column of the {fit.process} process to predict, with `outcome=`. It must "
            "be a sample site."
        )
    return _by_chain(_over_rows(fit, pointwise.replica, vectors), chains)


def _by_chain(arrays: Arrays, chains: int) -> Arrays:
    return {name: array.reshape(chains, -1, *array.shape[1:]) for name, array in arrays.items()}


def _over_rows(fit: FittedModel, function: pointwise.RowFunction, vectors: np.ndarray) -> Arrays:
    process = fit.known_process
    if not factors_of(process).independent_rows:
        raise InputError(
            f"Rows of the {fit.process} process have no likelihood of their own, since its density "
            "uses n or several rows at once. If it standardises a column, do that beforehand."
        )
    what = f"A value for each of {fit.n:,} rows and {len(vectors):,} draws"
    require_memory(24 * fit.n * len(vectors), what, "Fit fewer rows, or keep fewer draws.")
    columns = informative_rows(process, fit.data).columns
    generator = np.random.default_rng([fit.seed, 2])
    return pointwise.over_rows(function, process, vectors, columns, generator)
