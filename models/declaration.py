"""What a user declares about a model, and how to call the model accordingly."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpyro
from numpyro.primitives import Messenger

from biaslab._core.errors import InputError, listing
from biaslab._core.types import Array, Message, ModelFunction, Setting, Values

from .block import Block
from .population import Population
from .sites import Site

# These stand beside the parameters and options, in the keywords and the record of a table.
RESERVED = ("process", "n", "seed", "latent", "probability", "twins", "scenario")


@dataclass(frozen=True, eq=False)
class Declaration:
    """The fields of a `Process`, which documents them. Tracing a model needs only these."""

    name: str
    model: ModelFunction
    parameters: Setting
    columns: Sequence[str]
    _: KW_ONLY
    hidden: Sequence[str] = ()
    group: str | None = None
    attributes: Sequence[str] = ()
    outcome: str | None = None
    features: Sequence[str] | None = None
    clean_outcome: str | None = None
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    options: Setting = field(default_factory=dict)
    positive: Sequence[str] = ()
    differences: Sequence[tuple[str, str]] = ()
    blocks: Sequence[Block] = ()
    start: Mapping[str, float] | None = None
    population: Population | None = None
    vetted: bool = False
    first_feature_only: bool = False
    inputs: Mapping[str, Site] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.parameters, Mapping):
            raise InputError("`parameters` must be a dictionary of default values by name.")
        for name in ("columns", "hidden", "attributes", "features", "positive"):
            if isinstance(single := getattr(self, name), str):
                object.__setattr__(self, name, (single,))
        for name in (*self.parameters, *self.options):
            if name in RESERVED:
                raise InputError(
                    f"Rename {name!r} in the {self.name} process: biaslab takes "
                    f"{listing(RESERVED)} as arguments of its own."
                )
        if both := sorted(self.parameters.keys() & self.options.keys()):
            raise InputError(f"{both[0]!r} is both a parameter and an option; rename one.")

    @functools.cached_property
    def _arguments(self) -> dict[str, bool]:
        """The model's arguments, and whether each is required."""
        declared = inspect.signature(self.model).parameters.values()
        named = (arg for arg in declared if arg.kind not in (arg.VAR_POSITIONAL, arg.VAR_KEYWORD))
        return {argument.name: argument.default is argument.empty for argument in named}

    @property
    def data_arguments(self) -> list[str]:
        """The columns that the model takes as arguments, as it does for `obs=`."""
        return [name for name in self.columns if name in self._arguments]

    @property
    def takes_latent(self) -> bool:
        """Whether the model makes its hidden variables sites only when asked to."""
        return "latent" in self._arguments

    def call(self, n: int, columns: Values | None = None, **options: Any) -> None:
        """Run the model for n rows. Handlers set its sites, and `columns` its inputs."""
        required = {name: None for name, needed in self._arguments.items() if needed}
        arguments, columns = {**required, **self.options, **options}, columns or {}
        if "n" in self._arguments or not self.inputs:
            arguments["n"] = n
        for name, site in self.inputs.items():
            arguments[name] = columns[name] if name in columns else site.placeholder(n)
        with _name_observations({name: arguments[name] for name in self.inputs}):
            self.model(**arguments)

    def validation(self) -> AbstractContextManager[None]:
        """Turn on NumPyro's checks, without which a value outside its support has a density."""
        return numpyro.validation_enabled(not self.vetted)


class _name_observations(Messenger):
    """Renames a site such as `sample("obs", ..., obs=y)` after its column, here y."""

    def __init__(self, columns: dict[str, Array]) -> None:
        self.unclaimed = columns
        super().__init__()

    def process_message(self, msg: Message) -> None:
        for name, column in list(self.unclaimed.items()):
            if msg["type"] == "sample" and msg["value"] is column:
                msg["name"] = name
                del self.unclaimed[name]
