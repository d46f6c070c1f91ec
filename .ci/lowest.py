"""Print each lower bound that users are promised as an exact pin, for `pip --constraint`.

An install then fails if the bounds cannot hold together.
"""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["dask"]]:
    name, has_bound, version = requirement.partition(">=")
    if has_bound:
        print(f"{name.partition('[')[0]}=={version}")
