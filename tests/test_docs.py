"""The manual is true: its examples print what it shows, and its reference is complete."""

import inspect
import itertools
import re

import click
import pytest

import biaslab as bl
from biaslab.cli import cli
from biaslab.models.processes.catalogue import DEFAULTS, NOISE_DEFAULTS, OPTION_HELP

from .manual import EXAMPLE, PAGES, PLOT, ROOT, Output, outputs
from .notebooks import executed

REFERENCE = (ROOT / "docs/reference.md").read_text()
API = "".join(page.read_text() for page in sorted(ROOT.glob("docs/api/*.rst")))
FUNCTIONS = {name: name for name in cli.commands if name != "demo"} | {
    "simulate": "simulate_to_file",
    "choose-rows": "plan_verification",
}
# These are keywords that no signature names, since they arrive in `**setting`.
SETTINGS = [*itertools.chain(*DEFAULTS.values()), *NOISE_DEFAULTS, *OPTION_HELP]
SWITCHES = ["latent", "probability", "twins"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(page, tmp_path):
    stale = [text for output in outputs(page, tmp_path) if (text := output.difference())]
    assert not stale, "\n".join([*stale, "`python -m tests.manual` refreshes the pages."])
    for name in PLOT.findall(page.read_text()):
        assert (tmp_path / name).exists(), f"No example draws {name}"


SHOWN = "A = 1  2,560  46.1%  -15.2 (-17.7 to -12.8)  -0.468  lower\n"


@pytest.mark.parametrize(
    ("old", "new", "sampled", "passes"),
    [
        ("  ", "     ", False, True),
        ("-0.468", "-0.467", False, True),
        ("-0.468", "-0.460", False, False),
        ("-0.468", "-0.460", True, True),
        ("-17.7", "-17.3", True, True),
        ("-0.468", "-0.410", True, False),
        ("-0.468", "0.468", True, False),
        ("-15.2", "-13.2", True, False),
        ("2,560", "2,561", True, False),
        ("46.1%", "46.1", True, False),
        ("lower", "inconclusive", True, False),
        ("lower", "lower\nWarning: something new.", True, False),
    ],
)
def test_outputs_may_differ_by_monte_carlo_error_and_no_more(old, new, sampled, passes):
    output = Output((0, 0), SHOWN, SHOWN.replace(old, new), {"sampled": ""} if sampled else {})
    assert (output.difference() is None) == passes


def test_a_stale_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n")
    (output,) = outputs(page, tmp_path)
    assert "'3' is now '2'" in output.difference()


def test_links_lead_to_a_file_and_a_heading():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_map_of_the_code_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    folders = [ROOT / name for name in ("src/biaslab", "models", "inference")]
    files = [path.as_posix() for folder in folders for path in folder.rglob("*.py")]
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def names_in_code(text):
    """The whole first word of each piece of inline code."""
    return {word for code in text.split("`")[1::2] for word in re.findall(r"^[\w-]+", code)}


def options_of(command):
    return {
        max(option.opts, key=len): option
        for option in command.params
        if isinstance(option, click.Option)
    }


def unlisted(reference):
    options = {name for command in cli.commands.values() for name in options_of(command)}
    return {*cli.commands, *options} - names_in_code(reference)


def test_the_reference_names_every_command_and_option():
    assert unlisted(REFERENCE) == set()


@pytest.mark.parametrize(("option", "longer"), [("--n", "--noise"), ("--out", "--output")])
def test_a_longer_name_does_not_pass_for_a_shorter_one(option, longer):
    without = re.sub(rf"`{option}(?![\w-])", f"`{longer}", REFERENCE)
    assert unlisted(without) == {option}


def test_the_reference_lists_each_option_that_is_no_python_keyword():
    section = REFERENCE.partition("## Where options and keywords differ")[2].partition("\n## ")[0]
    of_a_process = {f"--{name.replace('_', '-')}" for name in [*SETTINGS, *SWITCHES]}
    different = set()
    for command, function in FUNCTIONS.items():
        keywords = inspect.signature(getattr(bl, function)).parameters
        different |= {
            name
            for name in options_of(cli.commands[command]).keys() - of_a_process
            if name[2:].replace("-", "_") not in keywords
        }
    assert "--prior" in different
    assert different - names_in_code(section) == set()


def test_the_api_pages_hold_everything_public():
    documented = set(re.findall(r"^\.\. (?:auto\w+|py:data):: biaslab\.([\w.]+)", API, re.M))
    models = {f"models.{name}" for name in bl.models.__all__ if name not in bl.__all__}
    assert {*bl.__all__, *models} - documented == {"models"}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_are_committed_small_with_outputs(path):
    assert any(cell.get("outputs") for cell in executed(path).cells)
    assert "image/png" in path.read_text()
    assert path.stat().st_size < 700_000
