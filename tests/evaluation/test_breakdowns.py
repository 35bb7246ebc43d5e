import numpy as np
import polars as pl
import pytest
from sklearn.metrics import dcg_score

import recausal as rc
from recausal.evaluation import lists
from recausal.evaluation.lists import Lists
from recausal.evaluation.metrics import Metric
from recausal.evaluation.spread import measure_spread


@pytest.fixture(scope="module")
def test(cells):
    return cells.select("user", "item", "rating")


def test_a_group_of_users_scores_as_it_would_alone(scores, test):
    users = pl.DataFrame(
        {"user": range(599), "age": np.arange(599) // 10, "tier": ["a", "b", "b"] * 199 + ["a"] * 2}
    )
    result = rc.evaluate(scores, test, by=["tier", "age"], user_features=users)
    alone = rc.evaluate(scores, test.filter(pl.col("user").is_in(users.filter(tier="b")["user"].implode())))
    for metric in result:
        assert result.breakdown("tier", metric)["b"].value == pytest.approx(alone[metric].value)
    assert list(result.breakdown("age", "mae")) == [
        "0 to 14",
        "15 to 29",
        "30 to 44",
        "45 to 59",
        "(missing)",
    ]
    assert "nDCG@5 by tier" in result.to_html()


def test_a_group_of_items_keeps_its_places():
    test = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": list("abaca"), "shelf": list("xyxyx")})
    ranked = pl.DataFrame({"user": [1, 1, 2, 3], "item": list("abca"), "rank": [1, 2, 1, 1]})
    result = rc.evaluate(ranked, test, metrics="recall@1", by=["popularity", "shelf"])
    for by, labels in (("shelf", "xy"), ("popularity", ("head", "tail"))):
        found = {label: each.value for label, each in result.breakdown(by, "recall@1").items()}
        assert found == pytest.approx(dict(zip(labels, (2 / 3, 1 / 2), strict=True)))
    with pytest.raises(rc.InputError, match="'shelf'"):
        rc.evaluate(ranked, test, by="shelve")


def test_breakdowns_are_corrected_too(scores, logged, test):
    items = pl.DataFrame({"item": range(30), "odd": np.arange(30) % 2})
    full, mended = (
        rc.evaluate(scores, each, metrics="rmse", by="odd", item_features=items).breakdown("odd", "rmse")
        for each in (test, logged)
    )
    assert [mended[label].excludes(each.value) for label, each in full.items()] == [False, False]


def test_dcg_is_scikit_learns(scores, test):
    scores = scores.with_columns(pl.col("score").round(1))
    liked, score = (
        (test["rating"] >= 4).to_numpy().reshape(600, 30),
        scores["score"].to_numpy().reshape(600, 30),
    )
    expected = dcg_score(liked[liked.any(1)], score[liked.any(1)], k=5)
    assert rc.evaluate(scores, test, metrics="dcg@5")["dcg@5"].value == pytest.approx(expected, abs=1e-9)


def test_coverage_and_gini_by_hand():
    test = pl.DataFrame({"user": [1, 2, 3, 4], "item": list("abcd")})
    ranked = pl.DataFrame({"user": [1, 2, 3, 4, 4], "item": list("aaabc"), "rank": 1})
    result = rc.evaluate(ranked, test, metrics=["coverage@1", "gini@1"])
    shown = np.array([3, 0.5, 0.5, 0])
    assert result["coverage@1"].value == pytest.approx(0.5)
    assert result["gini@1"].value == pytest.approx(np.abs(shown - shown[:, None]).mean() / 2 / shown.mean())


def test_calibration_finds_a_planted_gap_and_no_other():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.1, 0.8, 4000)
    test = pl.DataFrame(
        {"user": np.arange(4000) // 8, "item": np.arange(4000) % 8, "click": rng.random(4000) < chance}
    )
    right, high = (
        rc.evaluate(test.with_columns(score=chance + gap), test, metrics="calibration")["calibration"]
        for gap in (0, 0.1)
    )
    assert right.low == 0 < 0.05 < high.low < 0.1 < high.high


def test_a_long_tie_is_sampled_evenly():
    class Constant:
        items = range(1000)

        def score_catalogue(self, rows):
            return np.zeros((len(rows), 1000))

    found = lists.top_of_catalogue(Constant(), np.arange(300), 5, repeat=True)
    assert len(found.item) < 300 * 250
    assert found.item.mean() == pytest.approx(499.5, abs=5)


def test_the_gini_interval_is_as_wide_as_its_spread_when_most_items_are_rare():
    rng, found = np.random.default_rng(0), []
    user, place = np.indices((30, 5)).reshape(2, -1)
    for _ in range(200):
        item = np.argsort(rng.standard_exponential((30, 500)) * np.arange(1, 501))[:, :5].ravel()
        found.append(measure_spread(Metric("gini", 5), Lists(user, item, place, 1 + 0 * place), 500).estimate)
    usual = np.mean([each.value for each in found])
    assert np.mean([each.excludes(usual) for each in found]) < 0.07
