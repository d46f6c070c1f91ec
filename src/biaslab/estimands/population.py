"""Population rates, gaps and best-classifier measures, by quadrature."""

import numpy as np
from scipy.special import ndtr

from biaslab._core.errors import InputError
from biaslab._core.types import Array, Setting
from biaslab.models.population import Group, Population, legendre
from biaslab.models.process import Process

from .fairness import ClassifierRates, Outcomes, Quantities, classifier_values, rates_and_gaps

FINE, COARSE = 256, 24  # quadrature nodes, for one setting and for thousands of posterior draws
LINK_REACH = {"probit": 9.0, "logit": 18.0}  # past this, a link's tail is below 1e-7
NORMAL_REACH = 6.0  # the same for a normal's tail, in standard deviations
TERMS_AT_A_TIME = 15_000
GROUPS = ("0", "1")


def _mistakes(group: Group, centre: np.ndarray, sd: np.ndarray, nodes: int) -> np.ndarray:
    """P(T > 0 and the label is 0), for T normal with each centre and sd."""
    reach = LINK_REACH[group.link.name]
    if sd.min() < 1:  # so narrow a density could slip between nodes that all settings share
        low, high = ((centre + side * NORMAL_REACH * sd).clip(0, reach) for side in (-1, 1))
        distances, weights = legendre(low, high, nodes)
    else:
        distances, weights = legendre(0.0, reach, nodes)
    mistaken = weights * group.link.tail(distances, np) / np.sqrt(2 * np.pi)
    return np.vecdot(np.exp(-0.5 * ((distances - centre) / sd) ** 2), mistaken) / sd[:, 0]


def _confusion(group: Group, nodes: int) -> np.ndarray:
    """P(T > 0 is predicted, clean label), indexed [predicted, label, setting]."""

    def side(mean: np.ndarray) -> list[Array]:
        """The chances that T with this mean is positive and that the label is 1, and then 0."""
        centre, sd = (part.reshape(-1, 1) for part in np.broadcast_arrays(mean, group.sd))
        step = TERMS_AT_A_TIME // nodes
        chunks = (slice(start, start + step) for start in range(0, len(centre), step))
        wrong = np.concatenate([_mistakes(group, centre[rows], sd[rows], nodes) for rows in chunks])
        wrong = wrong.reshape(mean.shape)
        return [(group.weight * part).sum(-1) for part in (ndtr(mean / group.sd) - wrong, wrong)]

    return np.array([side(-group.mean), side(group.mean)[::-1]]).clip(0, 1)


def _as_recorded(clean: np.ndarray, group: Group) -> np.ndarray:
    rates = np.stack(np.broadcast_arrays(group.false_positive, group.false_negative))
    mistaken = rates.reshape(2, -1) * clean
    return clean - mistaken + mistaken[:, ::-1]


def _rates(cells: np.ndarray) -> ClassifierRates:
    """The rates, with the selection rate in place of one whose denominator underflows.

    A label is that rare only where every prediction is the same, and there the two are equal.
    """
    rates = ClassifierRates.of(cells)
    tpr, fpr = (np.where(np.isnan(x), rates.selection_rate, x) for x in (rates.tpr, rates.fpr))
    return rates._replace(tpr=tpr, fpr=fpr)


def _population_values(
    population: Population, values: Setting, group_share: float, nodes: int
) -> Quantities:
    arrays = np.broadcast_arrays(*(np.reshape(value, (-1, 1)) for value in values.values()))
    groups = [
        population(level, nodes, **dict(zip(values, arrays, strict=True))) for level in (0, 1)
    ]
    clean = np.array([_confusion(group, nodes) for group in groups])
    observed = np.array(list(map(_as_recorded, clean, groups)))
    _, compared = groups
    without_direct = compared._replace(mean=compared.mean - compared.direct)
    indirect = np.array([clean[0], _confusion(without_direct, nodes)])
    outcomes = Outcomes(*(cells[:, :, 1].sum(1) for cells in (observed, clean, indirect)))
    shares = np.array([[1 - group_share], [group_share]])
    best = classifier_values(_rates(clean), _rates(observed), shares, GROUPS)
    return rates_and_gaps(outcomes, GROUPS) | best


def values_at(process: Process, setting: Setting, nodes: int = FINE) -> Quantities:
    """Every population quantity, for parameters that may each be an array of values."""
    if process.population is None:
        raise InputError(
            f"The {process.name} process has no quadrature, which the posterior of its rates and "
            "gaps needs. `truth` gives them at any one setting, and `audit` estimates them."
        )
    parameters = {name: setting[name] for name in process.parameters}
    return _population_values(process.population, parameters, process.group_share(setting), nodes)
