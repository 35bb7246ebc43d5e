"""The filter-bubble measures, against values worked by hand."""

import json
from itertools import permutations
from math import log2, sqrt

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app

ITEMS = pl.DataFrame(
    {
        "item": list("abcdefg"),
        "genre": ["x", "x", "y", "y", "z", "x|z", None],
        "colour": ["red", "blue"] * 3 + ["red"],
    }
)
USERS = pl.DataFrame({"user": [1, 2, 3, 4], "side": ["left", "left", "right", "right"]})


def table(items):
    rows = [(user, item, at + 1) for user, text in enumerate(items, 1) for at, item in enumerate(text)]
    return pl.DataFrame(rows, ["user", "item", "rank"], orient="row")


LISTS, HISTORY = table(["ab", "ac", "cf", "eg"]), table(["abc", "b", "cd", "de"]).drop("rank")
TEST = table(["b", "ac", "fd", "a"]).drop("rank")


def measured(metric, lists=LISTS, test=TEST, **options):
    return rc.evaluate(lists, test, metrics=[metric], item_features=ITEMS, **options)[metric]


def test_categories_are_counted_once_and_items_without_any_are_reported():
    result = rc.evaluate(LISTS, TEST, metrics="categories@2,categories@1", item_features=ITEMS)
    assert result["categories@2"].value == pytest.approx((1 + 2 + 3 + 1) / 4)
    assert result["categories@2"].low < 1.75 < result["categories@2"].high
    assert (result["categories@1"].value, result.counts["items_without_category"]) == (1, 1)
    assert measured("categories@2", category="colour").value == pytest.approx((2 + 1 + 2 + 1) / 4)


def test_majority_share_splits_a_tie_in_the_history():
    # The majorities are x, x, y, and y or z.
    assert measured("mcd@2", history=HISTORY).value == pytest.approx((1 + 1 / 2 + 1 / 2 + 1 / 4) / 4)
    result = rc.evaluate(LISTS, TEST, metrics="majority@2", item_features=ITEMS, history=HISTORY.head(4))
    assert (result["majority@2"].value, result.measurement("majority@2").users) == (0.75, 2)


def test_impressions_without_a_response_are_no_history():
    ignored = table(["e", "cd", "ab", "ab"]).drop("rank").with_columns(click=0)
    impressions = pl.concat([HISTORY.with_columns(click=1), ignored])
    assert measured("mcd@2", history=impressions) == measured("mcd@2", history=HISTORY)
    assert measured("mcd@2", history=impressions.drop("click")) != measured("mcd@2", history=HISTORY)


def test_a_target_that_became_a_float_keeps_its_meaning():
    """As in pandas, where a gap makes floats of integers. Without its point, 3.0 would spell 30."""
    items = pl.DataFrame({"item": list("abcdefg"), "category": [3, 3, 30, 30, 30, 30, 30]})
    own = pl.DataFrame({"user": [1, 2, 3], "category": [3.0, 3.0, None]})
    result = rc.evaluate(LISTS, TEST, metrics="target@2", item_features=items, target_category=own)
    assert result["target@2"].value == pytest.approx((1 + 1 / 2) / 2)


def test_target_share_for_all_or_for_each_user():
    assert measured("target@2", target_category="x").value == pytest.approx((1 + 1 / 2 + 1 / 2 + 0) / 4)
    assert measured("tcd@2", target_category="colour=blue").value == pytest.approx((1 / 2 + 1 / 2) / 4)
    own = pl.DataFrame({"user": [1, 3, 4, 9], "category": ["y", "z", None, "x"]})
    assert measured("target@2", target_category=own).value == pytest.approx((0 + 1 / 2) / 2)


def test_isolation_follows_the_papers_sum():
    groups = {"user_features": USERS, "user_groups": "side"}
    # Left has a twice, b and c; right has c, e, f and g.
    by_hand = (2 / 4 - 0) * 1 + (1 / 4 - 0) * 1 + (1 / 4 - 1 / 4) * 1 / 2
    assert measured("isolation@2", **groups).value == pytest.approx(by_hand)
    assert measured("isolation@2", table(["ab", "cd", "ac", "bd"]), **groups).value == pytest.approx(0)
    assert measured("isolation@2", table(["ab", "ac", "de", "fg"]), **groups).value == pytest.approx(1)


def test_isolation_is_the_mean_over_pairs_of_groups():
    test = table(["a"] * 6).drop("rank").with_columns(town=pl.Series(list("ppqqrr")))
    lists = table(["ab", "ab", "ab", "ab", "cd", "cd"])
    assert measured("isolation@2", lists, test, user_groups="town").value == pytest.approx(2 / 3)


def test_distance_to_the_other_groups_histories():
    left, right = np.array([5 / 6, 1 / 6, 0]), np.array([0, 3 / 4, 1 / 4])
    mixes = np.array([[1, 0, 0], [1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 0, 1]])
    nearer_left = np.linalg.norm(mixes - right, axis=1) - np.linalg.norm(mixes - left, axis=1)
    assert nearer_left[0] == pytest.approx(sqrt(26) / 4 - sqrt(2) / 6)
    options = {"user_features": USERS, "user_groups": "side", "history": HISTORY}
    assert measured("dis-euc@2", **options).value == pytest.approx(np.mean(nearer_left * [1, 1, -1, -1]))
    assert measured("distance@2", target_group="Right", **options).value == pytest.approx(
        nearer_left[:2].mean()
    )


