import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, ndcg_score, roc_auc_score, root_mean_squared_error

import recausal as rc

USERS, ITEMS = 40, 8


def table(text, *columns):
    """Rows are split at commas and cells at spaces; all but the first two columns are numbers."""
    frame = pl.DataFrame([row.split() for row in text.split(",")], ["user", "item", *columns], orient="row")
    return frame.cast(dict.fromkeys(columns, pl.Float64))


@pytest.fixture
def rated():
    """Every user's rating of every item, and a noisy score for it."""
    rng = np.random.default_rng(0)
    rating = rng.integers(1, 6, size=(USERS, ITEMS))
    rating[:, 0], rating[:, 1] = 5, 1
    user, item = np.indices(rating.shape)
    score = np.round(0.6 * rating + 1.2 + 0.5 * rng.normal(size=rating.shape), 1)
    return pl.DataFrame(
        {"user": user.ravel(), "item": item.ravel(), "rating": rating.ravel(), "score": score.ravel()}
    )


def evaluate_rated(rated, **options):
    return rc.evaluate(rated.drop("rating"), rated.drop("score"), **options)


def test_scikit_learn_agrees(rated):
    result = evaluate_rated(rated.sample(fraction=1, shuffle=True, seed=0))
    rating, score = (rated[name].to_numpy().reshape(USERS, ITEMS) for name in ("rating", "score"))
    liked = rating >= 4
    expected = {
        "ndcg@5": ndcg_score(liked, score, k=5),
        "auc": roc_auc_score(liked.ravel(), score.ravel()),
        "uauc": roc_auc_score(liked, score, average="samples"),
        "rmse": root_mean_squared_error(rating.ravel(), score.ravel()),
        "mae": mean_absolute_error(rating, score),
    }
    assert {name: result[name].value for name in expected} == pytest.approx(expected)
    assert all(result[name].low < result[name].value < result[name].high for name in result)
    assert result["nDCG@5"] is result["ndcg@5"]
    assert "better than a random order" in result.conclusion()


def test_reversed_and_constant_scores_are_called_what_they_are(rated):
    assert "worse than a random order" in evaluate_rated(rated.with_columns(-pl.col("score"))).conclusion()
    constant = evaluate_rated(rated.with_columns(score=3.0))
    assert "not clearly better" in constant.conclusion()
    row = constant.to_frame().row(0, named=True)
    assert row["value"] == pytest.approx(row["baseline"])


@pytest.mark.parametrize("outcome", [{}, {"rating": 5}])
def test_a_user_with_no_list_is_a_counted_miss(outcome):
    test = table("u1 a, u2 b, u3 c, u4 d").with_columns(**outcome)
    result = rc.evaluate(table("u1 a 1, u2 b 1, u3 c 1", "rank"), test, metrics=["precision@1"])
    assert result["precision@1"].value == 0.75
    assert result.counts["users_without_list"] == 1
    assert "no list" in str(result)


@pytest.mark.parametrize("liked", "abc")
def test_three_tied_items_of_one_user(liked):
    scores = table("u a 1, u b 1, u c 1", "score")
    test = scores.select("user", "item", click=(pl.col("item") == liked).cast(int))
    estimate = rc.evaluate(scores, test, metrics="ndcg@3")["ndcg@3"]
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.7103, 0, 1), abs=5e-5)


def test_users_without_positives_are_dropped_and_counted():
    test = table("u1 a 5, u1 b 1, u2 a 1, u2 b 4, u3 a 2, u3 b 3", "rating")
    scores = test.select("user", "item", score=(pl.col("item") == "a").cast(float))
    result = rc.evaluate(scores, test, metrics=["recall@1"])
    assert result["recall@1"].value == 0.5
    assert result.counts["users_without_positives"] == 1


def test_a_top_k_list_keeps_its_places_for_items_outside_the_test():
    lists = table("u1 x 1, u1 a 2, u2 a 1, u2 y 2", "rank")
    test = table("u1 a 5, u1 b 1, u2 a 4, u2 b 2", "rating")
    result = rc.evaluate(lists, test, metrics=["precision@1", "auc", "uauc", "rmse"])
    assert (result.among, result["precision@1"].value) == ("all", 0.5)
    assert [result[name].value for name in ("auc", "uauc", "rmse")] == [None] * 3
    assert rc.evaluate(lists, test, metrics=["precision@1"], among="test")["precision@1"].value == 1


def test_scores_for_more_pairs_than_the_test_change_nothing(rated):
    test = rated.filter(pl.col("item") < 5, pl.col("user") < 30)
    wide = rc.evaluate(rated.drop("rating"), test.drop("score"))
    assert wide.among == "test"
    assert wide.to_frame().equals(evaluate_rated(test).to_frame())


