import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.evaluation.correction import corrected

WEIGHTED = ["ips", "snips", "dr", "mrdr", "stable-dr", "mr", "tdr"]
METRICS = ["rmse", "mae", "dcg@5", "precision@5", "recall@5"]


@pytest.fixture(scope="module")
def truth(cells):
    rating, score = (cells[name].to_numpy().reshape(600, 30) for name in ("rating", "score"))
    hits = np.take_along_axis(rating >= 4, np.argsort(-score)[:, :5], axis=1)
    errors = np.sqrt(np.mean((score - rating) ** 2)), np.abs(score - rating).mean()
    dcg = hits.mean(axis=0) @ (1 / np.log2(np.arange(2, 7)))
    return dict(zip(METRICS, [*errors, dcg, hits.mean(), hits.sum() / np.sum(rating >= 4)], strict=True))


def near(estimate, value):
    """Within three standard errors, as many estimates are checked at once."""
    return abs(estimate.value - value) < 0.75 * (estimate.high - estimate.low)


@pytest.mark.parametrize("most_cells", [10**6, 1])
def test_weighted_estimators_find_the_truth_that_naive_misses(
    cells, scores, logged, truth, monkeypatch, most_cells
):
    monkeypatch.setattr(corrected, "MOST_CELLS", most_cells)
    result = rc.evaluate(scores, logged.drop("exposure"), metrics=METRICS, exposure=cells)
    assert [(m, name) for m in METRICS for name in WEIGHTED if not near(result[m, name], truth[m])] == []
    assert not any(near(result[metric, "naive"], truth[metric]) for metric in METRICS[:4])


def test_with_every_pair_logged_all_estimators_are_exact_and_ties_are_averaged(cells, scores, truth):
    test = cells.select("user", "item", "rating", exposure=1.0)
    result = rc.evaluate(scores, test, metrics=METRICS, exposure=test, among="all")
    for name in ["naive", "eib", *WEIGHTED]:
        assert {metric: result[metric, name].value for metric in METRICS} == pytest.approx(truth)
    tied = rc.evaluate(scores.with_columns(score=1), test, metrics="precision@5", among="all")
    assert tied["precision@5"].value == pytest.approx((cells["rating"] >= 4).mean())


def test_an_exposure_column_corrects_by_default_with_the_naive_figure_beside(scores, logged):
    result, plain = rc.evaluate(scores, logged), rc.evaluate(scores, logged, exposure="none")
    assert result["rmse"] == result["rmse", "dr"]
    assert result["rmse", "naive"].value == pytest.approx(plain["rmse"].value)
    assert result["ndcg@5"] == plain["ndcg@5"]
    assert "naive figure" in result.conclusion()
    assert "unlogged" in result["rmse", "tdr"].reason
    assert "nDCG@5, not corrected" in str(result)
    assert (
        json.loads(result.to_json())["metrics"]["mae"]["estimates"]["ips"]["value"]
        == result["mae", "ips"].value
    )
    assert result.to_frame().filter(metric="rmse")["naive"][0] == result["rmse", "naive"].value
    assert "RMSE by estimator" in result.to_html()
    assert rc.evaluate(scores, logged, test_is_random=True)["rmse"] == plain["rmse"]


def test_scores_of_test_pairs_alone_allow_only_weighting(scores, logged, truth):
    result = rc.evaluate(scores.join(logged, on=["user", "item"], how="semi"), logged)
    assert result["rmse"] == result["rmse", "snips"]
    assert near(result["rmse"], truth["rmse"])
    assert "every user and item" in result["rmse", "dr"].reason
    assert "among" in result["precision@5", "ips"].reason
    assert "own test items, which the log chose" in result.protocol


def test_the_holdouts_share_rescales_the_exposure(cells, scores, truth):
    test = cells.filter("logged", pl.col("draw") < 0.3).select("user", "item", "rating", "exposure")
    stated, guessed, wrong = (rc.evaluate(scores, test, metrics="mae", holdout=s) for s in (0.3, None, 1))
    assert near(stated["mae", "ips"], truth["mae"])
    assert near(guessed["mae"], truth["mae"])
    assert ("unverified" in guessed.conclusion(), "unverified" in stated.conclusion()) == (True, False)
    assert "holdout" in wrong["mae"].reason


def test_a_model_is_judged_on_the_unseen_pairs_that_it_would_recommend(cells):
    cells = cells.with_columns(trained=pl.col("logged") & (pl.col("draw") > 0.3))
    model = rc.train(cells.filter("trained").select("user", "item", "rating"), method="naive", tune=False)
    test = cells.filter("logged", ~pl.col("trained")).select("user", "item", "rating", "exposure")
    lists = model.recommend(k=5)
    precision = (lists.join(cells, on=["user", "item"])["rating"] >= 4).mean()
    ours, listed = (rc.evaluate(each, test, metrics="precision@5", holdout=0.3) for each in (model, lists))
    assert near(ours["precision@5"], precision)
    assert near(ours["precision@5", "ips"], precision)
    assert listed["precision@5", "ips"].value == pytest.approx(ours["precision@5", "ips"].value)


