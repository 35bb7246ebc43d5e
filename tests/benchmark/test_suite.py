import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.benchmark import suite_run
from recausal.benchmark.suite_result import Suite
from recausal.benchmark.worlds import DIALS
from recausal.report.blocks import MOST_SERIES, Lines

QUICK = {"seeds": 3, "seed": 500, "trials": 1, "folds": 1, "threads": 1, "progress": False}


class Truth:
    def fit(self, data):
        self.match = DIALS["duration"].world(0, data.seed)[1]

    def predict(self, pairs):
        return self.match[pairs["user"].to_numpy(), pairs["item"].to_numpy()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("suite")


@pytest.fixture(scope="module")
def result(folder):
    return rc.benchmark.suite("duration", [1, 0], ["d2q", "popular", "pbm", Truth], out=folder, **QUICK)


def test_a_correction_gains_where_the_bias_is_and_not_without_it(result):
    none, strong = result.boards["duration"].values()
    assert (strong["d2q"].verdict, strong["d2q"].less_plain.low > 0.2) == ("better", True)
    assert none["d2q"].verdict != "better"
    assert strong["Truth"].metrics["ndcg@5"].value == pytest.approx(1)
    assert "a correction beats the tuned plain model on duration (d2q)." in result.conclusion()


def test_a_method_that_cannot_run_is_reported_and_the_rest_go_on(result):
    assert "pbm has no result at level 1: Method 'pbm' needs the position" in str(result)


def test_the_plot_the_table_and_the_files_agree(result, folder):
    (plot,) = (each for each in result.blocks() if isinstance(each, Lines))
    rows = pl.read_csv(folder / "suite.csv").filter(method="d2q")
    assert list(plot.series) == ["naive", "Truth", "d2q", "popular"]
    assert list(plot.series["d2q"].x) == rows["level"].to_list() == [0, 1]
    np.testing.assert_allclose(plot.series["d2q"].low, rows["less_plain_low"])
    assert [each["level"] for each in json.loads((folder / "suite.json").read_text())["boards"]] == [0, 1]
    assert "<svg" in (folder / "suite.html").read_text()


def test_among_many_methods_the_plot_has_plain_auto_and_the_winners(result, monkeypatch):
    for level, board in result.boards["duration"].items():
        last = board["popular"]
        others = [replace(last, name=f"other-{number}") for number in range(50)]
        first = replace(board.standings[0], name=f"first-at-{level:g}")
        auto = replace(board.standings[0] if level else last, name="auto", family="auto")
        monkeypatch.setattr(board, "standings", [first, *others, auto, *board.standings])
    crowded = Suite(result.boards)
    (plot,) = (each for each in crowded.blocks() if isinstance(each, Lines))
    assert list(plot.series)[:5] == ["naive", "auto", "first-at-1", "first-at-0", "d2q"]
    assert len(plot.series) == MOST_SERIES
    assert "in 1 of 2 settings; not on duration at 0." in crowded.conclusion()


def test_each_dial_runs_auto_and_its_own_methods_and_cr_is_told_the_cover(monkeypatch):
    asked = []
    monkeypatch.setattr(suite_run, "compete", lambda name, splits, scoring, terms, **_: asked.append(terms))
    for methods in (None, "rr"):
        rc.benchmark.suite("clickbait", 0, methods, **QUICK)
    assert [(list(each.methods), each.settings) for each in asked] == [
        (["auto", "rr", "cr"], {"cover": "cover"}),
        (["rr"], {}),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dials": "durations"}, "Did you mean 'duration'"),
        ({"levels": [0, 2]}, "from 0 to 1"),
        ({"levels": []}, "at least one level"),
        ({"methods": "d3q"}, "no method 'd3q'"),
        ({"seeds": 0}, "seeds must be"),
        ({"trials": 0}, "trials must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(rc.InputError, match=message):
        rc.benchmark.suite(**QUICK | arguments)
