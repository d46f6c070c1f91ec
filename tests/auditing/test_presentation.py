"""An audit's plots and notebook table, and what is read to load one or to choose rows."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import biaslab as bl
from biaslab.io import netcdf
from biaslab.io.figures import PAGE_WIDTH
from biaslab.io.tables import delimited

TABLE = bl.simulate("linear", 600, d=2, seed=0)


@pytest.fixture(scope="module")
def audit():
    table = TABLE.assign(A=np.where(TABLE.A, r"_$\bad{$", "<b>old</b>"))
    return bl.audit(table, outcome="Y", group="A", reference="<b>old</b>", score="X1", seed=0)


def test_the_score_plots_fit_a_page_and_name_every_group(audit):
    for figure in (audit.plot_thresholds(), audit.plot_calibration()):
        figure.savefig(io.BytesIO())  # a name that was read as mathematics would raise
        assert figure.get_figwidth() <= PAGE_WIDTH
        assert any("bad" in text.get_text() for text in figure.legends[0].texts)
        plt.close(figure)


def test_the_score_plots_draw_in_given_axes(audit):
    figure, (left, right) = plt.subplots(1, 2)
    assert audit.plot_calibration(ax=left) is audit.plot_thresholds(ax=right) is figure
    assert len(left.lines) == 2
    assert len(figure.axes) == 4
    plt.close(figure)


def test_a_report_leaves_no_figure_open(audit, tmp_path):
    before = plt.get_fignums()
    audit.report(tmp_path / "page.html")
    assert plt.get_fignums() == before


def test_a_notebook_shows_names_as_text(audit):
    page = audit._repr_html_()
    assert "mathjax_ignore" in page
    assert "<b>" not in page
    assert page.count("<tr") == 1 + len(audit.compact()) == 3


def test_a_saved_audit_is_parsed_once(audit, tmp_path, monkeypatch):
    audit.save(tmp_path / "audit.nc")
    calls, parse = [], netcdf._parsed
    monkeypatch.setattr(netcdf, "_parsed", lambda content: calls.append(1) or parse(content))
    assert bl.load(tmp_path / "audit.nc").finding == audit.finding
    assert len(calls) == 1


def test_choosing_rows_reads_each_set_of_columns_once(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    asked, load = [], delimited._load
    monkeypatch.setattr(
        delimited, "_load", lambda body, positions: asked.append(positions) or load(body, positions)
    )
    ask = {"outcome": "Y", "group": "A", "score": "X1", "budget": 20, "seed": 0}
    rows = bl.choose_rows(tmp_path / "t.csv", **ask)
    assert rows.equals(bl.choose_rows(TABLE, **ask))
    every_column = [0, 1, 2, 3]  # which a small table is searched through, for rows of totals
    assert [positions for positions in asked if positions != every_column] == [[0, 1, 3]]