@pytest.mark.parametrize("model", [None, "naive-bayes"])
def test_a_random_sample_corrects_and_its_noise_widens_the_interval(cells, scores, logged, truth, model):
    small, large = (
        rc.evaluate(
            scores,
            logged.drop("exposure"),
            metrics="rmse",
            exposure=model,
            random=cells.filter(pl.col("draw") < share).select("user", "item", "rating"),
        )["rmse"]
        for share in (0.01, 0.5)
    )
    naive = rc.evaluate(scores, logged, metrics="rmse", exposure="none")["rmse"].value
    assert abs(large.value - truth["rmse"]) < abs(naive - truth["rmse"]) / 2
    assert model or near(large, truth["rmse"])  # naive Bayes misses that exposure also follows the item
    assert small.high - small.low > 1.5 * (large.high - large.low)


@pytest.mark.parametrize(("model", "everywhere"), [("popularity", True), ("logistic", False)])
def test_a_guess_from_the_log_is_unverified(scores, logged, model, everywhere):
    result = rc.evaluate(scores, logged, metrics="rmse", exposure=model)
    assert "unverified" in result.conclusion()
    assert (result["rmse", "mr"].value is not None) == everywhere


def test_events_are_corrected_by_ips_and_self_normalised_recall(scores, logged, truth):
    events = logged.filter(pl.col("rating") >= 4).drop("rating")
    result = rc.evaluate(scores, events, metrics=METRICS[2:])
    assert all(near(result[metric], truth[metric]) for metric in result)
    assert result["dcg@5", "naive"].high < truth["dcg@5"]
    assert "only positives" in result["dcg@5", "dr"].reason
    guessed = rc.evaluate(scores, events, metrics=METRICS[2:], exposure="popularity")
    assert [guessed[metric].value is None for metric in guessed] == [True, True, False]


def test_constant_exposure_changes_nothing(scores, logged):
    result = rc.evaluate(scores, logged.with_columns(exposure=len(logged) / len(scores)), metrics="mae")
    assert result["mae", "ips"].value == pytest.approx(result["mae", "naive"].value)


def test_all_positives_with_uneven_weights_stay_in_range(scores, logged):
    found = rc.evaluate(scores, logged.with_columns(rating=5), metrics="precision@5")["precision@5", "snips"]
    assert 0.9 < found.low < found.value == pytest.approx(1)
    assert found.high <= 1


def test_without_overlap_or_enough_weight_it_cannot_tell(cells, scores, logged):
    lists, rest = (
        pl.DataFrame({"user": range(600), "item": [1] + [0] * 599, "rank": 1}),
        logged.filter(pl.col("item") > 0),
    )
    assert rc.evaluate(lists, rest, metrics="precision@1", holdout=1)["precision@1"].value is None
    barred = cells.with_columns(pl.col("exposure") * (pl.col("item") > 0))
    assert "no chance" in rc.evaluate(scores, rest, metrics="mae", exposure=barred)["mae"].reason
    rare = logged.with_columns(exposure=pl.when(pl.int_range(pl.len()) == 0).then(1e-6).otherwise("exposure"))
    result = rc.evaluate(scores, rare, metrics=["mae", "auc"])
    assert "effective sample is 1 pair" in result["mae"].reason
    assert result.conclusion().startswith("Cannot tell MAE")


def test_exposure_by_item_is_that_of_each_pair(scores, logged):
    by_item = logged.group_by("item").agg(exposure=pl.len() / 600)
    test = logged.drop("exposure")
    tabled = rc.evaluate(scores, test, metrics="mae", exposure=by_item)
    assert tabled["mae"] == rc.evaluate(scores, test.join(by_item, on="item"), metrics="mae")["mae"]


def test_calibration_is_corrected(cells, scores, logged):
    result = rc.evaluate(scores, logged, metrics="calibration")
    full = rc.evaluate(scores, cells.select("user", "item", "rating"), metrics="calibration")[
        "calibration"
    ].value
    assert near(result["calibration"], full)
    assert result["calibration", "naive"].high < full


