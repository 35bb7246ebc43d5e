import hashlib
import json
import shlex

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app

FEATURES = ["pop", "tox", "profit"]


def ranked_by(score, lists=400, length=12, noise=0.3, seed=0, **columns):
    """Fresh items in every list. `columns` are functions of a generator and a count."""
    rng, rows = np.random.default_rng(seed), lists * length
    frame = pl.DataFrame(
        {"list_id": np.arange(rows) // length} | {name: draw(rng, rows) for name, draw in columns.items()}
    )
    frame = frame.with_columns(score=score + pl.Series(noise * rng.gumbel(size=rows)))
    return frame.with_columns(position=pl.col("score").rank("ordinal", descending=True).over("list_id"))


def uniform(rng, rows):
    return rng.random(rows)


@pytest.fixture(scope="module")
def news():
    """Ten times the votes is worth nine hours, and opinion pieces lose three."""
    return ranked_by(
        9 * pl.col("votes").log10() - pl.col("hours") - 3 * (pl.col("kind") == "opinion"),
        noise=2,
        votes=lambda rng, rows: np.ceil(np.exp(rng.normal(4, 1.2, rows))),
        hours=lambda rng, rows: rng.uniform(0, 24, rows),
        kind=lambda rng, rows: rng.choice(["report", "opinion", "review"], rows, p=[0.6, 0.2, 0.2]),
    )


@pytest.fixture(scope="module")
def news_fit(news):
    return rc.audit.fit(news, ["ln(votes)", "hours", "kind"], climb=["ln(votes)*2", "hours-3"])


def test_exchange_rates_recover_the_planted_ones(news_fit):
    rates = news_fit.exchange_rates
    assert rates["ln(votes)"].worth.value == pytest.approx(-9, abs=0.3)
    assert str(rates["ln(votes)"]).startswith("10x the votes is worth ")
    assert str(rates["ln(votes)"]).endswith("less hours")
    assert not rates["kind=opinion"].worth.excludes(3)
    assert not news_fit.weights["hours"].excludes(-0.5)
    assert {name: group.verdict for name, group in news_fit.groups.items()} == {
        "kind=opinion": "held back",
        "kind=review": "no difference found",
    }


def test_places_gained_match_ranking_again(news, news_fit):
    score = (
        (9 * news["votes"].log10() - news["hours"] - 3 * (news["kind"] == "opinion").cast(float))
        .to_numpy()
        .reshape(-1, 12)
    )
    score = score + 2 * np.random.default_rng(1).gumbel(size=score.shape)
    ahead = score[:, None, :] - score[:, :, None]
    overtaken = ((ahead > 0) & (ahead < 3)).sum(axis=2).mean()
    assert news_fit.climb("hours", -3).positions.value == pytest.approx(overtaken, rel=0.08)
    assert news_fit.climbs["hours-3"] == news_fit.climb("hours", -3)
    assert news_fit.climbs["ln(votes)*2"] == news_fit.climb("ln(votes)", np.log(2))
    assert news_fit.gains["hours"].exposure is None


def test_exposure_gained_matches_ranking_again():
    lists = rc.simulate.ranked_lists(300, steps=1)
    score = (10 * lists["pop"] + 5 * lists["profit"]).to_numpy().reshape(-1, 10)
    third = np.sort(score, axis=1)[:, -3, None]
    gained = rc.audit.fit(lists, FEATURES, shown="shown").climb("profit", 0.4).exposure
    assert gained.value == pytest.approx(np.mean((score < third) & (score + 2 > third)), abs=0.02)


def test_a_group_that_only_stands_in_for_a_curve_is_not_called_favoured():
    lists = ranked_by(8 * pl.col("x") ** 4, x=uniform, luck=uniform).with_columns(
        group=pl.col("x") + 0.3 * pl.col("luck") > 1
    )
    fit = rc.audit.fit(lists, ["x", "group"])
    assert fit.weights["group"].low > 0  # the straight line is fooled
    assert fit.groups["group"].verdict == "no difference found"
    curve = fit.curves["x"]
    truth = 8 / 0.3 * curve["value"].to_numpy() ** 4
    assert np.ptp(curve["score"].to_numpy() - truth) < 0.1 * np.ptp(truth)


def test_a_hard_rule_is_found_and_lifts_the_agreement():
    fit = rc.audit.fit(rc.simulate.ranked_lists(ranker="rule"), FEATURES, position="position")
    assert fit.rules["tox"] == pytest.approx(0.7, abs=0.01)
    assert fit.agreement["linear"].high < 0.9 < 0.97 < fit.agreement["non-linear"].value


def test_a_hidden_boost_tops_the_worst_explained():
    lists = ranked_by(
        5 * pl.col("x") + 3 * (pl.col("item") == 77),
        x=uniform,
        item=lambda rng, rows: rng.integers(200, size=rows),
    )
    fit = rc.audit.fit(lists, "x")
    worst = fit.worst_explained(3).row(0, named=True)
    assert worst["item"] == 77
    assert worst["surprise"] > 2
    assert fit.climb("x", 0.2, item="5").positions.value > 0


def test_an_indifferent_ranker_is_called_so():
    fit = rc.audit.fit(ranked_by(pl.lit(0), x=uniform, y=uniform), ["x", "y"])
    assert fit.p_value > 0.05
    assert fit.conclusion().startswith("No preference")
    assert not fit.agreement["linear"].excludes(0.5)


def test_the_papers_bound_holds():
    near = rc.audit.fit(rc.simulate.ranked_lists(40, noise=0.3), FEATURES, shown="shown").approximation
    assert 0 < near["distance"] < near["bound"]


@pytest.mark.parametrize(("trajectories", "noise"), [(6, 1), (40, 0)])
def test_intervals_for_ratios_hold_with_few_clusters_or_no_noise(trajectories, noise):
    worlds = (rc.simulate.ranked_lists(trajectories, noise=noise, seed=seed) for seed in range(80))
    missed = [
        rc.audit.fit(lists, FEATURES, shown="shown").ratio("profit", "pop").excludes(0.5) for lists in worlds
    ]
    assert sum(missed) <= 8


def test_units_row_order_and_the_kind_of_table_do_not_matter(news, news_fit, tmp_path):
    other = news.sample(fraction=1, shuffle=True, seed=0).with_columns(hours=pl.col("hours") * 3600 + 1.7e9)
    other.write_csv(tmp_path / "news.csv", separator=";")
    for table in (other.to_pandas(), tmp_path / "news.csv"):
        weights = rc.audit.fit(table, ["LN(Votes) AS votes", "hours", "kind"]).weights
        assert weights["hours"].low * 3600 == pytest.approx(news_fit.weights["hours"].low, rel=1e-5)
        assert weights["votes"] is weights["LN(Votes) AS votes"]
        assert weights["votes"].value == pytest.approx(news_fit.weights["ln(votes)"].value, rel=1e-5)


def test_the_report_escapes_text_and_can_be_run_again(news, tmp_path):
    news.with_columns(pl.col("kind").replace("opinion", "<script>x</script>")).write_csv(
        path := tmp_path / "news.csv"
    )
    fit = rc.audit.fit(path, ["ln(votes)", "hours", "kind"], where="kind != 'review'")
    page, content = fit.to_html(), json.loads(fit.to_json())
    assert "<script>" not in page
    assert hashlib.sha256(path.read_bytes()).hexdigest() in page
    assert "cannot show" in page
    assert sum(content["excluded"].values()) + content["rows"] == len(news)
    again = CliRunner().invoke(app, [*shlex.split(fit.command)[1:], "--json"])
    assert json.loads(again.stdout) == content
