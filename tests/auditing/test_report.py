"""The page, and text from a file wherever it is shown."""

import html
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import biaslab as bl
from tests.conftest import invoke, invoke_json

NASTY = "<script>document.title='taken'</script>[bold]\x1b[31m$(x) {{7*7}}"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("report"), bl.simulate("linear", d=1, seed=0)
    table.assign(A=np.where(table.A, NASTY, "it's us")).to_csv(folder / "my file.csv", index=False)
    words = [
        "audit",
        folder / "my file.csv",
        "--outcome",
        "Y",
        "--group",
        "A",
        "--covariates",
        "X1",
    ]
    words += ["--reference", "it's us", "--false-negative", f"{NASTY}=0.1", "--seed", 0]
    return folder, words, invoke(*words, "--report", folder / "page.html")


def test_file_text_stays_text(audited):
    folder, _, result = audited
    page = (folder / "page.html").read_text()
    assert "[bold]\\x1b[31m" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr
    assert "<script" not in page
    assert NASTY in html.unescape(page)
    assert not re.search(r"https?:|src=|href=", page)
    assert str(folder) not in page


def test_the_printed_command_reproduces_the_audit(audited, monkeypatch):
    folder, words, _ = audited
    recipe = re.search(r'id="recipe">(.*?)</pre>', (folder / "page.html").read_text(), re.S)[1]
    monkeypatch.chdir(folder)
    _, *again = shlex.split(html.unescape(recipe).replace("\\\n", ""))
    assert invoke_json(*again)["groups"] == invoke_json(*words)["groups"]


MEASURE = """<script>
const box = element => element.getBoundingClientRect();
const dots = [...document.querySelectorAll('.dot')];
const inside = dot => box(dot).width > 0 && box(dot).left >= box(dot.parentNode).left - 5
  && box(dot).right <= box(dot.parentNode).right + 5;
document.body.dataset.seen = [dots.length > 8, dots.every(inside),
  document.documentElement.scrollWidth <= innerWidth, document.querySelectorAll('.map').length];
</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("width", [500, 1200])
def test_the_page_renders_in_chromium(audited, tmp_path, width):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("Chromium is not installed")
    # Lift the page's own ban on scripts, so that ours can measure it and a smuggled one would run.
    page = re.sub(r"<meta http-equiv.*", "", (audited[0] / "page.html").read_text())
    (tmp_path / "page.html").write_text(page.replace("</body>", MEASURE + "</body>"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    places = [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    command = [browser, *flags.split(), f"--window-size={width},900", *places]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert 'data-seen="true,true,true,2"' in shown
    assert "<title>Audit of Y</title>" in shown