@pytest.mark.parametrize("bad", [0, np.nan, -0.1, 1.7])
def test_an_impossible_exposure_names_its_row(scores, logged, bad):
    test = logged.with_columns(logged["exposure"].clone().scatter(7, bad))
    with pytest.raises(rc.InputError, match="index 7, column 'exposure'"):
        rc.evaluate(scores, test)
    with pytest.raises(rc.InputError, match="index 7, column"):
        rc.evaluate(scores, logged, exposure=test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "populrity"}, "'popularity'"),
        ({"exposure": "raked"}, "--random"),
        ({"exposure": "none", "holdout": 0.2}, "--exposure"),
        ({"exposure": "none", "estimator": "dr"}, "--exposure"),
        ({"exposure": pl.DataFrame({"item": [1], "p": [0.1]})}, "column 'exposure'"),
        ({"exposure": pl.DataFrame({"item": [1, 1], "exposure": [0.1, 0.2]})}, "more than one exposure"),
        ({"random": pl.DataFrame({"user": [1]})}, "only used"),
        ({"holdout": 20}, "such as 0.2"),
        ({"estimator": "snip"}, "'snips'"),
    ],
)
def test_bad_options_are_refused(scores, logged, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.evaluate(scores, logged, **options)


def test_correcting_loads_no_compiler():
    code = """
import sys, polars as pl, recausal as rc
test = pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2], "rating": [1, 5, 4], "exposure": 0.5})
for exposure in (None, "popularity"):
    print(rc.evaluate(test.rename({"rating": "score"}), test, exposure=exposure, by="popularity"))
assert not {"numba", "matplotlib", "sklearn"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_coat_is_corrected_towards_its_random_ratings(real_data):
    coat = rc.read_dataset("coat", real_data / "coat")
    given, random = rc.split(coat.random, test=0.8)
    everything = coat.user_features.select("user").join(coat.item_features.select("item"), how="cross")
    constant = everything.with_columns(score=3.5)
    truth = rc.evaluate(constant, random, metrics="rmse")["rmse"].value
    result = rc.evaluate(constant, coat.log, metrics="rmse", random=given)
    assert near(result["rmse"], truth)
    assert result["rmse", "naive"].high < truth


def test_a_random_sample_that_the_test_cannot_match_tells_nothing(cells, scores, logged):
    random, test = (
        cells.filter(pl.col("draw") < 0.1).select("user", "item", "rating"),
        logged.drop("exposure"),
    )
    for part, sample, reason in [
        (test, random.head(1), "in the random sample"),
        (test.filter(pl.col("rating") > 2), random, "lower or higher than any"),
    ]:
        result = rc.evaluate(scores, part, metrics=["rmse", "calibration"], random=sample, by="popularity")
        found = [result["rmse"], result["calibration"], result.breakdown("popularity", "rmse")["head"]]
        assert all(reason in each.reason for each in found)


def test_a_test_of_positives_is_not_passed_off_as_perfect(scores, logged):
    liked = logged.filter(pl.col("rating") >= 4)
    assert "--kind" in rc.evaluate(scores, liked, metrics="precision@5").conclusion()
    assert rc.evaluate(scores, liked, metrics="precision@5", kind="events")["precision@5"].value < 1
    own = scores.join(liked, on=["user", "item"], how="semi")
    assert "any order" in rc.evaluate(own, liked.drop("rating"), metrics="recall@5")["recall@5"].reason


def test_a_slot_probability_is_not_taken_for_exposure(scores, logged):
    test = logged.select("user", "item", click=pl.col("rating") >= 4, propensity="exposure")
    assert "'propensity' corrects nothing" in " ".join(rc.evaluate(scores, test).notes)
    assert "filling a slot" in rc.evaluate(scores, test, exposure="propensity").conclusion()
    for unused in ({"propensity": "propensity"}, {"clip": 0.1}):
        with pytest.raises(rc.InputError, match="offpolicy"):
            rc.evaluate(scores, test, **unused)


def test_what_corrects_nothing_says_so(scores, logged):
    assert "same exposure" in " ".join(rc.evaluate(scores, logged.with_columns(exposure=0.3)).notes)
    result = rc.evaluate(scores, logged, estimator="eib")
    assert "EIB uses no exposure" in result.conclusion()
    assert "a miss" not in result.protocol


@pytest.mark.filterwarnings("error")
def test_a_vanishing_exposure_and_a_negative_seed_are_answered(scores, logged):
    test = logged.with_columns(logged["exposure"].clone().scatter(3, 1e-320))
    assert "effective sample" in rc.evaluate(scores, test)["rmse"].reason
    with pytest.raises(rc.InputError, match="--seed"):
        rc.evaluate(scores, logged, seed=-1)


def test_an_exposure_table_with_other_ids_shows_one_of_each(scores, logged):
    chances = pl.DataFrame({"item": [f"{item}.0" for item in range(30)], "exposure": 0.3})
    with pytest.raises(rc.InputError, match=r"exposure: None of .* a known id is '0\.0'"):
        rc.evaluate(scores, logged, exposure=chances)
