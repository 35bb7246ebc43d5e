import json
import shlex
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app
from recausal.models.factors import Factors, stacked
from recausal.models.solution import Ridge, Solution

SHOP = rc.simulate.shop(users=150, items=60, rows_per_user=10)
LOG = SHOP.log.with_row_index("time")


def first_without(model, log, user, removed=()):
    history = log.filter(pl.col("user") == user, ~pl.col("item").is_in(list(removed)))
    return model.recommend(user, k=1, history=history, deny=list(removed))["item"][0]


def test_a_case_worked_by_hand():
    """With a ridge of 1, ratings of 4 for a = (1, 0) and 3 for b = (0, 1) give the user (2, 1.5).

    So x = (1, 0) leads y = (0, 1). Without a the user is (0, 1.5) and sees y; without b nothing changes.
    """
    log = pl.DataFrame({"user": ["u", "u", "v", "v"], "item": ["a", "b", "x", "y"], "rating": [4, 3, 1, 5]})
    state = rc.train(log, method="naive", tune=False)._state
    vectors = [[2, 1.5], [0, 0], [0, 0]], [[1, 0], [0, 1], [1, 0], [0, 1], [0, 0]]
    model = rc.Recommender(
        replace(state, solution=Solution(Factors(*(stacked(np.array(v)) for v in vectors)), 2, Ridge(1)))
    )
    found = rc.explain.history(model, "u")[0]
    assert (found.item, found.because, found.instead) == ("x", ["a"], "y")
    assert str(found) == "User u sees item x because of a (rated 4); without that, they would see y."


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({"method": "naive", "regularization": 0.3}, ["rating"]),
        ({"method": "ips", "regularization": 0.3}, ["rating"]),
        ({"method": "wmf", "factors": 8}, []),
        ({"method": "ease"}, []),
        ({"method": "pd", "backbone": "ease"}, []),
        ({"method": "bpr", "iterations": 20}, []),
        ({"method": "bpr", "backbone": "sasrec", "iterations": 3, "factors": 8}, ["time"]),
    ],
    ids=str,
)
def test_every_explanation_holds_when_a_user_applies_it(settings, columns, tmp_path):
    log = LOG.select("user", "item", *columns)
    rc.train(log, tune=False, **settings).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    found = [each for each in rc.explain.history(model, log["user"].unique().sort()[:15]) if each.because]
    assert len(found) >= 3
    for each in found:
        assert model.recommend(each.user, k=1)["item"][0] == each.item
        assert first_without(model, log, each.user, each.because) == each.instead != each.item


@pytest.mark.parametrize("kind", ["events", "impressions"])
def test_repeated_rows_and_items_that_were_only_shown(kind):
    log = pl.concat([SHOP.log, *[SHOP.log.gather_every(3)] * 5])
    log = log.select("user", "item", *[(pl.col("rating") >= 4).alias("click")] * (kind == "impressions"))
    models = [rc.train(log, method="wmf", tune=False, factors=8)]
    if kind == "events":
        models.append(
            rc.update(
                rc.train(SHOP.log.drop("rating"), method="wmf", tune=False, factors=8), log[len(SHOP.log) :]
            )
        )
    for model in models:
        found = [each for each in rc.explain.history(model, range(40)) if each.because]
        assert len(found) > 20
        assert all(first_without(model, log, each.user, each.because) == each.instead for each in found)


def test_an_item_with_no_features_has_no_aspects():
    prices = pl.DataFrame({"item": range(1, 60), "price": np.arange(59.0)})
    model = rc.train(SHOP.log, item_features=prices, method="naive", tune=False)
    assert not any(each.because for each in rc.explain.aspects(model, range(20), about=0))


def test_explanations_are_as_small_as_can_be_and_beat_random_sets():
    model, rng = rc.train(SHOP.log, method="naive", tune=False, regularization=0.3), np.random.default_rng(0)
    sizes, lucky = [], []
    for each in rc.explain.history(model, range(40)):
        own = SHOP.log.filter(user=each.user)["item"].to_list()
        if 0 < len(each.because) <= 3 and first_without(model, SHOP.log, each.user) == each.item:
            smaller = combinations(own, len(each.because) - 1)
            sizes.append(
                all(first_without(model, SHOP.log, each.user, edit) == each.item for edit in smaller)
            )
            lucky.append(
                first_without(model, SHOP.log, each.user, rng.permutation(own)[: len(each.because)])
                != each.item
            )
    assert len(sizes) > 15
    assert np.mean(sizes) > 0.9
    assert np.mean(lucky) < 0.5