def test_w_ndcg_counts_target_hits_twice():
    second = 1 / log2(3)
    by_hand = [second * 2 / 2, 1, 2 * second / (2 + second), 0]
    assert measured("w-ndcg@2", target_category="x").value == pytest.approx(np.mean(by_hand))
    by_hand = [second, (1 + 2 * second) / (2 + second), second / (2 + second), 0]
    assert measured("w-ndcg@2", target_category="y").value == pytest.approx(np.mean(by_hand))


def test_ties_get_the_mean_over_their_orders():
    tied = table(["cabef"] * 4).with_columns(pl.col("rank").clip(1, 2))
    orders = ["c" + "".join(order) for order in permutations("abef")]
    every = table(orders), table(["a"] * len(orders)).drop("rank")
    for metric, options in (("categories@3", {}), ("target@3", {"target_category": "z"})):
        assert measured(metric, tied, **options).value == pytest.approx(
            measured(metric, *every, **options).value
        )


@pytest.mark.parametrize("metric", ["isolation@5", "distance@5"])
def test_standard_errors_match_the_spread_over_samples_of_users(metric):
    items, user = (
        pl.DataFrame({"item": range(30), "genre": [f"g{at % 3}" for at in range(30)]}),
        np.arange(60),
    )
    values, errors = [], []
    for seed in range(60):
        rng, lean = np.random.default_rng(seed), np.outer(user % 2, np.arange(30) % 3 == 0)
        picks = np.argsort(rng.gumbel(size=(2, 60, 30)) + 1.5 * lean)[..., -5:]
        lists, history = (pl.DataFrame({"user": user.repeat(5), "item": each.ravel()}) for each in picks)
        test = pl.DataFrame({"user": user, "item": user % 30, "side": user % 2 + 1})
        options = {"history": history} if metric == "distance@5" else {}
        found = rc.evaluate(
            lists.with_columns(rank=1),
            test,
            metrics=metric,
            item_features=items,
            user_groups="side",
            **options,
        ).measurement(metric)
        values.append(found.estimate.value)
        errors.append(found.influence.error)
    assert 0.8 < np.mean(errors) / np.std(values) < 1.35


@pytest.fixture(scope="module")
def shop():
    world = rc.simulate.shop(80, 40, rows_per_user=8, random_rows=600, seed=1)
    items = pl.DataFrame({"item": range(40), "shelf": [f"s{at % 4}" for at in range(40)]})
    users = pl.DataFrame({"user": range(80), "side": ["left", "right"] * 40})
    model = rc.train(world.log, user_features=users, item_features=items, method="naive", tune=False)
    return model, world, {"item_features": items, "user_features": users, "history": world.log}


def test_a_model_knows_what_its_lists_must_be_told(shop):
    model, world, tables = shop
    metrics = [
        f"{name}@5" for name in ("categories", "majority", "target", "isolation", "distance", "w-ndcg")
    ]
    options = {"metrics": metrics, "target_category": "s1", "user_groups": "side", "among": "all"}
    own = rc.evaluate(model, world.random, by="side", user_features=tables["user_features"], **options)
    kept = rc.evaluate(model, world.random, **options)
    told = rc.evaluate(model.recommend(range(80), k=5), world.random, **options, **tables)
    for metric in metrics:
        assert kept[metric].value == pytest.approx(told[metric].value) == own[metric].value
    left, right = (each.value for each in own.breakdown("side", "target@5").values())
    assert min(left, right) < own["target@5"].value < max(left, right)
    assert "not whether users like them" in kept.conclusion()
    assert "Filter bubbles" in kept.to_html()


def test_steered_lists_are_compared_with_the_model_on_the_command_line(shop, tmp_path, monkeypatch):
    model, world, _ = shop
    monkeypatch.chdir(tmp_path)
    model.save("model")
    world.random.write_csv("test.csv")
    model.recommend(range(80), k=5, allow=range(1, 40, 4)).write_csv("steered.csv")
    line = (
        "evaluate steered.csv test.csv --versus model --metric target@5,majority@5 --target-category s1 "
        "--json"
    )
    result = json.loads(CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout)
    assert result["models"]["steered.csv"]["metrics"]["target@5"]["value"] == 1
    assert result["differences"][0]["winner"] == "steered.csv"


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("categories@2", {"item_features": None}, "--item-features"),
        ("categories@2", {"category": "genres"}, "Did you mean 'genre'"),
        ("majority@2", {}, "--history"),
        ("target@2", {}, "--target-category"),
        ("target@2", {"target_category": "w"}, "no category 'w'"),
        ("target@2", {"target_category": "x", "category": "colour"}, "not a category of 'colour'"),
        ("ndcg@2", {"target_category": "x"}, "is for target@10 or w-ndcg@10"),
        ("isolation@2", {}, "--user-groups"),
        ("isolation@2", {"user_groups": "age"}, "no column"),
        ("isolation@2", {"user_groups": "item"}, "several values for the user"),
        (
            "distance@2",
            {"user_groups": "side", "user_features": USERS, "history": HISTORY, "target_group": "up"},
            "no group 'up'",
        ),
        ("distance@2", {"user_groups": "user", "history": HISTORY}, "--target-group"),
    ],
)
def test_what_is_missing_is_named(metric, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.evaluate(LISTS, TEST, metrics=metric, **{"item_features": ITEMS} | options)
