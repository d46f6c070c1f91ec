"""The audit's regression with each row's chance as its outcome, at every draw of the chances."""

import numpy as np

from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import Coupling, dense
from biaslab.auditing.regression.fitting import Coefficients, Method
from biaslab.auditing.regression.fractional import solved
from biaslab.models.distributions.label import Link

from .chances import Chances

RAREST = 1e-9


def projected(chances: Chances, domain: Domain, X: np.ndarray, method: Method) -> Coefficients:
    """It is solved once, at the mean chances, and then moved by each draw's totals."""
    solution, link = solved(method.link, domain, X, chances.mean), Link(method.link)
    generator, cells = method.generator("projection"), domain.groups
    gains, influences = map(solution.times_rows, (solution.gain, solution.residual))
    of_cases, *imputing = chances.shifts(domain, [domain.by_group(1.0 * domain.among), *gains])
    sampling = domain.errors(influences, chances.coupling, generator, method.size)
    of_the_prior = generator.standard_normal((method.size, len(solution.coefficients)))
    totals = np.hstack(imputing) + np.hstack(sampling) + of_the_prior @ solution.prior_root
    draws = solution.coefficients + totals @ solution.response

    # A cell's level is not linear in its share of cases p. With f the link's density, add
    #     (f(a) (F^-1(p) - a) - (p - mean p)) / (the cell's mean density),  where a = F^-1(mean p)
    usual = np.nan_to_num(domain.mean(chances.mean), nan=0.5).clip(RAREST, 1 - RAREST)
    change = of_cases / domain.total.clip(1e-300)
    bent = link.quantile((usual + change).clip(RAREST, 1 - RAREST)) - link.quantile(usual)
    slope = np.nan_to_num(domain.mean(link.density(solution.scores.clip(-30, 30))), nan=1)
    draws[:, :cells] += (link.density(link.quantile(usual)) * bent - change) / slope

    coupling = None
    if not domain.survey.is_simple:
        weighted = np.hstack(list(map(dense, influences))) * domain.survey.weight[:, None]
        coupling = Coupling(weighted, totals - totals.mean(0), np.cov(totals.T))
    levels, slopes = np.split(draws.reshape(*method.shape, -1), [cells], -1)
    return Coefficients(levels, slopes, coupling)
