"""New options together, through the command, the JSON, the page and a saved audit."""

import html
import json
import shlex

import numpy as np
import pytest

import biaslab as bl
from biaslab.auditing.recipe import as_command
from tests.auditing import designs
from tests.conftest import STORED, invoke, invoke_json

NASTY = "<b>$x^$_"
DESIGN = designs.DESIGN
NUMERIC = {"outcome": "np.log(pay)", "family": "normal"}
CLASSIFIER = {"prediction": "s > 0", "score": "s"}
POOLED = {"group": ["A", "site"], "reference": None, "pool": True}


def table():
    people, rng = designs.two_stage(0, 0.3), np.random.default_rng(0)
    return people.assign(
        A=np.where(people.A, NASTY, "0"),
        pay=np.exp(10 + people.latent / 4),
        s=people.latent + rng.normal(size=len(people)),
        site=rng.choice([NASTY, "north", "south"], len(people)),
    ).drop(columns="latent")


@pytest.mark.parametrize(
    "options",
    [
        DESIGN | CLASSIFIER | {"by": "site", "compare": ["1", "site"]},
        DESIGN | NUMERIC | {"by": "site", "compare": "1", "limit": 0.1},
        *(
            pytest.param(options, marks=pytest.mark.slow)
            for options in (
                DESIGN | CLASSIFIER | POOLED,
                DESIGN | NUMERIC | POOLED | {"compare": "1"},
                DESIGN | CLASSIFIER | {"verified": "truth", "link": "logit"},
                DESIGN | {"verified": "truth", "prediction": "s > 0", "by": "site"},
                DESIGN | CLASSIFIER | POOLED | {"verified": "truth", "by": "x > 0"},
                DESIGN | {"false_negative": 0.2, "by": "x > 0", "compare": "1"},
            )
        ),
    ],
    ids=lambda options: "-".join(sorted(options.keys() - DESIGN.keys())),
)
def test_every_view_agrees(options, tmp_path):
    table().to_csv(tmp_path / "t.csv", index=False)
    result = bl.audit(tmp_path / "t.csv", **designs.ASK | options, seed=0)
    found = result.to_dict()
    assert not result.withheld
    for quantity, row in result.summary().iterrows():
        assert row["lower"] <= row["mean"] <= row["upper"], quantity

    _, *words = shlex.split(
        as_command(found["settings"], str(tmp_path / "t.csv")).replace("\\\n", "")
    )
    again = invoke_json(*words, "-o", tmp_path / "a.nc", "--report", tmp_path / "a.html")
    assert {**again, "settings": None} == json.loads(json.dumps({**found, "settings": None}))
    page = (tmp_path / "a.html").read_text()
    assert NASTY not in page
    assert result.finding in html.unescape(page)
    for option, section in (
        ("by", "by"),
        ("score", "score"),
        ("compare", "sets"),
        ("family", "parts"),
    ):
        assert (f'id="{section}"' in page) == (option in options)

    loaded = bl.load(tmp_path / "a.nc")
    assert loaded.to_text(detail=True) == result.to_text(detail=True)
    np.testing.assert_array_equal(loaded.draws["gamma"], result.draws["gamma"])
    assert "gamma" in loaded.to_arviz().posterior
    assert NASTY not in loaded._repr_html_()


def test_the_command_plots_and_refuses_before_it_works(tmp_path):
    table().to_csv(tmp_path / "t.csv", index=False)
    words = ["audit", tmp_path / "t.csv", "--outcome", "Y", "--group", "A"]
    assert invoke(*words, "--score", "s", "--plot", tmp_path / "p.png").exit_code == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "--score" in invoke(*words, "--plot", tmp_path / "q.png").stderr
    assert "about wrong labels" in invoke(*words, "--family=normal", "--sensitivity").stderr


@pytest.mark.parametrize(("version", "rows_by_level"), [(2, 9), (3, 51)])
def test_an_audit_of_the_later_formats_opens(version, rows_by_level, tmp_path):
    loaded = bl.load(STORED / f"audit-{version}.nc")
    assert bool(loaded.to_dict()["adjustment"]) == (version == 3)
    assert (loaded.n, loaded.to_dict()["design"]["clusters"]) == (len(table()), 40)
    assert len(loaded.by) == rows_by_level
    loaded.report(tmp_path / "p.html")
    assert loaded.finding in html.unescape((tmp_path / "p.html").read_text())
