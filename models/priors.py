"""Users' priors, given as NumPyro distributions or as text such as "Beta(1, 9)"."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from biaslab._core.checks import by_name, require_known
from biaslab._core.errors import InputError, listing
from biaslab._core.fingerprint import fingerprint
from biaslab._core.runtime import settings
from biaslab._core.types import Message, ModelFunction

from .process import Process
from .structure import bounds

FAMILIES = [
    "Beta",
    "Cauchy",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "Kumaraswamy",
    "Laplace",
    "Logistic",
    "LogNormal",
    "LogUniform",
    "Normal",
    "StudentT",
    "TruncatedCauchy",
    "TruncatedNormal",
    "Uniform",
    "Weibull",
]
TRUNCATED = (
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
)


@dataclass(frozen=True)
class Prior:
    """A distribution that compares by its description, so that equal priors compile once."""

    text: str
    distribution: dist.Distribution = field(compare=False)


PriorSet = tuple[tuple[str, Prior], ...]


class replace_priors(Messenger):
    """A handler that swaps priors, so that a model needs no argument for them."""

    def __init__(self, model: ModelFunction, priors: PriorSet) -> None:
        self.priors = dict(priors)
        super().__init__(model)

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["name"] in self.priors:
            prior, default = self.priors[msg["name"]].distribution, msg["fn"]
            msg["fn"] = prior.expand(default.shape()).to_event(len(default.event_shape))


def parse(text: str) -> dist.Distribution:
    """Read a family's name and literal numbers. Nothing is evaluated."""
    families = {name.lower(): name for name in FAMILIES}
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("write a family and its numbers, such as Beta(1, 9)")
        if call.func.id.lower() not in families:
            raise ValueError(f"the families are {listing(FAMILIES)}")
        numbers = [_literal(node) for node in call.args]
        named = {str(word.arg): _literal(word.value) for word in call.keywords}
        with settings(x64=True):
            family = getattr(dist, families[call.func.id.lower()])
            return family(*numbers, **named, validate_args=True)
    except (SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Cannot use the prior {text!r}: {str(error).rstrip('.')}.") from None


def _literal(node: ast.expr) -> float:
    try:
        return float(ast.literal_eval(node))
    except (TypeError, ValueError):
        raise ValueError(f"{ast.unparse(node)} is not a plain number") from None


def describe(prior: dist.Distribution) -> str:
    """A distribution as unambiguous text. If it is of one of `FAMILIES`, `parse` reads it back."""
    plain = prior.base_dist if type(prior) in TRUNCATED else prior
    name = type(plain).__name__
    if name in FAMILIES and type(plain) is getattr(dist, name):
        return _spelled(prior)
    return f"{_spelled(prior)} #{fingerprint(prior)[:8]}"  # the spelling may leave something out


def _spelled(value: object) -> str:
    if isinstance(value, TRUNCATED):
        ends = (
            f"{end}={_spelled(getattr(value, end))}"
            for end in ("low", "high")
            if hasattr(value, end)
        )
        return f"Truncated{_spelled(value.base_dist)[:-1]}, {', '.join(ends)})"
    if isinstance(value, dist.Distribution | dist.transforms.Transform):
        arguments = inspect.signature(type(value)).parameters
        names = (name.replace("base_distribution", "base_dist") for name in arguments)
        shown = (name for name in names if name not in ("validate_args", "domain"))
        parts = [_spelled(getattr(value, name)) for name in shown if hasattr(value, name)]
        return f"{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    array = np.asarray(value)
    return type(value).__name__ if array.dtype == object else repr(array.tolist())


def checked_prior(name: str, given: object, low: float, high: float) -> Prior:
    distribution = parse(given) if isinstance(given, str) else given
    if not isinstance(distribution, dist.Distribution):
        raise InputError(
            f"The prior for {name} must be a NumPyro distribution or text such as 'Beta(1, 9)', "
            f"but is {given!r}."
        )
    text = given.strip() if isinstance(given, str) else describe(given)
    if distribution.support.is_discrete or distribution.shape() or isinstance(given, dist.Delta):
        raise InputError(f"The prior for {name} must be one continuous distribution, not {text}.")
    if isinstance(distribution, dist.ImproperUniform):
        raise InputError(f"The prior for {name} must be proper; use a wide Normal or Uniform.")
    lowest, highest = bounds(distribution)
    if not lowest < highest:
        raise InputError(f"The prior {text} for {name} has no room between its two ends.")
    if lowest < low or highest > high:
        limits = f"low={low:g}" + (f", high={high:g}" if np.isfinite(high) else "")
        raise InputError(
            f"The prior {text} reaches outside the range of {name}, {low:g} to {high:g}. "
            f"Use one inside it, such as TruncatedNormal(0.1, 0.5, {limits})."
        )
    if isinstance(distribution, TRUNCATED):
        with settings(x64=True):
            if not lowest < distribution.icdf(0.5) < highest:
                raise InputError(f"The prior {text} for {name} has no mass between its ends.")
    return Prior(text, distribution)


def checked_priors(process: Process, priors: Mapping[str, object] | None) -> PriorSet:
    priors = by_name("priors", priors)
    require_known(priors, process.parameters, f"parameter of the {process.name} process:")
    for name in priors:
        if process.sites[name].unconstrained_shape != process.sites[name].shape:
            raise InputError(
                f"The entries of {name} constrain each other, so set its prior in the model."
            )
    return tuple(
        (name, checked_prior(name, prior, process.sites[name].low, process.sites[name].high))
        for name, prior in sorted(priors.items())
    )
