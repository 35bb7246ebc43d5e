import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import recausal as rc
from recausal.evaluation.sensitivity import Stakes


def noisier(scores, spread, seed=0):
    return scores.with_columns(pl.col("score") + np.random.default_rng(seed).normal(0, spread, len(scores)))


def test_a_small_lead_shows_only_when_paired(cells, scores):
    test, worse = cells.select("user", "item", "rating"), noisier(scores, 0.12)
    result = rc.evaluate({"old": worse, "new": scores}, test, metrics="mae")
    assert result["new"]["mae"].high > result["old"]["mae"].low
    assert result.conclusion().startswith("In MAE, new beats old by")
    errors = [
        (each["score"] - test["rating"]).abs().to_numpy().reshape(600, -1).mean(1) for each in (worse, scores)
    ]
    low, high = stats.ttest_rel(*errors).confidence_interval()
    found = result.difference("old", "new").estimate
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.02 * (high - low))


def test_equally_good_models_are_seldom_called_different(cells, scores):
    test, scores = cells.select("user", "item", "rating").head(3000), scores.head(3000)
    alarms = 0
    for run in range(30):
        models = [noisier(scores, 1, 5 * run + each) for each in range(5)]
        alarms += any(each.winner for each in rc.evaluate(models, test, metrics=["auc", "dcg@3"]).differences)
    assert alarms <= 4  # without the correction, about 17


def test_lists_and_a_missing_user_are_paired_by_user():
    test = pl.DataFrame({"user": range(40), "item": 1})
    full, short = test.with_columns(rank=1), test.with_columns(rank=1).tail(20)
    result = rc.evaluate([full, short, full], test, metrics="recall@1")
    assert result.difference("model 1", "model 2").estimate.value == 0.5
    assert result.difference("model 3", "model 1").verdict == "no clear difference"
    assert "but not clearly model 3" in result.conclusion()


def test_the_reported_confounder_erases_the_lead(scores, logged):
    worse = noisier(scores, 0.5)
    result = rc.evaluate({"a": scores, "b": worse}, logged, metrics="rmse", estimator="snips")
    found = result.difference("a", "b")
    assert 1 < found.doubtful_at < found.reversed_at
    rows = logged.join(scores, on=["user", "item"]).join(worse, on=["user", "item"], suffix="_b")
    lead = ((rows["score_b"] - rows["rating"]) ** 2 - (rows["score"] - rows["rating"]) ** 2).to_numpy()
    worst = 1 + (1 / rows["exposure"].to_numpy() - 1) * found.reversed_at ** -np.sign(lead)
    assert np.average(lead, weights=worst) == pytest.approx(0, abs=1e-9)
    assert result.difference("b", "a").reversed_at == found.reversed_at
    assert f"{found.reversed_at:.2f}" in result.conclusion()
    assert json.loads(result.to_json())["differences"] == result.to_frame().to_dicts()
    assert "Sensitivity to hidden confounding" in result.to_html()


def test_the_worst_case_is_the_worst_corner():
    gain, odds = np.array([2.0, -1, 0.5, -0.2]), np.array([1.0, 0.5, 3, 2])
    stakes = Stakes(gain @ (1 + odds), gain * odds)
    corners = [gain @ (1 + odds * corner) for corner in product([1 / 3, 3], repeat=4)]
    assert stakes.worst(3) == pytest.approx(min(corners))
    assert stakes.worst(stakes.odds_ratio()) == pytest.approx(0)
    assert Stakes(2, np.ones(1)).odds_ratio() == np.inf


def test_one_model_is_no_comparison(scores, logged):
    with pytest.raises(rc.InputError, match="at least two"):
        rc.evaluate([scores], logged)


def test_a_table_of_the_tests_pairs_does_not_beat_real_lists(scores, logged):
    models = {
        "lists": scores.sort("score", descending=True).group_by("user").head(5),
        "pairs": scores.join(logged, on=["user", "item"], how="semi"),
    }
    with pytest.raises(rc.InputError, match="pairs scores only the test's pairs"):
        rc.evaluate(models, logged)
    assert rc.evaluate(models, logged, among="test")["pairs"].among == "test"


def test_leaving_out_hard_rows_wins_nothing(cells, scores, logged):
    easy = scores.filter((cells["score"] - cells["rating"]).abs() < 1.8)
    result = rc.evaluate({"all": scores, "easy": easy}, logged, metrics="rmse", exposure="none")
    assert result["easy"]["rmse"].high < result["all"]["rmse"].low
    assert "different test rows" in result.conclusion()
    assert "These 1" not in str(result)


def test_coverage_has_one_catalogue_for_all_models():
    test = pl.DataFrame({"user": range(8), "item": 0})
    models = {
        "one": test.with_columns(item=pl.col("user") % 2, rank=1),
        "all": test.with_columns(item="user", rank=1),
    }
    result = rc.evaluate(models, test, metrics="coverage@1")
    assert [result[name]["coverage@1"].value for name in models] == pytest.approx([2 / 8, 1])


def test_noise_in_calibration_is_not_taken_for_a_difference():
    rng, wins = np.random.default_rng(0), 0
    user, item = np.indices((100, 10)).reshape(2, -1)
    for _ in range(40):
        chance = rng.uniform(0.2, 0.8, len(user))
        test = pl.DataFrame({"user": user, "item": item, "click": rng.random(len(user)) < chance})
        models = [test.with_columns(score=score) for score in (chance, 0.5)]
        wins += rc.evaluate(models, test, metrics="calibration").differences[0].winner is not None
    assert not wins


def test_a_model_that_met_the_test_is_named(scores, logged):
    model = rc.train(logged.drop("exposure"), method="popular", tune=False, progress=False)
    result = rc.evaluate({"table": scores, "leaky": model}, logged, metrics="ndcg@5")
    assert "leaky already met" in result.conclusion()
