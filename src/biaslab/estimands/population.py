"""Population rates, gaps and best-classifier measures, by quadrature."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr

from biaslab.models.population import Group, Population, legendre

GAPS = ("gap", "gap_features", "gap_direct", "gap_noise")
RATES_AND_GAPS = ("rate_0", "rate_1", *GAPS)
FINE, COARSE = 256, 24  # quadrature nodes, for one setting and for thousands of posterior draws
LINK_REACH = {"probit": 9.0, "logit": 18.0}  # past this, a link's tail is below 1e-7
TERMS_AT_A_TIME = 15_000


def _confusion(group: Group, nodes: int) -> np.ndarray:
    """P(T > 0 is predicted, clean label), indexed [predicted, label, setting]."""
    distances, weights = legendre(0.0, LINK_REACH[group.link.name], nodes)
    mistaken = weights * group.link.tail(distances, np) / np.sqrt(2 * np.pi)

    def side(mean: np.ndarray) -> list[np.ndarray]:
        centre, sd = (part.reshape(-1, 1) for part in np.broadcast_arrays(mean, group.sd))
        step = TERMS_AT_A_TIME // nodes
        wrong = np.concatenate(
            [
                np.exp(-0.5 * ((distances - centre[part]) / sd[part]) ** 2) @ mistaken
                for part in (slice(at, at + step) for at in range(0, len(centre), step))
            ]
        ).reshape(mean.shape)
        parts = (ndtr(mean / group.sd) - wrong / group.sd, wrong / group.sd)
        return [(group.weight * part).sum(-1) for part in parts]

    return np.array([side(-group.mean), side(group.mean)[::-1]]).clip(0, 1)


def _share(part: np.ndarray, whole: np.ndarray, limit: Any) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros_like(whole) + limit, where=whole > 0)


def population_values(
    population: Population, values: Mapping[str, Any], group_share: float = 0.5, nodes: int = FINE
) -> dict[str, np.ndarray]:
    """Every population quantity, for each of the parameter settings in `values`."""
    arrays = np.broadcast_arrays(*(np.reshape(value, (-1, 1)) for value in values.values()))
    groups = [
        population(level, nodes, **dict(zip(values, arrays, strict=True))) for level in (0, 1)
    ]
    found = {}
    for level, group in enumerate(groups):
        clean, flip = _confusion(group, nodes), np.ravel(group.flip)
        selected = found[f"selection_rate_{level}"] = clean[1].sum(0)
        observed = (1 - flip) * clean + flip * clean[:, ::-1]
        found[f"rate_{level}"], found[f"rate_clean_{level}"] = (
            observed[:, 1].sum(0),
            clean[:, 1].sum(0),
        )
        for labels, cells in (("clean", clean), ("observed", observed)):
            found[f"accuracy_{labels}_{level}"] = cells[0, 0] + cells[1, 1]
            # A label too rare for floating point arises only where every prediction is the same.
            found[f"tpr_{labels}_{level}"] = _share(cells[1, 1], cells[:, 1].sum(0), selected)
            found[f"fpr_{labels}_{level}"] = _share(cells[1, 0], cells[:, 0].sum(0), selected)
    for name in ("accuracy_clean", "accuracy_observed"):
        found[name] = (1 - group_share) * found[f"{name}_0"] + group_share * found[f"{name}_1"]

    without_direct = groups[1]._replace(mean=groups[1].mean - groups[1].direct)
    gap = found["rate_1"] - found["rate_0"]
    gap_clean = found["rate_clean_1"] - found["rate_clean_0"]
    gap_direct = found["rate_clean_1"] - _confusion(without_direct, nodes)[:, 1].sum(0)
    return {
        "rate_0": found.pop("rate_0"),
        "rate_1": (rate_1 := found.pop("rate_1")),
        "gap": gap,
        "ratio": _share(rate_1, rate_1 - gap, np.nan),
        "gap_features": gap_clean - gap_direct,
        "gap_direct": gap_direct,
        "gap_noise": gap - gap_clean,
        "gap_clean": gap_clean,
        **dict(sorted(found.items())),
    }
