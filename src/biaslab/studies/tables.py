"""The tables of a study over scenarios: which seed each replicate has, and what it holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from biaslab.estimands.summaries import plain
from biaslab.models.process import Process
from biaslab.simulation.stream import Extras

from .batches import Batch
from .manifest import Settings
from .replicates import Scenario, identity, replicate_seeds, simulation


@dataclass(frozen=True)
class Tables:
    """With `common_random_numbers`, a replicate has the same seed in every scenario."""

    source: Process
    scenarios: Sequence[Scenario]
    seed: int
    common_random_numbers: bool = False
    extras: Extras = Extras()  # noqa: RUF009 (immutable)

    @property
    def settings(self) -> Settings:
        switches = {"common_random_numbers": self.common_random_numbers, **self.extras._asdict()}
        return {
            "process": identity(self.source),
            "scenarios": plain(self.scenarios),
            **{name: True for name, on in switches.items() if on},
        }

    def seeds(self, batch: Batch) -> list[int]:
        stream = None if self.common_random_numbers else self.scenarios[batch.scenario]
        return replicate_seeds(self.seed, stream, range(batch.start, batch.stop))

    def table(self, scenario: Scenario, seed: int) -> pd.DataFrame:
        return simulation(self.source, scenario, seed, self.extras).frame(0, scenario["n"])