def test_a_long_history_and_a_later_place():
    log = rc.simulate.shop(users=60, items=400, rows_per_user=150).log
    model = rc.train(log, method="naive", tune=False, regularization=0.3)
    third = model.recommend(0, k=3)["item"][2]
    found = rc.explain.history(model, 0, third, k=5)[0]
    after = model.recommend(
        0, k=5, history=log.filter(pl.col("user") == 0, ~pl.col("item").is_in(found.because))
    )
    assert (found.rank, third in after["item"], found.instead in after["item"]) == (3, False, True)


def test_histories_follow_updates_and_newcomers():
    model = rc.train(SHOP.log, method="naive", tune=False, regularization=0.3)
    guest = SHOP.log.filter(pl.col("user") < 10).with_columns(pl.col("user") + 1000)
    changed = SHOP.log.filter(pl.col("user") < 10).with_columns(rating=6 - pl.col("rating"))
    updated = rc.update(model, pl.concat([guest, changed]))
    for explained, log, given in ((model, guest, guest), (updated, guest, None), (updated, changed, None)):
        found = [each for each in rc.explain.history(explained, log["user"], history=given) if each.because]
        assert found
        assert all(first_without(explained, log, each.user, each.because) == each.instead for each in found)


def test_where_there_is_none_it_says_why():
    model = rc.train(SHOP.log, method="naive", tune=False, factors=0)
    reasons = [each.reason for each in rc.explain.history(model, ["3", "nobody"])]
    assert "average user sees it too" in reasons[0]
    assert "nothing is known" in reasons[1]
    assert "already have it" in rc.explain.history(model, 3, SHOP.log.filter(user=3)["item"][0])[0].reason
    with pytest.raises(rc.InputError, match="does not rank from a user's history"):
        rc.explain.history(rc.train(SHOP.log, method="popular", tune=False))
    with pytest.raises(rc.InputError, match="keeps no item features"):
        rc.explain.aspects(model)


def aspect_world(matter):
    rng = np.random.default_rng(0)
    aspects = rng.uniform(1, 5, size=(120, 8)).round(2)
    user, item = np.divmod(rng.choice(200 * 120, 6000, replace=False), 120)
    rating = matter * (aspects[item, 0] - aspects[item, 1]) + rng.normal(size=6000) / 10
    features = pl.DataFrame(aspects, ["comfort", "price", *"cdefgh"]).with_row_index("item")
    log = pl.DataFrame({"user": user, "item": item, "rating": rating})
    return rc.train(log, item_features=features, method="naive", tune=False, factors=0), features


def test_the_planted_aspects_are_found_in_the_direction_that_hurts():
    model, features = aspect_world(1)
    for each in rc.explain.aspects(model, range(10), k=20):
        assert each.because == ["comfort", "price"]
        own = features.row(each.item, named=True)
        (comfort, less), (price, more) = (map(float, text.split()[1::3]) for text in each.details)
        assert (comfort, price) == pytest.approx((own["comfort"], own["price"]), abs=0.01)
        versions = pl.DataFrame([own | {"item": 900}, own | {"item": 901, "comfort": less, "price": more}])
        pairs = pl.DataFrame({"user": each.user, "item": [900, 901, each.item, each.instead]})
        before, after, item, rival = model.predict(pairs, item_features=versions)
        assert item - rival - 0.01 < before - after < item - rival + 0.1


def test_a_model_that_ignores_aspects_has_no_such_explanation():
    state = aspect_world(1)[0]._state
    blind = replace(state.solution, item_feature_weights=0 * state.solution.item_feature_weights)
    assert float(rc.explain.aspects(rc.Recommender(replace(state, solution=blind)), range(10)).explained) == 0


def test_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shelves = pl.DataFrame({"item": range(60), "shelf": ["<b>coats</b>", "hats", "shoes"] * 20})
    rc.train(SHOP.log, item_features=shelves, method="naive", tune=False, regularization=0.3).save("model")
    for by in ("history", "aspects"):
        line = f"explain model --by {by} --out why.csv --report why.html --json"
        found = json.loads(CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout)
        assert (
            0
            < found["explained"]["value"]
            == pytest.approx(pl.read_csv("why.csv")["reason"].is_null().mean())
        )
        assert "<b>coats" not in (tmp_path / "why.html").read_text()
