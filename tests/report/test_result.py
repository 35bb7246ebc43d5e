import json
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import polars as pl
import pytest

from recausal.report.blocks import Bars, Code, Grid, Heading, Intervals, Lines, Notes, Series, Text
from recausal.report.plots import svg
from recausal.report.result import Result
from recausal.report.terminal import render_text
from recausal.stats.estimate import Estimate

KNOWN = Estimate(value=0.5, low=0.4, high=0.6)


class Everything(Result):
    """Every kind of block, with `text` wherever a user's words could appear."""

    def __init__(self, text):
        self.text = text

    @property
    def title(self):
        return self.text

    def conclusion(self):
        return f"It works: {self.text}"

    def blocks(self):
        text = self.text
        unknown = Estimate.cannot_tell(text)
        band = Series([1, 10], [1, 2], [0, 1], [2, 3])
        dots = Series([1, 10], [1, 2], [0, 1], [2, 3], points=True)
        return [
            Heading(text),
            Text(text),
            Notes([text]),
            Code(text),
            Grid([text, "n", "estimate"], [[text, 12345, KNOWN], [None, np.float32(0.25), unknown]], text),
            Intervals("Only in pages", {text: KNOWN, "other": unknown}, text, reference=0, caption=text),
            Bars(text, [text, "b"], {text: [1, 2], "_other": [2, 1]}, text, text),
            Lines(text, {text: band, "dots": dots}, text, text, diagonal=True, log_x=True),
        ]

    def to_frame(self):
        return pl.DataFrame({"text": [self.text]})

    def to_dict(self):
        return {"estimate": KNOWN, "numbers": np.array([1.0, np.nan, np.inf]), "count": np.int64(3)}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1], data.strip()))


def test_text_leads_with_the_conclusion_and_skips_plots():
    text = str(Everything("Title"))
    assert text.startswith("Title\n=====\n\nIt works")
    assert re.search(r"Title +12,345 +0\.500 \(0\.400 to 0\.600\)\n +0\.250 +cannot tell \(Title\)", text)
    assert "Only in pages" not in text


def test_the_terminal_obeys_nothing_in_a_users_text():
    text = str(Everything("[/b]:smile:\x1b[2J\r"))
    assert text.count(r"[/b]:smile:\x1b[2J\r") == 10
    assert not set(text) & {"\x1b", "\r"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["<script>x</script>", r"$\x$ & 商品", "{{ 1 }} #010203"])
def test_a_users_text_stays_text_in_a_page(text):
    page = Page(Everything(text).to_html())
    assert "script" not in page.tags
    assert page.tags.count("svg") == 3
    assert {tag for tag, found in page.texts if found == text} >= {"h1", "h2", "li", "pre", "td", "text"}


def test_a_page_is_offline_repeatable_and_leaves_matplotlib_alone(tmp_path):
    before = matplotlib.rcParams.copy()
    html = Everything("Title").to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").strip() == html
    assert html == Everything("Title").to_html()
    assert all(link.startswith("#") for link in Page(html).links)
    assert "://" not in html
    assert matplotlib.rcParams["svg.fonttype"] == before["svg.fonttype"]


def test_the_notebook_is_not_restyled():
    page = Page(Everything("Title")._repr_html_())
    (sheet,) = [text for tag, text in page.texts if tag == "style"]
    selectors = ",".join(re.findall(r"([^{}]+)\{", sheet)).split(",")
    assert all(selector.strip().startswith(".recausal") for selector in selectors)
    assert "body" not in page.tags


def test_json_is_strict(tmp_path):
    Everything("Title").to_json(tmp_path / "result.json")
    assert json.loads((tmp_path / "result.json").read_text()) == {
        "conclusion": "It works: Title",
        "estimate": {"value": 0.5, "low": 0.4, "high": 0.6, "reason": None},
        "numbers": [1.0, None, None],
        "count": 3,
    }


def test_tick_labels_of_intervals_leave_room():
    gap = Estimate(value=-0.001, low=-0.0018, high=0.0001)
    assert svg(Intervals("", {"re-weighted held-out rows of the log": gap}, "", 0)).count('id="xtick_') <= 5


def test_long_axis_labels_wrap():
    label = "Score (log-odds), from 0 at the median of the feature, for the average item"
    for plot in (Lines("", {"": Series([0, 1], [0, 1])}, label, label), Intervals("", {}, label)):
        lines = re.findall(r"<text[^>]*>([^<]*)<", svg(plot))
        assert any(line.startswith("Score") for line in lines)
        assert max(map(len, lines)) <= 60


def test_a_grid_may_set_its_decimals():
    wide, narrow = Estimate(value=6.761, low=-2.651, high=16.174), Estimate(value=0.031, low=0.02, high=0.04)
    text = render_text([Grid(["a", "b", "c", "d"], [[wide, narrow, 12.345, 7]], decimals=1)])
    assert text.splitlines()[-1].split("  ") == ["6.8 (-2.7 to 16.2)", "0.03 (0.02 to 0.04)", "12.3", "7"]


@pytest.mark.parametrize("ends", [(11, 27), (3, 90)])
def test_a_short_logarithmic_axis_has_several_labels(ends):
    page = svg(Lines("", {"": Series(ends, [0.1, 0.2])}, "", "", log_x=True))
    assert len(re.findall(r">\d+</text>", page)) >= 3


def test_a_logarithmic_axis_labels_whole_numbers_plainly():
    page = svg(Lines("", {"": Series([1, 2000], [0.1, 0.2])}, "", "", log_x=True))
    assert {"1", "1,000"} <= set(re.findall(r">([^<]+)</text>", page))


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_a_terminal_table_cuts_no_word_number_or_interval(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    gaps = [Estimate(value=n / 10, low=-0.123, high=0.987) for n in range(1, 7)]
    text = render_text([Grid(["Method", *"abcdef", "Verdict"], [["rd-autodebias", *gaps, "cannot tell"]])])
    assert max(map(len, text.splitlines())) <= width
    assert text.count("(-0.123 to 0.987)") == 6
    assert re.findall(r"0\.\d00", text) == [f"0.{n}00" for n in range(1, 7)]
    assert text.count("rd-autodebias") == text.count("Method")
    assert "cannot tell" in text


def test_bars_with_long_names_keep_them_whole():
    names = [f"jackettype=waterproof{n}" for n in range(6)]
    page = svg(Bars("", names, {"share": range(6)}, "", ""))
    assert set(names) <= set(re.findall(r">([^<]+)</text>", page))


def test_rounds_are_labelled_as_whole_numbers():
    page = svg(Lines("", {"": Series([1, 2, 3], [100, 200, 300])}, "", ""))
    assert not [label for label in re.findall(r">([^<]+)</text>", page) if "." in label]


def test_a_flag_stays_on_one_line_and_the_text_around_it_stays_text():
    page = Page(Everything("<i>give --max-mean</i>").to_html())
    assert ("span", "--max-mean") in page.texts
    assert ("pre", "<i>give") in page.texts
