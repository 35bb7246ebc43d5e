"""Every kind of report, written by its command and opened in Chromium."""

import inspect
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app
from recausal.report.result import Result
from recausal.simulate.fatigue import tiring

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
LONG = "a_name_that_is_far_too_long_for_one_line_of_a_narrow_phone_screen"
TRAIN = "train shop/log.csv --user-features users.csv --no-tune --set factors=2"
RANKER = "--feature pop --feature tox --feature profit"
QUICK = "--seeds 1 --trials 1 --folds 1 --threads 1"
PREPARATIONS = [
    "simulate shop --users 60 --items 40 --rows-per-user 12 --out shop",
    "simulate campaign --rows 1500 --out campaign.csv",
    "simulate ranked-lists --trajectories 30 --steps 2 --noise 0.3 --out lists.csv",
    "train feed.csv --item-features videos.csv --method naive --no-tune --set factors=2 --out feed",
    "incentives fit campaign.csv --features age,visits --id customer --out policy",
    "incentives allocate policy campaign.csv --share 0.5 --holdout 0.3 --out mail.csv",
]
REPORTS = [
    "demo",
    "diagnose shop/log.csv --random shop/random.csv",
    f"{TRAIN} --method naive --out {LONG}",
    f"{TRAIN} --method ips --random shop/random.csv --out ips",
    "evaluate ips shop/truth.csv --positive 4",
    f"evaluate ips shop/truth.csv --positive 4 --versus {LONG}",
    "offpolicy bandit.csv --reward reward --propensity p_logged --target p_new",
    "show policy",
    "incentives evaluate policy --share 0.3",
    "incentives measure policy mail.csv",
    "explain ips --for 0 --for 1",
    f"fairness ips --sensitive {LONG} --test shop/truth.csv",
    f"fairness ips {LONG} --sensitive {LONG} --test shop/truth.csv",
    "cirs feed --steps 0 --turns 5 --fatigue 1 --memory 3",
    f"audit fit lists.csv {RANKER}",
    f"audit fit parts {RANKER}",
    f"audit change timed.csv {RANKER} --by late",
    f"audit watch timed.csv {RANKER}",
    f"audit compare timed.csv {RANKER} --arm late --account trajectory",
    "audit plan --change 6 --runs 30",
    "audit llm ask.py:ask --anchors anchors.txt --attribute age=young,old -k 5 --cache none",
    f"benchmark shop/log.csv --random shop/truth.csv --method popular {QUICK}",
    f"simulate suite --dial duration --level 1 --method d2q --set factors=2 {QUICK}",
    f"simulate loop --method popular --rounds 2 --users 40 --items 30 {QUICK}",
    *["discover feed.csv --item-features videos.csv --resamples 5"] * bool(find_spec("causallearn")),
]
# How far the page scrolls sideways, and the labels that the edge of their plot cuts.
MEASURE = """() => {
    const cut = [...document.querySelectorAll("svg text")].filter(text => {
        const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
        return own.left < plot.left - 8 || own.right > plot.right + 8;
    });
    const page = document.documentElement;
    return [page.scrollWidth - page.clientWidth, cut.map(text => text.textContent)];
}"""


def run(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def prepare():
    feed = tiring(40, 30, turns=10)
    feed.log.write_csv("feed.csv")
    feed.item_features.write_csv("videos.csv")
    rc.simulate.bandit(1000).log.write_csv("bandit.csv")
    pl.DataFrame({"user": range(60), LONG: ["a", LONG] * 30}).write_csv("users.csv")
    Path("anchors.txt").write_text("\n".join(f"Director {n}" for n in range(12)))
    Path("ask.py").write_text("def ask(prompt): return [f'Film {n + len(prompt) % 3}' for n in range(5)]")
    for line in PREPARATIONS:
        run(line)
    Path("parts").mkdir()
    pl.read_csv("lists.csv").write_parquet("parts/0.parquet")
    time = pl.datetime(2024, 1, 1) + pl.duration(hours=pl.col("list_id"))
    pl.read_csv("lists.csv").with_columns(time=time, late=pl.col("trajectory") >= 15).write_csv("timed.csv")


def kinds(base):
    for kind in base.__subclasses__():
        if (
            kind.__module__.startswith("recausal.")
            and not inspect.isabstract(kind)
            and not kind.__subclasses__()
        ):
            yield kind
        yield from kinds(kind)


def test_every_report_is_offline_quiet_and_fits_a_phone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written, to_html = set(), Result.to_html
    monkeypatch.setattr(Result, "to_html", lambda self, path: written.add(type(self)) or to_html(self, path))
    small = rc.simulate.shop(users=60, items=40, rows_per_user=12)
    monkeypatch.setattr("recausal.training.demo.shop", lambda seed: small)
    monkeypatch.setattr(
        "recausal.training.demo.train", lambda *given, **named: rc.train(*given, **named | {"trials": 1})
    )
    prepare()
    for at, line in enumerate(REPORTS):
        run(f"{line} --report {at}.html")
    assert set(kinds(Result)) <= written

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, events = browser.new_page(viewport={"width": 390, "height": 800}, offline=True), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.message))
        for at, line in enumerate(REPORTS):
            events.clear()
            page.goto(address := (tmp_path / f"{at}.html").as_uri())
            assert page.evaluate(MEASURE) == [0, []], line
            assert events == [address], line

        # The control: a page that fetches and overflows is caught.
        html = (tmp_path / "0.html").read_text(encoding="utf-8")
        bad = html.replace("<main>", '<main><img src="absent.png"><p style="width: 900px">wide</p>')
        (tmp_path / "bad.html").write_text(bad, encoding="utf-8")
        events.clear()
        page.goto((tmp_path / "bad.html").as_uri())
        assert page.evaluate(MEASURE)[0] > 400
        assert any("absent.png" in event for event in events)
