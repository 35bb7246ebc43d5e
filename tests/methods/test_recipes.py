"""Each method's own idea, on cases worked by hand and in worlds with a planted bias."""

import itertools

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.data.log import read_log
from recausal.methods.weighting import dr
from recausal.models.factors import Factors, stacked
from recausal.models.objective import Rows
from recausal.models.row_loss import RowLoss
from recausal.propensity.weights import Weights
from recausal.training.evidence import Evidence

# With no factors and immovable biases, a model is its intercept: the mean that its objective implies.
CONSTANT = {"tune": False, "factors": 0, "user_bias_regularization": 1e9, "item_bias_regularization": 1e9}
THREE = pl.DataFrame({"user": [0, 0, 1], "item": [0, 1, 2], "rating": [5, 4, 1], "exposure": [0.8, 0.4, 0.1]})


@pytest.mark.parametrize(
    ("method", "settings", "mean"),
    [
        ("naive", {}, 10 / 3),
        ("ips", {}, (5 * 1.25 + 4 * 2.5 + 10) / 13.75),
        ("snips", {}, (5 * 1.25 + 4 * 2.5 + 10) / 13.75),
        ("snips", {"within": "user"}, (5 * 2 / 3 + 4 * 4 / 3 + 1) / 3),
        ("ips", {"clip": 0.5}, (5 * 1.25 + 4 * 2.5 + 60 / 13) / (3.75 + 60 / 13)),  # the floor is 1.3 / 6
        ("eib", {"imputed_share": 1}, (10 + 3 * 26.25 / 13.75) / 6),
        ("eib", {"imputed_share": 0.25}, (10 + 26.25 / 13.75) / 4),
        ("dr", {}, 26.25 / 13.75),
        ("dr-jl", {}, 26.25 / 13.75),
    ],
)
def test_the_mean_that_each_objective_implies(method, settings, mean):
    model = rc.train(THREE, method=method, **CONSTANT, **settings)
    assert model.predict(THREE) == pytest.approx(mean, abs=1e-4)


def test_popular_counts_events_and_clicks():
    log = pl.DataFrame({"user": [1, 2, 3, 1, 2, 2], "item": list("aaabbb"), "click": [1, 0, 0, 1, 1, 1]})
    assert rc.train(log, method="popular").recommend("new").select("item", "score").rows() == [
        ("b", 3),
        ("a", 1),
    ]
    plays = pl.DataFrame({"user": [1, 2, 3], "item": list("aab"), "plays": [1, 2, 7]})
    assert rc.train(plays, method="popular").recommend("new").select("item", "score").rows() == [
        ("b", 7),
        ("a", 3),
    ]


def test_a_repeated_event_adds_confidence_but_its_cell_turns_to_one_only_once():
    rows = Rows(np.array([0, 0, 1], np.int32), np.array([1, 1, 0], np.int32), 2, 2)
    objective = RowLoss(confidence=10).objective(rows, None)
    assert (objective.weight.tolist(), objective.discount.tolist()) == ([11, 10, 11], [1, 0, 1])
    assert (objective.label, objective.pseudo_label, objective.user_weight) == (1, 0, 1)


@pytest.mark.parametrize("method", ["ips", "snips"])
@pytest.mark.parametrize("events", [False, True])
def test_constant_propensities_give_the_plain_model(method, events):
    log = rc.simulate.shop(100, 50, rows_per_user=12).log.with_columns(exposure=0.37)
    log, plain, method = (log.drop("rating"), "wmf", "ips") if events else (log, "naive", method)
    first, second = (rc.train(log, method=name, tune=False).predict(log) for name in (method, plain))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_the_doubly_robust_loss_is_unbiased_whatever_the_imputation():
    """Every way that 2 x 3 cells could be logged, each with its probability."""
    rng = np.random.default_rng(0)
    outcome, predicted, chance = (
        rng.uniform(1, 5, (2, 3)),
        rng.uniform(1, 5, (2, 3)),
        rng.uniform(0.2, 0.9, (2, 3)),
    )
    imputer = Factors(stacked(rng.normal(size=(2, 2))), stacked(rng.normal(size=(3, 2))), 3.0)
    imputed = 3.0 + imputer.users @ imputer.items.T
    user, item = np.indices((2, 3)).reshape(2, -1)
    evidence = Evidence(
        read_log(pl.DataFrame({"user": user, "item": item, "rating": outcome.ravel()})), None, None, None, 0
    )
    expected = 0.0
    for logged in map(np.array, itertools.product([False, True], repeat=6)):
        loss = np.mean((predicted - imputed) ** 2)
        if logged.any():
            weights = Weights(logged.mean() / chance.ravel()[logged], "logged", 0, 1)
            objective = dr.objective(evidence.training_set(np.flatnonzero(logged)), weights, imputer)
            rows = objective.weight * (predicted - outcome).ravel()[logged] ** 2
            rows -= objective.discount * (predicted - imputed).ravel()[logged] ** 2
            loss = (rows.sum() + objective.user_weight * np.sum((predicted - imputed) ** 2)) / logged.sum()
        expected += loss * np.prod(np.where(logged, chance.ravel(), 1 - chance.ravel()))
    assert expected == pytest.approx(np.mean((predicted - outcome) ** 2), rel=1e-6)


@pytest.mark.parametrize("method", ["eib", "ips", "snips", "dr", "dr-jl"])
def test_corrections_come_closer_to_the_truth_than_the_plain_model(method):
    world = rc.simulate.shop(500, 150, rows_per_user=30, selection=0.9, seed=2)
    log, truth = world.log.with_columns(exposure=world.exposure), world.truth()
    corrected, plain = (
        np.sqrt(
            np.mean((rc.train(log, method=name, tune=False).predict(truth) - truth["rating"].to_numpy()) ** 2)
        )
        for name in (method, "naive")
    )
    assert corrected < 0.9 * plain


@pytest.mark.parametrize("method", ["ips", "dr"])
def test_slot_propensities_undo_a_logger_that_favours_good_items(method):
    rng = np.random.default_rng(0)
    rate, policy = np.linspace(0.05, 0.6, 10), np.arange(1, 11) ** 2 / 385
    item = rng.choice(10, 40_000, p=policy)
    log = pl.DataFrame(
        {
            "user": rng.integers(200, size=len(item)),
            "item": item,
            "click": rng.random(len(item)) < rate[item],
            "propensity": policy[item],
        }
    )
    assert log["click"].mean() > 0.45
    assert rc.train(log, method=method, clip=0, **CONSTANT).predict(log.head(1)) == pytest.approx(
        rate.mean(), abs=0.015
    )


def test_weighting_events_lifts_items_that_were_liked_but_rarely_shown():
    rng = np.random.default_rng(0)
    liked, shown = np.tile([0.8, 0.4], 15), np.tile([0.1, 0.6], 15)
    user, item = np.nonzero(rng.random((600, 30)) < liked * shown)
    log = pl.DataFrame({"user": user, "item": item, "exposure": shown[item]})
    for method, best in (("wmf", 1), ("ips", 0)):
        lists = rc.train(log, method=method, tune=False, factors=1, confidence=1).recommend("new", k=15)
        assert set(lists["item"] % 2) == {best}
