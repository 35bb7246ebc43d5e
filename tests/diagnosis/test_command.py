import json
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import recausal as rc
from recausal.simulate.feeds import feed
from tests import commands


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def biased():
    return feed(600, 80, popularity=1.5, drift=1, position=0.7, duration=1, clickbait=0.25, seed=1)


def run(*words, code=0):
    return commands.run(words, code)


def follow_advice(*words):
    """Runs every command of every finding, and gives the findings' names."""
    answer = json.loads(run("diagnose", *words, "--json").stdout)
    for name in answer["findings"]:
        *preparations, train = (shlex.split(line)[1:] for line in answer["checks"][name]["commands"])
        for line in preparations:
            run(*line)
        run(*train, "--no-tune", "--set", "iterations=2")
        assert len(rc.load(train[-1]).recommend(k=1)) > 0
    return set(answer["findings"])


def test_commands_run_with_awkward_names(biased):
    names = {"user": "who's there", "click": "did $click", "watch_time": "seen (s)", "position": "-slot no"}
    log = biased.with_columns(pl.col("like").replace(0, None), pl.col("propensity") / 2)
    log.rename(names).write_csv("my log; 1.csv")
    flags = ("--user", "--outcome", "--watch-time", "--position")
    found = follow_advice(
        "my log; 1.csv", *(w for pair in zip(flags, names.values(), strict=True) for w in pair)
    )
    assert found == {"popularity", "drift", "position", "duration", "clickbait", "overlap", "propensities"}


def test_commands_run_with_gaps_in_the_watch_time():
    log = feed(300, 80, duration=1, seed=1)
    log.with_columns(watch_time=pl.when(pl.col("click") == 1).then("watch_time")).write_csv("log.csv")
    assert "duration" in follow_advice("log.csv")


def test_commands_run_without_a_user_column(biased):
    biased.drop("user").write_parquet("log.parquet")
    feed(300, 80, seed=1).drop("user").write_csv("random.csv")
    assert {"popularity", "drift", "selection"} <= follow_advice("log.parquet", "--random", "random.csv")


@pytest.mark.parametrize("flags", [[], ["--columns", "user,item,timestamp"]])
def test_commands_run_on_events_without_a_header(biased, flags):
    biased.select("user", "item", "timestamp").write_csv("log.txt", include_header=False)
    assert {"popularity", "drift", "propensities"} <= follow_advice("log.txt", *flags)


def test_commands_run_with_a_random_sample():
    world = rc.simulate.shop(300, 100, popularity=1)
    world.log.write_csv("log.csv")
    world.random.write_csv("random.csv")
    assert {"popularity", "selection"} <= follow_advice("log.csv", "--random", "random.csv")


def test_out_keeps_the_table_and_the_report_has_a_plot_for_each_finding(biased):
    biased.with_columns(item=pl.format("00{}", "item")).write_csv("log.csv")
    answer = json.loads(run("diagnose", "log.csv", "--out", "new.csv", "--report", "r.html", "--json").stdout)
    before, after = (pl.read_csv(name, infer_schema=False) for name in ("log.csv", "new.csv"))
    assert after.drop("click_adjusted", "watch_time_quantile").equals(before)
    assert answer["checks"]["position"]["commands"] == [
        "recausal train log.csv --correct position --out log-position.model"
    ]
    assert answer["checks"]["duration"]["commands"] == [
        "recausal train log.csv --correct duration "
        "--duration duration --watch-time watch_time --out log-duration.model"
    ]
    assert Path("r.html").read_text().count("<svg") == len(answer["findings"])


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"duration": "-3"}, [], "log.csv, line 5, column 'duration': '-3' is negative"),
        ({"watch_time": "long"}, [], "line 5, column 'watch_time': 'long' is not a finite number"),
        ({"propensity": "0"}, [], "line 5, column 'propensity'"),
        ({}, ["--conversion", "lik"], "Did you mean 'like'?"),
        ({}, ["--conversion", "click"], "cannot be both outcome and conversion"),
        ({}, ["--propensity-model", "logistc"], "Did you mean 'logistic'?"),
        ({}, ["--propensity-model", "raked"], "`random` sample"),
        ({}, ["--out", "log.csv"], "both an input and the output"),
        (
            {},
            ["--out", "a.csv", "--position", "none", "--duration", "none"],
            "no outcome that can be adjusted",
        ),
    ],
)
def test_bad_input(change, flags, message):
    log = feed(50).cast(pl.String)
    for column, value in change.items():
        log[3, column] = value
    log.write_csv("log.csv")
    assert message in run("diagnose", "log.csv", *flags, code=2).stderr


def test_a_toy_log_cannot_tell_and_loads_nothing_heavy():
    Path("toy.csv").write_text("user,item\nu1,a\nu1,b\nu2,b\nu2,c\nu3,a\nu3,d\n")
    code = (
        "import sys, recausal as rc; print(rc.diagnose('toy.csv'));"
        "assert not {'numba', 'torch', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "too little to tell" in printed
