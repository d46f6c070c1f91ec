"""A process: a declared model, with all that the rest of the library needs to know of it."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from biaslab._core.checks import by_name, real_number, require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.fingerprint import fingerprint
from biaslab._core.types import Array, Setting, Values

from . import independence, roles, structure
from .declaration import Declaration
from .roles import OptionRoles, Roles
from .sites import Graph, Site
from .vectors import entry_names, split

LARGEST_VALUE = 1e4  # beyond this, single precision would round away a row's unit noise
MOST_FEATURES = 2000
SHARES = ("share", "share_b")  # the options of vetted processes that are probabilities


@dataclass(frozen=True, eq=False)
class Process(Declaration):
    """A NumPyro model of your own, described so that biaslab can simulate it and fit it.

    Pass it wherever the name of a built-in process would go. Only the first four arguments are
    required. A site is a named value of the model, made by `numpyro.sample` or
    `numpyro.deterministic`, and a row site has a value for each row.

    Args:
        name: The name by which results and messages refer to the process.
        model: A NumPyro function that takes the number of rows as `n`, samples its parameters from
            their priors, and then samples independent rows in a plate. Arguments that it passes to
            `obs=` get None. A model that cannot run without data can be fitted but not simulated,
            and gets each column for which it has an argument.
        parameters: The site of each parameter, with the value at which to simulate by default. A
            value of None draws the parameter from its prior.
        columns: The row sites that make up the table. A site X of shape (n, k) becomes the columns
            X1 to Xk.
        hidden: Row sites that a table shows only with `latent=True`. If the model normally
            integrates them out, it must take `latent` as an argument too.
        group: The column of the protected attribute; by default A.
        attributes: Further protected columns. Like the group, they are not features by default, and
            the predictive check of a fit does not test their distribution.
        outcome: The column of the recorded outcome; by default Y.
        features: The columns that a classifier may see. By default they are all the other columns
            that do not depend on the outcome.
        clean_outcome: The hidden site of the true outcome; by default Y_clean.
        labels: Column names to use instead of X1 to Xk, by site.
        options: Further arguments of the model, with their defaults. They are set, not estimated.
        positive: Parameters that must be greater than 0, although their priors allow 0 itself.
        differences: Pairs (a, b) of parameters for which studies also report "a-b".
        blocks: A `Block` for each independent part of the posterior, which makes fits faster.
        start: Where to start the search for the posterior's mode, by parameter, on the
            unconstrained scale. A parameter that is left out starts at 0. Give it only if there is
            one mode, because fits then look for no other.
        population: A function that describes each group, so that `truth` can use quadrature instead
            of simulation and fits can report rates and gaps.
        vetted: Marks biaslab's own processes, and skips checks that their tests have made: that the
            declarations are right, that rows are independent, and that no support or posterior
            depends on an option. Leave it false.
        first_feature_only: In a vetted process, whether X2 and later features are pure noise, which
            fits can leave out.
        inputs: The shapes of the columns that a model takes as arguments. `fit` sets this itself.
    """

    sampler: ClassVar[str | None] = None  # one that was written for this kind of process

    # Running the model

    def call(self, n: int, columns: Values | None = None, **options: object) -> None:
        """Run the model, with as many features as `columns` has if the process is vetted."""
        features = (columns or {}).get(self.roles.leading_features or "")
        if features is not None and self.vetted and (width := self.option_roles.width):
            options[width] = features.shape[1]
        super().call(n, columns, **options)

    @functools.cached_property
    def revealed(self) -> "Process":
        """The same process, with its hidden variables as sites instead of integrated out."""
        if not self.takes_latent:
            return self
        return replace(self, model=functools.partial(self.model, latent=True))

    def configured(self, setting: Setting) -> "Process":
        """The process with the setting's options as its defaults, which may change its sites.

        A vetted process is returned as it is, so that all its settings share compiled code.
        """
        return self if self.vetted else self.with_options(setting)

    def with_options(self, setting: Setting) -> "Process":
        """Like `configured`, but it changes a vetted process too."""
        options = {name: setting.get(name, default) for name, default in self.options.items()}
        if all(options[name] is self.options[name] for name in options):
            return self
        if (key := fingerprint(options)) == fingerprint(dict(self.options)):
            return self
        return _variant(self, _Change(key, {"options": options}))

    def taking(self, inputs: Mapping[str, Site]) -> "Process":
        """The process whose model is passed columns of these kinds, as it cannot run without."""
        return _variant(self, _Change(repr(inputs), {"inputs": inputs}))

    # What the model is made of

    @property
    def sites(self) -> dict[str, Site]:
        return structure.sites_of(self)

    @property
    def graph(self) -> Graph:
        return structure.graph_of(self)

    @property
    def coupled_sites(self) -> tuple[str, ...]:
        """The sites whose density depends on n, on a row's position or on other rows."""
        return independence.coupled_sites(self)

    @functools.cached_property
    def roles(self) -> Roles:
        return roles.roles_of(self)

    @functools.cached_property
    def option_roles(self) -> OptionRoles:
        return roles.option_roles_of(self)

    @property
    def feature_sites(self) -> tuple[str, ...]:
        if self.features is not None:
            return tuple(self.features)
        outcome = self.roles.outcome
        known = roles.predictors_of(self, outcome) if outcome else self.columns
        return tuple(name for name in known if name not in (self.roles.group, *self.attributes))

    @property
    def ignores_later_features(self) -> bool:
        return self.vetted and self.first_feature_only

    @functools.cached_property
    def children(self) -> tuple[str, ...]:
        """The parameters whose priors depend on other parameters."""
        return tuple(
            name for name in self.parameters if not self.vetted and self.graph.parents[name]
        )

    @functools.cached_property
    def derived(self) -> tuple[str, ...]:
        """The deterministic sites that are functions of the parameters alone."""
        return tuple(
            name
            for name, site in self.sites.items()
            if site.kind == "deterministic"
            and not site.per_row
            and frozenset() < self.graph.parents[name] <= self.parameters.keys()
        )

    # The flat vector of all parameters

    @functools.cached_property
    def slices(self) -> dict[str, slice]:
        """Where each parameter lies in the vector."""
        ends = np.cumsum([math.prod(self.sites[name].shape) for name in self.parameters]).tolist()
        return dict(zip(self.parameters, map(slice, [0, *ends], ends), strict=False))

    @functools.cached_property
    def scalar_names(self) -> list[str]:
        return self.entry_names(list(self.parameters))

    def entry_names(self, sites: Sequence[str]) -> list[str]:
        """A name for each number in these sites, such as "gamma" or "beta[2]"."""
        return [entry for name in sites for entry in entry_names(name, self.sites[name].shape)]

    def pack(self, values: Setting) -> np.ndarray:
        return np.concatenate([np.ravel(values[name]) for name in self.parameters], dtype=float)

    def unpack(self, vectors: Array, names: Sequence[str] = ()) -> dict[str, Any]:
        """Split vectors of the named sites, by default all parameters, along their last axis."""
        return split(vectors, {name: self.sites[name].shape for name in names or self.parameters})

    # Tables and settings

    def column_names(self, site: str, width: int | None = None) -> list[str]:
        """The table's columns for a row site. `width` is the number of features, if it varies."""
        sites = self.sites if site in self.sites else self.revealed.sites
        shape = sites[site].shape if site in sites else ()
        if site in self.labels or not shape:
            return list(self.labels.get(site, [site]))
        if not (width and self.option_roles.width and site == self.roles.leading_features):
            width = shape[0]
        return [f"{site}{index + 1}" for index in range(width)]

    def width(self, setting: Setting) -> int | None:
        """The number of leading features, in a process that has an option for it."""
        return setting.get(self.option_roles.width or "")

    def narrowed(self, setting: Setting) -> Setting:
        """The setting without the features that are pure noise. That changes neither X1 nor Y."""
        width = self.option_roles.width
        return {**setting, width: 1} if width and self.ignores_later_features else setting

    def group_share(self, setting: Setting) -> float:
        """The probability of group 1, which population values need."""
        return setting.get(self.option_roles.group_share or "", 0.5)

    def checked_value(self, name: str, value: Any) -> float | np.ndarray:
        """A parameter's value, or an error if the parameter cannot take it."""
        require_known([name], self.parameters, f"parameter of the {self.name} process:")
        site = self.sites[name]
        largest = LARGEST_VALUE if self.vetted else np.inf
        low, high = max(site.low, -largest), min(site.high, largest)
        if site.shape:
            if np.shape(value) != site.shape:
                raise InputError(f"{name} must have shape {site.shape}, not {np.shape(value)}.")
            entries = [real_number(name, entry, low, high) for entry in np.ravel(value)]
            value = np.reshape(entries, site.shape)
            if site.joint is not None and not np.all(site.joint(value)):
                raise InputError(f"{name} = {entries} lies outside its support, {site.joint}.")
            return value
        if hasattr(value, "item") and np.ndim(value) == 0:
            value = value.item()
        if real_number(name, value, low, high) == 0 and name in self.positive:
            raise InputError(f"{name} must be greater than 0, but is {value}.")
        return float(value)

    def checked_values(self, fixed: Setting | None) -> dict[str, Any]:
        return {name: self.checked_value(name, v) for name, v in by_name("fixed", fixed).items()}

    def checked_options(self, given: Setting) -> dict[str, Any]:
        """Every option, with defaults for those not given."""
        options = {name: given.get(name, default) for name, default in self.options.items()}
        width, share = self.option_roles if options else (None, None)
        if width:
            options[width] = whole_number(width, options[width], 1, MOST_FEATURES)
        for name in options:
            if name == share or (self.vetted and name in SHARES):
                options[name] = real_number(name, options[name], 0, 1)
        return options

    def setting(self, given: Setting, drawn: Sequence[str] = ()) -> dict[str, Any]:
        """Every parameter and option, checked, with defaults for those not given.

        None marks a parameter to draw from its prior, as those in `drawn` are unless given.
        """
        known = {**self.parameters, **self.options}
        require_known(given, known, f"parameter of the {self.name} process:")
        options = self.checked_options(given)
        process, values = self.configured(options), known | dict.fromkeys(drawn) | dict(given)
        return {
            name: None if values[name] is None else process.checked_value(name, values[name])
            for name in self.parameters
        } | options


@dataclass(frozen=True)
class _Change:
    """New values for some fields, which compare by `key` because they may not be hashable."""

    key: str
    fields: Mapping[str, Any] = field(compare=False)


@functools.lru_cache(maxsize=128)
def _variant(process: Process, change: _Change) -> Process:
    """Equal changes give the same object, and so share compiled code."""
    return replace(process, **change.fields)
