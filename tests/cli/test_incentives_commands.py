import io
import json

import polars as pl
import pytest

import recausal as rc
from tests.commands import run

FIT = "incentives fit campaign.csv --features age,visits --feature spend --collected collected --id customer"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate campaign --rows 3000 --out campaign.csv")
    pl.read_csv("campaign.csv").with_columns(pl.col("customer").cast(str).str.zfill(5)).write_csv(
        "campaign.csv"
    )
    run(f"{FIT} --cost 1=4 --margin 14 --out my.policy --report fit.html")
    return tmp_path


def test_the_mailing_table_is_pythons_and_keeps_ids():
    printed = run("incentives allocate my.policy campaign.csv --budget 2000 --holdout 0.1").stdout
    rows = pl.read_csv(io.StringIO(printed), schema_overrides={"customer": pl.String})
    table = rc.simulate.campaign(3000).table
    policy = rc.incentives.fit(
        table, ["age", "visits", "spend"], collected="collected", id="customer", cost=4, margin=14
    )
    assert rows["customer"][7] == "00007"
    assert rows["treat"].sum() == 500
    assert rc.load("my.policy").uplift("campaign.csv")["uplift"].equals(policy.uplift(table)["uplift"])


def test_reports(folder):
    value = json.loads(run("incentives evaluate my.policy --share 0.3 --max-harm 0.1 --json").stdout)
    assert set(value["gains"]) == {"nobody", "everybody", "random", "likeliest_buyers"}
    assert value["share"] == pytest.approx(0.3, abs=0.002)
    assert "coupon_buyer" in run("show my.policy").stdout
    assert "Gain against budget" in (folder / "fit.html").read_text()
    assert "Targeting" in run("incentives evaluate my.policy campaign.csv --budget 900").stdout
    assert run("incentives strata my.policy campaign.csv").stdout.startswith("customer,never_buyer,")
    assert run("incentives uplift my.policy campaign.csv").stdout.startswith("customer,uplift\n00000,")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("recommend my.policy", "holds a policy"),
        ("incentives allocate campaign.csv campaign.csv", "not a recausal model"),
        ("incentives allocate my.policy campaign.csv --out campaign.csv", "both an input and the output"),
        (f"{FIT} --cost 1 --cost 2", "once for all offers"),
    ],
)
def test_mistakes_are_told(line, words):
    assert words in run(line, 2).stderr


def test_a_default_column_that_is_absent_names_its_flag():
    pl.read_csv("campaign.csv").rename({"offer": "segment"}).write_csv("renamed.csv")
    assert "with --offer." in run("incentives fit renamed.csv --features age", code=2).stderr
