"""Running the manual's examples. `python -m tests.manual [PAGE...]` refreshes what they show.

A `text` block that directly follows a `python` or `sh` block holds that example's output.
docs/contributing.md describes the settings that a block may carry after its language.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib import pyplot

from .conftest import invoke

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)(?: title=(?P<file>\S+))?\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text(?P<settings>.*)\n(?P<shown>(?:(?!```).*\n)*)```\n)?",
    re.M,
)
PLOT = re.compile(r"]\(images/([\w-]+\.png)\)")
NUMBER = re.compile(r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?%?")
WIDTH = 92
# By the number of decimals: how far two runs of a sampler may leave a figure apart.
MONTE_CARLO_SLACK = {1: 0.8, 2: 0.04, 3: 0.025}
MONTE_CARLO_SHARE = 0.03


class Output(NamedTuple):
    """`span` is the place in the page of the text that is `shown`."""

    span: tuple[int, int]
    shown: str
    printed: str
    settings: dict[str, str]

    def difference(self):
        """The first thing that the page shows wrongly, or None."""
        for shown, printed in zip_longest(_tokens(self.shown), _tokens(self.printed), fillvalue=""):
            if shown != printed and not self._close(shown, printed):
                return f"{shown!r} is now {printed!r}, in:\n{self.printed}"
        return None

    def _close(self, shown, printed):
        if not (NUMBER.fullmatch(shown) and NUMBER.fullmatch(printed)):
            return False
        old, new = (float(text.rstrip("%").replace(",", "")) for text in (shown, printed))
        decimals = len(shown.rstrip("%").partition(".")[2])
        if not decimals and not shown.endswith("%"):
            slack = float(self.settings.get("counts", 0)) * abs(old)
        elif "sampled" in self.settings:
            slack = MONTE_CARLO_SLACK[min(decimals, 3) or 1] * (1 if decimals else 3)
            slack += MONTE_CARLO_SHARE * abs(old)
        else:
            slack = 1.5 * 10.0 ** -min(decimals, 4)
        return shown.endswith("%") == printed.endswith("%") and abs(new - old) <= slack


def _tokens(text):
    """Words and numbers, without the spaces and rules whose length depends on the numbers."""
    return re.findall(rf"{NUMBER.pattern}|[^\W\d]+|\S", re.sub(r"-{2,}|─+", " ", text))


def outputs(page, folder):
    """Run a page's examples in order, in `folder`, and return the outputs that it shows."""
    names, found = {"__name__": "__main__"}, []
    wide = pd.option_context("display.width", 100, "display.max_columns", 20)
    with contextlib.chdir(folder), _importing_from(folder), wide:
        for example in EXAMPLE.finditer(page.read_text()):
            words = (example["settings"] or "").split()
            settings = dict(word.partition("=")[::2] for word in words)
            if example["file"]:
                Path(example["file"]).write_text(example["code"])
                continue
            if example["language"] == "python":
                printed = _run_python(example["code"], page.name, names)
            else:
                printed = _run_commands(example["code"])
            if example["shown"] is not None:
                printed = _as_shown(printed, settings)
                found.append(Output(example.span("shown"), example["shown"], printed, settings))
    pyplot.close("all")
    return found


@contextlib.contextmanager
def _importing_from(folder):
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _run_python(code, name, names):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        exec(compile(code, name, "exec"), names)
    return printed.getvalue()


def _run_commands(code):
    printed = ""
    for line in code.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "biaslab":
            result = invoke(*words)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"
            printed += result.output
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text(), line
    return printed


def _as_shown(printed, settings):
    """With sentences wrapped, and tables, whose columns are two spaces apart, left as they are."""
    paragraphs = printed.strip("\n").split("\n\n")
    kept = paragraphs[: int(settings.get("paragraphs", len(paragraphs)))]
    lines = "\n\n".join([*kept, *["..."] * (kept != paragraphs)]).splitlines()
    return "".join(f"{line.rstrip() if '  ' in line else _wrapped(line)}\n" for line in lines)


def _wrapped(sentence):
    unbroken = sentence.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    lines = textwrap.fill(unbroken, WIDTH, break_on_hyphens=False, break_long_words=False)
    return lines.replace("\N{NO-BREAK SPACE}", " ")


def refresh(page):
    text = page.read_text()
    with tempfile.TemporaryDirectory() as folder:
        for output in reversed(outputs(page, folder)):
            start, stop = output.span
            text = text[:start] + output.printed + text[stop:]
        for name in PLOT.findall(text):
            shutil.copyfile(Path(folder, name), page.with_name("images") / name)
    page.write_text(text)


if __name__ == "__main__":
    for chosen in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(chosen)
