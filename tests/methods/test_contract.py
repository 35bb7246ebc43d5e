"""What every method must do, on every kind of log that it takes."""

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.methods.registry import METHODS

RATINGS = rc.simulate.shop(90, 40, rows_per_user=10, seed=5).log
LOGS = {
    "ratings": RATINGS,
    "events": pl.concat([RATINGS, RATINGS.head(50)]).drop("rating"),
    "impressions": pl.concat([RATINGS, RATINGS.head(50).with_columns(rating=pl.col("rating") * 0)]).select(
        "user", "item", click=pl.col("rating") >= 4
    ),
}
every_method = pytest.mark.parametrize(
    ("name", "kind"), [(each.name, kind) for each in METHODS for kind in each.kinds]
)


@every_method
def test_it_recommends_and_survives_saving(name, kind, tmp_path):
    model = rc.train(LOGS[kind], method=name, tune=False)
    lists = model.recommend([*range(90), -1], k=5)
    assert (model.method, model.kind, len(lists)) == (name, kind, 91 * 5)
    assert lists["score"].is_finite().all()
    assert (lists.select(pl.col("score").diff().over("user")).to_series().drop_nulls() <= 0).all()
    consumed = LOGS[kind].filter("click") if kind == "impressions" else LOGS[kind]
    assert lists.join(consumed, on=["user", "item"]).is_empty()
    np.testing.assert_allclose(model.predict(lists), lists["score"], atol=1e-5)
    model.save(tmp_path / "model")
    assert rc.load(tmp_path / "model").recommend([*range(90), -1], k=5).equals(lists)
    newcomer = LOGS[kind].filter(user=3).with_columns(user=-1)
    assert (
        model.recommend(history=newcomer, k=40)["item"].sort().equals(model.recommend(3, k=40)["item"].sort())
    )


@every_method
def test_row_order_threads_and_the_global_generator_do_not_matter(name, kind):
    first = rc.train(LOGS[kind], method=name, trials=2, threads=1, seed=4)
    np.random.random(3)  # noqa: NPY002
    second = rc.train(
        LOGS[kind].sample(fraction=1, shuffle=True, seed=1), method=name, trials=2, threads=2, seed=4
    )
    assert first.recommend().equals(second.recommend())
    assert first.to_json() == second.to_json()


@every_method
def test_more_factors_than_items_give_finite_scores(name, kind):
    outcome = {"ratings": {"rating": 5.0}, "events": {}, "impressions": {"click": 1}}[kind]
    identity = pl.DataFrame({"user": range(10), "item": range(10)} | outcome)
    model = rc.train(identity, method=name, kind=kind, **({} if name == "popular" else {"factors": 15}))
    assert model.recommend(k=10)["score"].is_finite().sum() == 90


def test_the_list_of_methods():
    methods = rc.list_methods()
    assert methods.columns == ["name", "family", "needs", "backbones", "fidelity", "reference"]
    assert methods["name"].to_list() == ["popular", "wmf", "naive", "eib", "ips", "snips", "dr", "dr-jl"]
