"""What kind of outcome a score leads to."""

from dataclasses import dataclass

from numpyro.distributions import Distribution

from biaslab._core.types import Array
from biaslab.models.distributions.label import Label, Link

LINK_SCALE = {"probit": 1.0, "logit": 1.7}  # a logit coefficient is about 1.7 probit ones


@dataclass(frozen=True)
class Binary:
    """A label that is 1 with probability F(score)."""

    link: str

    @property
    def scale(self) -> float:
        """The size of an ordinary coefficient, to which the priors are set."""
        return LINK_SCALE[self.link]

    def mean(self, score: Array) -> Array:
        return Link(self.link).cdf(score)

    def outcome(
        self, score: Array, false_positive: Array | float = 0.0, false_negative: Array | float = 0.0
    ) -> Distribution:
        return Label(score, false_positive, false_negative, Link(self.link))
