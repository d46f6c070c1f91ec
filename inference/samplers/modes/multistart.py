"""Finding each table's modes by multistart optimisation, from points spread over the prior.

Each start is first optimised on a sample of the rows. It is then scattered over what that sample
leaves uncertain, and optimised again on all rows, where one mode may turn out to be two.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.model import Model
from biaslab.inference.density.posterior import ONLY_TABLE, TILE_ROWS, Posterior
from biaslab.inference.density.prior import prior_points, unconstrain
from biaslab.inference.samplers.student import normalised
from biaslab.models.block import Block

from .bfgs import Iterates, climb
from .newton import Mode, find_mode

FEW_PARAMETERS, MOST_PARAMETERS = 8, 300
FEW_STARTS, MANY_STARTS = 24, 48
NEGLIGIBLE = 1e-3  # of the mass
FAR_BELOW = 15.0  # in rough log mass; such an end is not worth Newton's method
NUDGE = 1e-3
SAME_MODE = 2.0  # standard deviations
VALLEY = 2.0  # how far the log density must dip between two points for them to be two modes


class ModeSearch(NamedTuple):
    """The modes that hold any mass, the largest first, with their shares by Laplace's method.

    They are points of `posterior`, which is recentred if the model is hierarchical. A `simple`
    search has one such mode, which many starts reached, and shows no sign of unseen ones.
    """

    posterior: Posterior
    modes: list[Mode]
    shares: np.ndarray
    simple: bool = False
    doubt: str = ""

    @property
    def centres(self) -> np.ndarray:
        return np.array([mode.point for mode in self.modes])

    @property
    def axes(self) -> np.ndarray:
        return np.array([mode.axes for mode in self.modes])


def searchable(model: Model) -> bool:
    declared = model.process.start is not None
    return model.factors.separable and (declared or model.size <= MOST_PARAMETERS)


def search_modes(posterior: Posterior) -> list[ModeSearch]:
    """Search each table once, and keep the result for every sampler that asks."""
    tables = [posterior.table(index) for index in range(posterior.rows.tables)]
    if not all("modes" in table.findings for table in tables):
        model = posterior.model
        if model.children:
            searches = [_from_many_starts(_recentred(table))[0] for table in tables]
        elif model.process.start is not None:
            searches = [
                ModeSearch(table, [find_mode(table)], np.ones(1), simple=True) for table in tables
            ]
        else:
            searches = _from_many_starts(posterior)
        for table, search in zip(tables, searches, strict=True):
            table.findings["modes"] = search
    return [table.findings["modes"] for table in tables]


def _starts(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Starting points, the first at the prior's median, and the prior's spread (at least 1)."""
    model = replace(posterior.model, recentred=False)
    draws = prior_points(model, posterior.fixed[: len(model.process.scalar_names)]).copy()
    sizes = list(map(math.prod, model.point_shapes.values()))
    standardised = np.repeat([name in model.children for name in model.free], sizes)
    draws[:, standardised] = np.random.default_rng(0).standard_normal(
        (len(draws), standardised.sum())
    )
    low, middle, high = np.quantile(draws[:512], [0.16, 0.5, 0.84], axis=0)
    count = FEW_STARTS if model.size <= FEW_PARAMETERS else MANY_STARTS
    # Wide priors start where the likelihood is flat, so the starts take turns to lie nearer in.
    reach = np.append(0, np.resize([1, 0.5, 1, 0.15], count - 1))[:, None]
    return middle + reach * (draws[:count] - middle), np.maximum((high - low) / 2, 1)


def _from_many_starts(posterior: Posterior) -> list[ModeSearch]:
    rows, (starts, units) = posterior.rows, _starts(posterior)
    tables = np.repeat(np.arange(rows.tables), len(starts))
    covariances = np.tile(np.diag(units**2), (len(tables), 1, 1))
    iterates = Iterates(
        tables, np.tile(starts, (rows.tables, 1)), np.zeros(len(tables)), covariances
    )

    sample = rows.evenly_spaced(TILE_ROWS * math.ceil(posterior.model.size / FEW_PARAMETERS))
    iterates = climb(posterior.with_rows(sample), iterates, units)
    variances, axes = np.linalg.eigh(iterates.covariances / np.outer(units, units))
    noise = np.tile(np.random.default_rng(0).standard_normal(starts.shape), (rows.tables, 1))
    scatter = units * np.einsum("kij,kj->ki", axes, np.sqrt(variances.clip(0, 1)) * noise)
    shares = (np.diff(sample.bounds) / np.diff(rows.bounds))[tables, None, None]
    scattered = iterates._replace(
        points=iterates.points + scatter, covariances=shares * iterates.covariances
    )
    iterates = climb(posterior, scattered, units)
    return [
        _modes_among(posterior.table(table), iterates.of(tables == table), units)
        for table in range(rows.tables)
    ]


