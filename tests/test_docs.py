"""Every example in the manual runs, in page order: Python blocks, and `biaslab` commands."""

import re
import shlex
from pathlib import Path

import click
import pytest

import biaslab as bl
from biaslab.cli import cli

from .conftest import invoke
from .notebooks import executed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)(?: title=(\S+))?\n(.*?)^```", re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    for language, file, code in BLOCK.findall(page.read_text()):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                program, *words = shlex.split(line, comments=True)
                if program == "biaslab":
                    result = invoke(*words)
                    assert result.exit_code == 0, f"{line}\n{result.stderr}"
                elif program == "make":
                    assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"]\(([^)#:]+)[^):]*\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/reference.md").read_text()
    options = {
        max(option.opts, key=len)
        for command in cli.commands.values()
        for option in command.params
        if isinstance(option, click.Option)
    }
    assert [
        name for name in {*bl.__all__, *cli.commands, *options} if f"`{name}" not in reference
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_are_committed_small_with_outputs(path):
    assert any(cell.get("outputs") for cell in executed(path).cells)
    assert "image/png" in path.read_text()
    assert path.stat().st_size < 700_000
