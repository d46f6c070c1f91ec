"""The page, and text from a file wherever it is shown."""

import html
import io
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray

import biaslab as bl
from biaslab._core import resources
from tests.auditing.tables import ASK, applicants
from tests.conftest import STORED, invoke, invoke_json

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


@pytest.mark.smoke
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
    assert "<title>Audit of Y = 1</title>" in shown


def page_text(result, path, **names):
    result.report(path, **names)
    body = path.read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def test_the_page_leads_in_plain_words_and_keeps_gamma_for_the_appendix(tmp_path):
    result = bl.audit(applicants(400), **ASK, covariates="age", link="logit", seed=0)
    names = {"outcome_name": "being <i>hired", "group_names": {"f": "women", "M": "men"}}
    text = page_text(result, tmp_path / "p.html", title="Hiring & us", **names)
    lead, _, appendix = text.partition("Appendix")
    assert lead.startswith("Hiring & us")
    assert re.search(r"being <i>hired is \S+ percentage points less likely for women", lead)
    for word in ("gamma", "odds ratio", "r-hat"):
        assert word not in lead.lower()
        assert word in appendix.lower()
    with pytest.raises(bl.InputError, match="'X' does not occur"):
        result.report(tmp_path / "p.html", group_names={"X": "nobody"})


def test_without_covariates_nothing_is_direct_and_nobody_is_similar(tmp_path):
    result = bl.audit(applicants(400), **ASK, seed=0)
    for text in (page_text(result, tmp_path / "p.html"), result.to_text(detail=True)):
        assert not re.search("direct|similar|covariates", text)
        assert "independent" in text


def test_the_terminal_has_one_row_for_each_group(tmp_path):
    applicants(400).to_csv(tmp_path / "t.csv", index=False)
    words = ["audit", tmp_path / "t.csv", "--outcome=hired", "--positive=yes", "--group=dept,sex"]
    brief, detailed = (invoke(*words, *more).stdout.splitlines() for more in ([], ["--detail"]))
    assert len(brief) < 25 < len(detailed)
    assert sum(line.startswith(("legal", "sales", "works")) for line in brief) == 6


QUESTION = {"covariates": "age", "prediction": "age > 45", "false_negative": 0.1, "link": "logit"}


@pytest.mark.smoke
def test_an_audit_saves_and_loads_without_its_rows(tmp_path):
    table = applicants(300).assign(age=lambda rows: rows.age + 0.123456789)
    result = bl.audit(table, **ASK, **QUESTION, seed=0)
    result.save(tmp_path / "a.nc")
    loaded = bl.load(tmp_path / "a.nc")
    assert loaded.to_dict(sensitivity=True) == result.to_dict(sensitivity=True)
    assert repr(loaded) == repr(result)
    assert page_text(loaded, tmp_path / "p.html") == page_text(result, tmp_path / "p.html")
    np.testing.assert_equal(
        (loaded.draws, loaded.coefficients), (result.draws, result.coefficients)
    )
    assert np.float64(table.age[0]).tobytes() not in (tmp_path / "a.nc").read_bytes()
    assert 300 not in xarray.open_datatree(tmp_path / "a.nc")["posterior"].sizes.values()

    damaged = bytearray((tmp_path / "a.nc").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "a.nc").write_bytes(damaged)
    with pytest.raises(bl.InputError, match="damaged"):
        bl.load(tmp_path / "a.nc")


@pytest.mark.smoke
def test_an_audit_of_the_first_format_opens(tmp_path):
    loaded = bl.load(STORED / "audit-1.nc")
    assert (loaded.n, loaded.groups["F"]["observed"]["positives"]) == (
        90,
        (applicants().query("sex == 'F'").hired == "yes").sum(),
    )
    assert loaded.draws["gamma"].shape == (4, 100, 2)
    assert loaded.finding in page_text(loaded, tmp_path / "p.html")


def test_progress_shows_in_a_terminal_once_work_runs_long(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    for patience, shown in ((60, False), (0, True)):
        monkeypatch.setattr(resources, "PATIENCE_SECONDS", patience)
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        bl.audit(applicants(), **ASK, seed=0)
        assert ("Summarising" in terminal.getvalue()) == shown


def test_an_audit_runs_under_a_debugger():
    def trace(frame, event, argument):
        return trace if frame.f_code.co_name == "audit" and frame.f_locals else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        assert bl.audit(applicants(), **ASK, seed=0).n == 90
    finally:
        sys.settrace(previous)