def _modes_among(posterior: Posterior, ends: Iterates, units: np.ndarray) -> ModeSearch:
    starts, ends = len(ends.points), ends.of(np.isfinite(ends.log_densities))
    if not len(ends.points):
        lost = Mode(_starts(posterior)[0][0], np.diag(units), -np.inf)
        return ModeSearch(posterior, [lost], np.ones(1), doubt="no search for a mode could start")
    masses = ends.log_densities + np.linalg.slogdet(ends.covariances).logabsdet / 2
    top = masses[ends.log_densities.argmax()]
    minor = (masses < top - FAR_BELOW) & (ends.log_densities < ends.log_densities.max() - FAR_BELOW)
    modes, hits = _distinct(
        posterior, ends.points[~minor][np.argsort(-ends.log_densities[~minor])], units
    )

    shares = normalised(
        np.array([mode.height + np.linalg.slogdet(mode.axes).logabsdet for mode in modes])
    )
    kept = [index for index in np.argsort(-shares) if shares[index] > NEGLIGIBLE]
    # Places that only one start reached foretell places that none did (Good, 1953).
    gaps = abs(ends.log_densities[minor, None] - ends.log_densities[minor])
    lone = hits.count(1) + ((gaps < 1).sum(1) == 1).sum() + starts - len(ends.points)
    spreads = np.linalg.solve(modes[kept[0]].axes, (ends.points - modes[kept[0]].point).T)
    shoulders = (np.linalg.norm(spreads, axis=0) > SAME_MODE) & (masses > top + np.log(NEGLIGIBLE))
    simple = (
        len(kept) == 1
        and not shoulders.any()
        and hits[kept[0]] >= starts / 4
        and lone <= starts / 12
    )
    rarely_reached = any(hits[index] < 3 for index in kept)
    doubt = f"fewer than 3 of {starts} starts reached one of its modes" if rarely_reached else ""
    return ModeSearch(
        posterior,
        [modes[index] for index in kept],
        shares[kept] / shares[kept].sum(),
        simple,
        doubt,
    )


def _distinct(
    posterior: Posterior, points: np.ndarray, units: np.ndarray
) -> tuple[list[Mode], list[int]]:
    """The modes that these points lie near, and how many lie near each."""
    modes, hits = list[Mode](), list[int]()
    while len(points):
        mode = find_mode(posterior, points[0], units)
        near = (
            np.linalg.norm(np.linalg.solve(mode.axes, (points - mode.point).T), axis=0) < SAME_MODE
        )
        near[0] = True
        known = next(
            (index for index, other in enumerate(modes) if _joined(posterior, mode, other)), None
        )
        if known is None:
            modes.append(mode)
            hits.append(int(near.sum()))
        else:
            hits[known] += int(near.sum())
        points = points[~near]
    return modes, hits


def _joined(posterior: Posterior, first: Mode, second: Mode) -> bool:
    if np.linalg.norm(np.linalg.solve(second.axes, first.point - second.point)) < SAME_MODE:
        return True
    between, _ = posterior.value_and_gradient(np.linspace(first.point, second.point, 10)[1:-1])
    return bool(between.min() > min(first.height, second.height) - VALLEY)


def _recentred(posterior: Posterior) -> Posterior:
    """Recentred by the likelihood's slope and curvature at the mode of the non-centred form."""
    model, none = posterior.model, np.zeros(posterior.model.size)
    (start, *_), units = _starts(posterior)
    non_centred = posterior.recentred(none, none)
    values = non_centred.constrain(find_mode(non_centred, start, units).point)
    (point,) = unconstrain(model, model.with_fixed(values, posterior.fixed))
    both = posterior.prior_and_likelihood(Block(model.free), posterior.tiles(), 12)

    def drops(steps: np.ndarray) -> np.ndarray:
        """The log likelihood's fall at a step up, and at a step down, along each axis."""
        points = point + np.vstack([none, np.diag(steps), -np.diag(steps)])
        here, *around = both(ONLY_TABLE, points[None])[0, :, 1]
        return here - np.reshape(around, (2, -1))

    with np.errstate(invalid="ignore", divide="ignore"):
        up, down = drops(none + NUDGE)
        precisions = (up + down) / NUDGE**2
        pulls = precisions * point + (down - up) / (2 * NUDGE)
        curved = np.isfinite(pulls) & (precisions > 1e-3)
        # A group whose outcomes are all alike is bounded on one side only, and is best non-centred.
        curved &= drops(np.where(curved, 4 / np.sqrt(precisions), 0)).min(0) > 1
    return posterior.recentred(np.where(curved, precisions, 0), np.where(curved, pulls, 0))
