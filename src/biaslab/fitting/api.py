"""The `fit` function."""

from typing import Any

import numpy as np

from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new, versions
from biaslab._core.types import Setting
from biaslab.estimands.quantities import derived_draws
from biaslab.estimands.summaries import plain
from biaslab.inference import engine
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process

from .columns import informative_rows, observe
from .result import Fit


@unambiguous
def fit(
    process: str | Process,
    table: object,
    *,
    priors: Setting | None = None,
    fixed: Setting | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    target_accept: float | None = None,
    seed: int | None = None,
    sheet: str | None = None,
    **options: Any,
) -> Fit:
    """Estimate the parameters of a process from a table, by MCMC.

    The table is assumed to come from the process, and must have its columns. To compare groups in
    real data, use `audit` instead.

    Args:
        process: The name of a built-in process, such as "noisy" or "selected+noise", or a `Process`
            of your own.
        table: A pandas or Polars data frame, or the path of a file, such as CSV, Parquet or xlsx.
        priors: Priors to use instead of the defaults, by parameter. Each is a NumPyro distribution,
            or text such as "Beta(1, 9)".
        fixed: The values of parameters that are known, and so are not estimated.
        sampler: "auto" chooses among "grid", "tempered", "laplace", "mixture" and "hmc". You can
            name one of those, or "nuts" for NumPyro's own NUTS.
        draws: The draws to keep in each of four chains. The sampler aims at a bulk effective sample
            size (ESS) of half of all the draws.
        target_accept: The acceptance rate that "hmc" or "nuts" aims at. Nearer 1, their steps are
            smaller and diverge less often. By default "hmc" raises it for as long as its chains
            diverge.
        seed: The seed of all random numbers. If you give none, one is drawn and kept in the result.
        sheet: The sheet to read, if several sheets of a workbook have the columns.
        **options: The options of the process, such as `share`. An option that you leave out takes
            the value that `simulate` recorded in the frame or Parquet file, or else its default.

    Returns:
        A `Fit`. Check its `warnings`, and then read its `summary()`.

    Raises:
        InputError: If the table or an argument cannot be used. The message says why.
    """
    process, seed = resolve(process), seed_or_new(seed)
    effort = engine.checked_effort(draws, sampler, target_accept)
    if given := [name for name in options if name in process.parameters]:
        raise InputError(f"fit infers {given[0]}. If its value is known, give it in `fixed`.")
    process, data = observe(process, table, sheet, options)
    model, vector = checked_model(process, priors, fixed)
    posterior = Posterior(model, vector, informative_rows(process, data))
    (sample,) = engine.sample(posterior, [np.random.default_rng(seed)], effort)
    if not np.isfinite(sample.draws).all():
        raise InputError(f"The {process.name} process, as set up, gives this table probability 0.")
    values = np.concatenate([sample.draws, derived_draws(model, vector, sample.draws)], axis=-1)
    by_site = process.unpack(values, model.free + model.derived)
    return Fit(
        process=process.name,
        seed=seed,
        priors={name: prior.text for name, prior in model.priors},
        fixed=plain(process.checked_values(fixed)),
        options={} if process.vetted else plain(process.options),
        versions=dict(versions()),
        draws={name: array.copy() for name, array in by_site.items()},
        derived=list(model.derived),
        data=data,
        sample=sample,
        source=process,
        given_priors=dict(priors or {}),
    )
