"""Statistics of rows that each stand for several people, as if those rows were repeated."""

from collections.abc import Callable

import numpy as np
from formulaic.transforms import basis_spline
from numpy.typing import ArrayLike

from .comparisons import Operand


def _mean(x: np.ndarray, counts: np.ndarray) -> float:
    return counts @ x / counts.sum()


def _variance(x: np.ndarray, counts: np.ndarray, ddof: float) -> float:
    return counts @ (x - _mean(x, counts)) ** 2 / (counts.sum() - ddof)


def _quantile(x: np.ndarray, counts: np.ndarray, q: ArrayLike = 0.5) -> np.ndarray:
    order, place = np.argsort(x), np.asarray(q) * (counts.sum() - 1)
    below, above = (
        x[order[np.searchsorted(np.cumsum(counts[order]), rank, side="right")]]
        for rank in (np.floor(place), np.ceil(place))
    )
    return below + (above - below) * (place % 1)


# Each takes the known values and their counts. pandas and NumPy differ in their default ddof.
STATISTICS: dict[str, Callable[..., Operand]] = {
    "mean": _mean,
    "average": _mean,
    "median": _quantile,
    "quantile": _quantile,
    "percentile": lambda x, counts, q: _quantile(x, counts, np.asarray(q) / 100),
    "var": _variance,
    "std": lambda x, counts, ddof: _variance(x, counts, ddof) ** 0.5,
    "sum": lambda x, counts: counts @ x,
    "count": lambda x, counts: counts.sum(),
    "len": lambda x, counts: counts.sum(),
    "min": lambda x, _: x.min(),
    "max": lambda x, _: x.max(),
}


def _scale(
    x: np.ndarray,
    counts: np.ndarray,
    center: bool | float = True,
    scale: bool | float = True,
    ddof: float = 1,
) -> np.ndarray:
    x = x - (_mean(x, counts) if center is True else center)
    return x / (np.sqrt(counts @ x**2 / (counts.sum() - ddof)) if scale is True else scale or 1)


def _standardize(
    x: np.ndarray,
    counts: np.ndarray,
    center: bool | float = True,
    rescale: bool | float = True,
    ddof: float = 0,
) -> np.ndarray:
    return _scale(x, counts, center, rescale, ddof)


def _poly(
    x: np.ndarray, counts: np.ndarray, degree: int = 1, raw: bool = False
) -> np.ndarray | dict[str, np.ndarray]:
    if raw:
        return np.vander(x, degree + 1, increasing=True)[:, 1:]
    powers = np.vander(_scale(x, counts), degree + 1, increasing=True)
    triangle = np.linalg.qr(powers * np.sqrt(counts)[:, None]).R
    basis = np.linalg.solve(triangle.T, powers.T).T * np.sign(triangle.diagonal())
    return {str(power): basis[:, power] for power in range(1, degree + 1)}


def _spline(
    x: np.ndarray, counts: np.ndarray, df: int | None = None, **options: Operand
) -> Operand:
    if df is not None:
        inner = df - options.get("degree", 3) - options.get("include_intercept", False)
        options["knots"] = _quantile(x, counts, np.linspace(0, 1, inner + 2)[1:-1]).tolist()
    return basis_spline(x, **options)


# The formula's transforms that learn from the rows. Natural splines go by distinct values alone.
TRANSFORMS: dict[str, Callable[..., Operand]] = {
    "center": lambda x, counts: _scale(x, counts, scale=False),
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
    "bs": _spline,
}
# These give each row a value that depends on the other rows.
ACROSS_ROWS = {"argsort", "diff", "duplicated", "lag", "pct_change", "qcut", "rank", "shift"}
ACROSS_ROWS |= {"cummax", "cummin", "cumprod", "cumsum"}
