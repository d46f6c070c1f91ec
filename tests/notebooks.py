"""Running notebooks. `python -m tests.notebooks FILE...` refreshes their committed outputs."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    # The kernel is whichever `python` comes first, and that must be this one.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=600, record_timing=False)
        client.execute(cwd=folder, env=os.environ | {"PATH": search_path})
    for cell in notebook.cells:
        if cell.cell_type == "code":  # libraries' warnings on stderr name local paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    for name in sys.argv[1:]:
        nbformat.write(executed(name), name)
