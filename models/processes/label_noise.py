"""Label noise around any process: each group's labels are recorded wrongly at rates of its own."""

import functools
from dataclasses import replace
from typing import Any

import numpyro
from numpyro.distributions import Uniform
from numpyro.primitives import Messenger

from biaslab._core.errors import InputError, listing
from biaslab._core.types import Array, Message
from biaslab.models.distributions.label import Label, certain
from biaslab.models.population import Group, Population
from biaslab.models.process import Process
from biaslab.models.roles import required

from .catalogue import NOISE_DEFAULTS, WITH_NOISE

PRIOR = Uniform(0.0, 1.0)
MOST_GROUPS = 20

Rates = tuple[dict[int, Array], dict[int, Array]]  # of false positives and negatives, by group


class _misrecord(Messenger):
    """Hides the outcome's site under another name, and keeps what `record` needs.

    Where `may_merge`, one of our own labels takes the errors into its distribution instead, which
    leaves fits no hidden variable to sum over.
    """

    def __init__(self, inner: Process, rates: Rates, hidden: str, may_merge: bool) -> None:
        self.group, self.outcome = str(inner.roles.group), str(inner.roles.outcome)
        self.rates, self.hidden, self.may_merge = rates, hidden, may_merge
        self.values: dict[str, Array] = {}
        super().__init__()

    def process_message(self, msg: Message) -> None:
        if msg["type"] in ("sample", "deterministic") and msg["name"] == self.outcome:
            if self.may_merge and isinstance(msg["fn"], Label):
                msg["fn"] = msg["fn"].misrecorded(*self._rates_by_row())
            else:
                msg["name"] = self.hidden

    def postprocess_message(self, msg: Message) -> None:
        if msg["type"] in ("sample", "deterministic"):
            self.values[msg["name"]] = msg["value"]

    def _rates_by_row(self) -> list[Any]:
        A = self.values[self.group]
        return [sum(rate * (level == A) for level, rate in kind.items()) for kind in self.rates]

    def record(self, n: int) -> None:
        if self.hidden in self.values:
            label = Label(certain(self.values[self.hidden]), *self._rates_by_row())
            with numpyro.plate("recorded rows", n):
                numpyro.sample(self.outcome, label)


def _model(
    inner: Process, levels: range, hidden: str, n: int = 1000, latent: bool = False, **options: Any
) -> None:
    """P(Y = 1) is fp for a negative label and 1 - fn for a positive one, by group."""
    fp = {level: numpyro.sample(f"fp{level}", PRIOR) for level in levels}
    fn = {level: numpyro.sample(f"fn{level}", PRIOR) for level in levels}
    # In a vetted process, nothing depends on the outcome.
    with (recorder := _misrecord(inner, (fp, fn), hidden, inner.vetted and not latent)):
        (inner.revealed if latent else inner).call(n, **options)
    recorder.record(n)


def _population(inner: Population, A: int, nodes: int, **values: Any) -> Group:
    rates = {name: values.pop(name) for name in NOISE_DEFAULTS}
    return inner(A, nodes, **values).misrecorded(rates[f"fp{A}"], rates[f"fn{A}"])


@functools.cache  # one object for each process, so that compiled code is shared
def misrecorded_process(inner: Process) -> Process:
    """The work of `with_label_noise`, which documents it."""
    group, outcome = required(inner, "group"), required(inner, "outcome")
    levels = _levels(inner, group)
    if not inner.sites[outcome].may_be_label:
        raise InputError(f"Label noise needs a 0/1 outcome, which {outcome} is not.")
    rates = {
        f"{kind}{level}": NOISE_DEFAULTS[f"{kind}{min(position, 1)}"]
        for position, level in enumerate(levels)
        for kind in ("fp", "fn")
    }
    hidden = "Y_before_noise" if inner.roles.clean_outcome else "Y_clean"
    if taken := sorted({*rates, hidden} & {*inner.revealed.sites, *inner.options}):
        raise InputError(
            f"Label noise needs the names {listing(taken)}, which the {inner.name} process has."
        )
    return replace(
        inner,
        name=inner.name + WITH_NOISE,
        model=functools.partial(_model, inner, levels, hidden),
        parameters={**inner.parameters, **rates},
        hidden=(*inner.hidden, hidden),
        features=inner.feature_sites,
        clean_outcome=inner.roles.clean_outcome or hidden,
        blocks=(),
        start=None,
        population=inner.population and functools.partial(_population, inner.population),
    )


def _levels(process: Process, group: str) -> range:
    site = process.sites[group]
    if site.shape or not site.discrete or not site.high - site.low < MOST_GROUPS:
        raise InputError(
            f"Label noise has rates for each group, so {group} must be drawn from a distribution "
            f"with at most {MOST_GROUPS} levels, such as a Bernoulli or a Categorical."
        )
    return range(int(site.low), int(site.high) + 1)
