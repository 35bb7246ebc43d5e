import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import recausal as rc
from recausal.methods.counterfactual.fair.filters import Adversary, fit_filter, still_told
from recausal.simulate.groups import two_groups

WORLD = two_groups(1000)
KNOWN = pl.col("user") < 400
USERS = WORLD.user_features.filter(KNOWN)


def trained(world=WORLD, users=None, **options):
    options = {"method": "pcf", "sensitive": "group", "factors": 8, "tune": False} | options
    users = world.user_features.filter(KNOWN) if users is None else users
    return rc.train(world.log.filter(KNOWN), user_features=users, progress=False, **options)


@pytest.fixture(scope="module")
def model():
    return trained()


def auc(model, users, column="group"):
    vectors = model._model.users[model.users.rows(users["user"])]
    return max(
        cross_val_score(probe, vectors, users[column].to_numpy(), scoring="roc_auc").mean()
        for probe in (LogisticRegression(), KNeighborsClassifier(15))
    )


def overlap(model, world):
    truth, lists = world.truth.copy(), model.recommend()
    truth[world.log["user"], world.log["item"]] = -np.inf
    best = np.argsort(-truth, axis=1)[lists["user"].to_numpy(), :10]
    return (best == lists["item"].to_numpy()[:, None]).any(axis=1).mean()


def test_a_filter_by_hand():
    # Each taste occurs once in each group, and the group adds (3, 2) or nothing. Users then meet halfway.
    taste, group = np.repeat([-1.0, 0.0, 1.0, 4.0], 2), np.tile([0.0, 1.0], 4)
    users = np.outer(taste, [1, 0]) + np.outer(group, [3, 2])
    found = fit_filter([users], np.eye(2), group[:, None], weight=1e4, rounds=200, seed=0)
    np.testing.assert_allclose(found(users), np.outer(taste, [1, 0]) + np.array([1.5, 1]), atol=0.02)


def test_the_adversary_by_hand_and_its_slope_by_differences():
    silent = np.zeros((2, 4))
    found = Adversary.best(np.array([[3.0], [1.0]]), np.array([[1.0], [-1.0]]), silent)
    assert found.gain == pytest.approx(((3 - 1) / 2) ** 2 + ((9 - 1) / 4) ** 2)
    rng = np.random.default_rng(0)
    codes, step, attributes, waves = (rng.normal(size=size) for size in ((9, 3), (9, 3), (9, 2), (4, 5)))
    above, below = (Adversary.best(codes + by * step, attributes, waves).gain for by in (1e-6, -1e-6))
    assert np.sum(Adversary.best(codes, attributes, waves).slope * step) == pytest.approx(
        (above - below) / 2e-6
    )


def test_a_difference_in_spread_is_removed_though_the_means_agree():
    rng, group = np.random.default_rng(0), np.tile([[-1.0], [1.0]], (300, 1))
    users = rng.normal(size=(600, 3))
    users[:, :1] *= 1 + 0.8 * group
    filtered = fit_filter([users], np.eye(3), group, weight=10, rounds=40, seed=0)(users)
    assert still_told(filtered, group, rng) < 0.1 < 0.4 < still_told(users, group, rng)
    assert filtered[:, 0].std() < 0.5 < 0.9 < filtered[:, 1:].std()


def test_it_hides_the_group_and_comes_nearer_the_truth(model):
    plain = rc.train(WORLD.log.filter(KNOWN), method="wmf", factors=8, tune=False)
    np.testing.assert_allclose(model.turned(1).predict(WORLD.test), plain.predict(WORLD.test), atol=1e-4)
    assert auc(model, USERS) <= 0.55 < 0.99 < auc(plain, USERS)
    assert overlap(model, WORLD) > overlap(plain, WORLD) + 0.1


def test_it_gains_nothing_in_the_control_world():
    fair = trained(control := two_groups(push=0))
    assert overlap(fair, control) < overlap(fair.turned(1), control) + 0.01


def test_newcomers_do_not_bring_the_group_back(model):
    joined, _ = model._extended(WORLD.log.filter(~KNOWN), None, None)
    later = WORLD.user_features.filter(~KNOWN)
    assert auc(joined, later) < 0.62 < 0.99 < auc(joined.turned(1), later)


def test_a_newcomers_features_decide_nothing_on_a_gradient_backbone():
    pytest.importorskip("torch")
    fair = trained(backbone="fm", iterations=2, rounds=3)
    pair = pl.DataFrame({"user": [-1, -2], "group": ["a", "b"], "proxy": ["low", "high"], "town": "east"})
    first, second = fair.recommend(user_features=pair).partition_by("user", include_key=False)
    assert first.equals(second)


def test_each_user_protects_their_own_subset():
    users = USERS.with_columns(open_group=pl.col("user") < 100, open_proxy=pl.col("user") % 2)
    fair = trained(users=users, sensitive="group,proxy", waivers="group:open_group,proxy:open_proxy")
    change = np.abs(fair.turned(1)._model.users - fair._model.users)[fair.users.rows(users["user"])].sum(
        axis=1
    )
    np.testing.assert_array_equal(change == 0, users["open_group"] & (users["open_proxy"] == 1))
    assert auc(fair, users.filter(open_group=False, open_proxy=0)) < 0.6
    assert auc(fair, users.filter(open_group=True, open_proxy=1)) > 0.95


def test_other_users_waivers_do_not_expose_newcomers():
    fair = trained(users=USERS.with_columns(open=pl.col("user") % 2), waivers="group:open")
    joined, _ = fair._extended(WORLD.log.filter(~KNOWN), None, None)
    assert auc(joined, WORLD.user_features.filter(~KNOWN)) < 0.62


def test_an_update_cannot_bring_the_group_back(model):
    with pytest.raises(rc.InputError, match="cannot be updated"):
        rc.update(model, WORLD.test)


def test_a_file_from_before_the_record_said_so_is_guarded_too(model):
    assert type(model.record)(**model.record.model_dump(exclude={"guards_features"})).guards_features


def test_tuning_does_not_trade_the_protection_for_accuracy():
    world = two_groups(150, 50, picks=10)
    fair = trained(world, tune=True, trials=1, rounds=15)
    assert fair.knob == 0
    assert auc(fair, world.user_features) <= 0.55


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sensitive": ""}, "Choose from: group, proxy, town"),
        ({"sensitive": "gruop"}, "Did you mean 'group'"),
        ({"waivers": "proxy"}, "a colon"),
        ({"waivers": "group:town"}, "0 or 1 in every row"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(rc.InputError, match=message):
        trained(**settings)