def test_lists_against_events():
    lists = table("u1 x 0.9, u1 a 0.5, u2 b 0.3, u2 y 0.2, u9 a 1", "score")
    result = rc.evaluate(lists, table("u1 a, u1 a, u2 b, u2 c"), metrics=["ndcg@2", "recall@2", "auc"])
    second = 1 / np.log2(3)
    assert result["ndcg@2"].value == pytest.approx((second + 1 / (1 + second)) / 2)
    assert result["recall@2"].value == 0.75
    assert "negative" in result["auc"].reason


def test_the_depth_curve_spreads_ties():
    test = table("u a 1, u b 1, u c 0, u d 0", "click")
    (plot,) = rc.evaluate(table("u a 3, u b 2, u c 2, u d 1", "score"), test).plots
    assert plot.series["these scores"].y == pytest.approx([50, 75, 100])
    assert plot.series["a random order"].y == pytest.approx([25, 50, 75])


def test_scoring_only_the_positives_is_called_out():
    events = table("u1 a, u1 b, u2 b")
    assert "Only positives are ranked" in " ".join(rc.evaluate(events.with_columns(score=1), events).notes)


def test_an_item_shown_twice_is_two_trials_but_one_place_in_the_list():
    test = table("u a 0, u a 1, u b 1, u c 0", "click")
    result = rc.evaluate(table("u a 3, u b 2, u c 1", "score"), test, metrics=["precision@2", "uauc", "auc"])
    assert result["precision@2"].value == 1
    assert result["uauc"].value == result["auc"].value == roc_auc_score([0, 1, 1, 0], [3, 3, 2, 1])


def test_ids_match_between_a_frame_and_a_file(rated, tmp_path):
    rated.drop("score").rename({"user": "userId", "item": "movieId"}).write_csv(tmp_path / "test.csv")
    result = rc.evaluate(rated.drop("rating").to_pandas(), tmp_path / "test.csv")
    assert result["auc"].value == pytest.approx(evaluate_rated(rated)["auc"].value)


@pytest.mark.parametrize(
    ("is_rand", "claimed", "known"),
    [(None, None, False), (None, True, True), (1, None, True), (1, False, False), (0, None, False)],
)
def test_it_says_whether_the_test_is_random(rated, is_rand, claimed, known):
    test = rated.drop("score") if is_rand is None else rated.drop("score").with_columns(is_rand=is_rand)
    result = rc.evaluate(rated.drop("rating"), test, test_is_random=claimed)
    assert result.test_is_random == known
    assert ("inherit the bias" in result.conclusion()) != known


def test_positive_is_asked_for_only_when_needed(rated):
    rated = rated.with_columns(pl.col("rating", "score") * 20)
    with pytest.raises(rc.InputError, match="--positive"):
        evaluate_rated(rated)
    assert evaluate_rated(rated, metrics=["mae"])["mae"].value > 1
    assert evaluate_rated(rated, positive=80).counts["positive_pairs"] == (rated["rating"] >= 80).sum()


def test_errors_are_not_offered_for_scores_on_another_scale(rated):
    assert "rmse" not in evaluate_rated(rated.with_columns(pl.col("score") * 100))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda scores: scores.drop("score"), {}, "score.*rank"),
        (lambda scores: scores.with_columns(score=np.nan), {}, "score"),
        (lambda scores: pl.concat([scores, scores[:1].with_columns(score=9.0)]), {}, "more than one score"),
        (lambda scores: scores.with_columns(pl.col("user") + 1000), {}, "1000"),
        (lambda scores: scores, {"positive": 6}, "highest"),
        (lambda scores: scores, {"among": "every"}, "among"),
        (lambda scores: scores, {"metrics": []}, "at least one"),
    ],
)
def test_bad_input_is_refused(rated, change, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.evaluate(change(rated.drop("rating")), rated.drop("score"), **options)


def test_every_rendering_carries_the_figures_and_the_protocol(rated):
    result = evaluate_rated(rated)
    assert json.loads(result.to_json())["metrics"]["auc"]["value"] == result["auc"].value
    assert result.to_frame()["metric"].to_list() == list(result)
    assert str(result["auc"]) in str(result)
    assert "own test items" in " ".join(str(result).split())
    assert result.to_html().count("<svg") == 4


def test_a_table_is_evaluated_without_a_compiler_or_a_plotting_library():
    code = """
import sys, polars as pl, recausal as rc
test = pl.DataFrame({"user": [1, 2], "item": [1, 2]})
print(rc.evaluate(test.with_columns(score=1), test))
assert not {"numba", "matplotlib", "sklearn"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
