"""Each row's chance of being a true case, and weighted sums of those chances at every draw."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from biaslab._core.threads import in_threads
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.linearisation import Coupling, Influence, by_group, dense
from biaslab.auditing.regression.fitting import Diagnostics
from biaslab.auditing.regression.subsampling import TOLERANCE_IF_IMPUTED, totals_by_sample
from biaslab.inference import Rows, distinct_rows, in_row_chunks

# (some rows' columns, parameters by draw) -> their chances, as (rows, draws)
Model: TypeAlias = Callable[[Mapping[str, np.ndarray], np.ndarray], np.ndarray]
DRAWS_FOR_THE_MEAN = 64
CHANCES_AT_ONCE = 2**18


class Chances:
    """A model of the true labels, with draws of its parameters.

    Attributes:
        mean: Each row's chance, averaged over the draws.
        coupling: How the draws go with the error of having sampled these people.
        diagnostics: Of the fit that gave the draws.
        error_rates: Draws (draws, error, group), if the model gives each group constant rates.
    """

    def __init__(
        self,
        model: Model,
        columns: Mapping[str, np.ndarray],
        draws: np.ndarray,
        coupling: Coupling | None,
        diagnostics: Diagnostics,
        error_rates: np.ndarray | None = None,
    ) -> None:
        self.coupling, self.diagnostics, self.error_rates = coupling, diagnostics, error_rates
        self._model, self._draws = model, np.vstack([draws.mean(0), draws])
        rows = Rows.of(columns)
        first = self._place = np.arange(len(rows.weights))
        if rows.repeats_often:
            first, self._place = distinct_rows(list(columns.values()))
            columns = {name: values[first] for name, values in columns.items()}
        self._columns = columns
        some = draws[:: max(len(draws) // DRAWS_FOR_THE_MEAN, 1)]

        def moments(rows: slice) -> np.ndarray:
            chances = model({name: values[rows] for name, values in columns.items()}, some)
            return np.array([chances.mean(1), chances.var(1)], float)

        chunks = in_row_chunks(moments, len(first), CHANCES_AT_ONCE // len(some))
        mean, self._variances = np.hstack(list(chunks))
        self.mean = mean[self._place]

    def shifts(self, domain: Domain, values: Sequence[Influence]) -> list[np.ndarray]:
        """For each array (rows, totals), draws of  sum(weight * value * (chance - mean chance))."""
        merge = by_group(domain.weights, self._place, len(self._variances)).T.tocsr()
        sizes, merged = merge.sum(1), [merge @ part for part in values]
        strata = np.zeros(len(sizes), int)
        strata[self._place[domain.among]] = domain.group[domain.among]
        present = np.flatnonzero(sizes)

        def totals(rows: Rows, draws: np.ndarray) -> np.ndarray:
            def of_chunk(chunk: slice) -> np.ndarray:
                places, factors = rows.columns["place"][chunk], rows.weights[chunk]
                chances = self._model({n: v[places] for n, v in self._columns.items()}, draws)
                scaled = (sparse.diags_array(factors) @ part[places] for part in merged)
                return np.vstack([_product(part, chances) for part in scaled]).T

            size = max(CHANCES_AT_ONCE // len(draws), 256)
            chunks = [slice(at, at + size) for at in range(0, max(len(rows.weights), 1), size)]
            return sum(in_threads(of_chunk, chunks), np.zeros(1))

        # An error is small beside the draws' spread, or beside the noise of the labels themselves.
        noise = domain.weights * domain.survey.weight * abs(self.mean * (1 - self.mean))
        floor = np.concatenate([(part**2).T @ noise for part in values])

        def closeness(rough: np.ndarray) -> Callable[[np.ndarray], bool]:
            limits = TOLERANCE_IF_IMPUTED**2 * (rough.var(0) + floor) + 1e-20
            return lambda errors: bool(((errors**2).mean(0) <= limits).all())

        rows = Rows.of({"group": strata[present], "place": present})
        need = (sizes * np.sqrt(self._variances))[present]
        found = totals_by_sample(totals, rows, self._draws, lambda: need, closeness)[1:]
        found -= np.concatenate([part.T @ (domain.weights * self.mean) for part in values])
        return np.split(found, np.cumsum([part.shape[1] for part in values[:-1]], dtype=int), 1)


def _product(values: Influence, chances: np.ndarray) -> np.ndarray:
    return dense(values.T.astype(chances.dtype) @ chances)
