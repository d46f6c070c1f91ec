"""What every kind of study provides, so that one runner can serve them all."""

from collections.abc import Callable, Sequence
from typing import Protocol

import pyarrow as pa

from .batches import Batch
from .manifest import Settings
from .replicates import Scenario


class Job(Protocol):
    """A study that can be done in batches of any size, in any order."""

    @property
    def scenarios(self) -> Sequence[Scenario]: ...

    @property
    def settings(self) -> Settings:
        """What a folder must agree on before the study may continue in it."""

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        """The user's own code that the study calls, which need not be thread-safe."""

    def batch_size(self, scenario: Scenario) -> int: ...

    def run(self, batch: Batch) -> pa.Table: ...
