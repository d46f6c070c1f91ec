"""Saved audits: netCDF with the draws, and a JSON record of the summary."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from biaslab.estimands.comparisons import Unit
from biaslab.estimands.summaries import plain
from biaslab.io import netcdf
from biaslab.io.files import PathLike

from .summary import Impact, Sensitivity, Summary

if TYPE_CHECKING:
    from xarray import DataTree

FORMAT = netcdf.Format("audit", version=3, sealed_since=1)


class Stored(NamedTuple):
    draws: dict[str, np.ndarray]
    coefficients: dict[str, np.ndarray]
    summary: Summary
    sensitivity: Sensitivity | None


def labelled(
    draws: Mapping[str, np.ndarray], coefficients: Mapping[str, np.ndarray], summary: Summary
) -> "DataTree":
    """The draws as a tree of labelled arrays, in which the reference has no contrasts."""
    estimands, levels = summary.estimands, list(summary.groups)
    posterior = {
        name: values[..., 1:] if estimands[name].contrast else values
        for name, values in draws.items()
    }
    dims = {name: ["contrast" if estimands[name].contrast else "group"] for name in draws}
    if coefficients:
        posterior["beta"], dims["beta"] = np.stack(list(coefficients.values()), -1), ["covariate"]
    coords = {"group": levels, "contrast": levels[1:], "covariate": list(coefficients)}
    return netcdf.data_tree({"posterior": posterior}, dims, coords)


def write(stored: Stored, path: PathLike) -> None:
    record = {
        "summary": vars(stored.summary)
        | {"impact": [row._asdict() for row in stored.summary.impact]},
        "covariates": list(stored.coefficients),
        "sensitivity": [table.to_dict("list") for table in stored.sensitivity or ()],
    }
    tree = labelled(stored.draws, stored.coefficients, stored.summary)
    netcdf.save(path, FORMAT, tree, plain(record))


def read(contents: netcdf.Contents) -> Stored:
    draws, record = dict(contents.groups["posterior"]), contents.record
    beta = np.moveaxis(draws.pop("beta", np.empty(0)), -1, 0)
    impact = [Impact(**row) for row in record["summary"]["impact"]]
    summary = dataclasses.replace(Summary(**record["summary"]), impact=impact)
    for name, values in draws.items():
        if (estimand := summary.estimands[name]).contrast:
            # The reference against itself is not stored: it is 1 for a ratio, and otherwise 0.
            draws[name] = np.insert(values, 0, estimand.unit is Unit.RATIO, axis=-1)
    sensitivity = None
    if record["sensitivity"]:
        grid, tipping_points = map(pd.DataFrame, record["sensitivity"])
        figures = dict.fromkeys(("gamma", "sd", "lower", "upper"), float)
        sensitivity = Sensitivity(grid.astype(figures), tipping_points.astype({"rate": float}))
    return Stored(draws, dict(zip(record["covariates"], beta, strict=True)), summary, sensitivity)
