import numpy as np
import polars as pl
import pytest

import recausal as rc

TOP_K = ["ndcg@5", "recall@5", "precision@5"]


@pytest.fixture(scope="module")
def ratings():
    """Training and test ratings in a world with one taste."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((50, 30)) < 0.5)
    liking = rng.normal(size=50)[user] * rng.normal(size=30)[item] + rng.normal(size=30)[item]
    log = pl.DataFrame({"who": user, "what": item, "rating": np.clip(np.round(3 + liking), 1, 5)})
    held_out = rng.random(log.height) < 0.3
    return log.filter(~held_out), log.filter(held_out)


@pytest.fixture(scope="module")
def rating_model(ratings):
    return rc.train(ratings[0], method="naive", tune=False, user="who", item="what")


def test_a_model_its_file_and_its_predictions_agree(ratings, rating_model, tmp_path):
    test = ratings[1]
    rating_model.save(tmp_path / "model")
    scores = test.select("who", "what", score=rating_model.predict(test))
    result = rc.evaluate(rating_model, test)
    assert result["auc"].low > 0.5
    assert rc.evaluate(tmp_path / "model", test).to_frame().equals(result.to_frame())
    from_scores = rc.evaluate(scores, test, metrics=list(result), user="who", item="what")
    assert from_scores.to_frame()["value"].to_list() == pytest.approx(result.to_frame()["value"].to_list())


def test_overlap_with_training_and_unknown_ids_are_counted(ratings, rating_model):
    train, test = ratings
    strangers = pl.DataFrame({"who": [900, 901, 0], "what": [0, 0, 900], "rating": 5.0})
    counts = rc.evaluate(rating_model, pl.concat([test, train.head(7), strangers])).counts
    assert (counts["pairs_in_training"], counts["unknown_users"], counts["unknown_items"]) == (7, 2, 1)


@pytest.mark.parametrize("repeat", [False, True])
def test_the_catalogue_protocol_scores_what_recommend_returns(ratings, repeat):
    train, test = (part.filter(pl.col("rating") >= 3).select(user="who", item="what") for part in ratings)
    test = pl.concat([test, train.head(3), pl.DataFrame({"user": [0], "item": [900]})])
    model = rc.train(train, method="wmf", tune=False, factors=3)
    result = rc.evaluate(model, test, metrics=[*TOP_K, "rmse"], repeat=repeat)
    listed = rc.evaluate(model.recommend(k=5, repeat=repeat), test, metrics=TOP_K)
    assert [result[name].value for name in TOP_K] == pytest.approx([listed[name].value for name in TOP_K])
    strangers = len(test.join(train, on="item", how="anti"))
    assert result.counts["unreachable_positives"] == strangers + (0 if repeat else 3)
    assert result["rmse"].value is None


def test_a_ranking_model_has_no_rmse(ratings):
    model = rc.train(ratings[0].select(user="who", item="what"), method="wmf", tune=False)
    result = rc.evaluate(model, ratings[1], metrics=["rmse"], user="who", item="what")
    assert "scale" in result["rmse"].reason
