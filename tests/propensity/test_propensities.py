import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import recausal as rc
from recausal.data.log import read_log
from recausal.models.objective import Rows
from recausal.propensity.logistic import logistic
from recausal.propensity.naive_bayes import naive_bayes
from recausal.propensity.popularity import popularity
from recausal.propensity.raking import raked
from recausal.propensity.weights import Weights


def drawn(chance, seed=0):
    user, item = np.nonzero(np.random.default_rng(seed).random(chance.shape) < chance)
    return Rows(user.astype(np.int32), item.astype(np.int32), *chance.shape), chance[user, item]


def log_error(estimated, true):
    return np.sqrt(np.mean(np.log(estimated / true) ** 2))


def test_naive_bayes_by_hand():
    outcome, random = np.array([5.0, 5, 5, 1]), np.array([1.0, 1, 1, 5])
    propensity = naive_bayes(0.1, outcome, random, smooth=False)
    assert propensity == pytest.approx([0.3, 0.3, 0.3, 0.1 / 3])
    assert np.sum(1 / propensity) == pytest.approx(40)
    assert np.average(outcome, weights=1 / propensity) == pytest.approx(random.mean())


def test_naive_bayes_ignores_what_chance_explains_and_survives_a_missing_level():
    outcome = np.repeat([1.0, 2, 3], 300)
    assert naive_bayes(0.1, outcome, np.repeat([1.0, 2, 3], [22, 20, 18])) == pytest.approx(0.1)
    propensity = naive_bayes(0.1, outcome, np.repeat([1.0, 2], 100))
    assert 0 < propensity[0] < 0.1 < propensity[-1] <= 1


def test_naive_bayes_bins_a_continuous_outcome():
    rng = np.random.default_rng(0)
    outcome = rng.normal(0.5, 1, 20_000)
    weight = 1 / naive_bayes(0.01, outcome, rng.normal(0, 1, 5000))
    assert np.average(outcome, weights=weight) == pytest.approx(0, abs=0.06)


def test_popularity_by_hand():
    rows = Rows(np.array([0, 1, 2, 3, 0], np.int32), np.array([0, 0, 0, 0, 1], np.int32), 10, 2)
    assert popularity(rows) == pytest.approx([1 / 3] * 4 + [1 / 6])  # 2 : 1, averaging the density of 1 / 4


@pytest.mark.parametrize("visibility", [0.0, 1.0])
def test_raking_tells_visibility_from_quality(visibility):
    world = rc.simulate.shop(popularity=visibility, random_rows=3000, seed=1)
    log, random = read_log(world.log), world.random["rating"].to_numpy()
    assert log_error(raked(Rows.of(log), log.outcome, random), world.exposure) < 0.3 + 0.15 * visibility
    assert (log_error(naive_bayes(0.1, log.outcome, random), world.exposure) > 0.6) == (visibility > 0)


def test_logistic_recovers_effects_and_a_feature_interaction():
    rng = np.random.default_rng(1)
    users, items = rng.choice([-1.0, 1], (800, 1)), rng.choice([-1.0, 1], (400, 1))
    rows, chance = drawn(expit(-2.5 + rng.normal(0, 0.7, 400) + 0.8 * users @ items.T))
    with_features = logistic(rows, sparse.csr_array(users), sparse.csr_array(items), low_rank=False, seed=0)
    assert log_error(with_features, chance) < 0.2
    assert np.sum(1 / with_features) / rows.cell_count == pytest.approx(1, abs=0.1)
    assert log_error(logistic(rows, None, None, low_rank=False, seed=0), chance) > 0.5
    assert log_error(logistic(rows, None, None, low_rank=True, seed=0), chance) < 0.4


@pytest.mark.parametrize("low_rank", [False, True])
def test_cross_fitting_stops_a_model_from_memorising_the_log(low_rank):
    rows, _ = drawn(np.full((300, 200), 0.05))
    assert log_error(logistic(rows, None, None, low_rank=low_rank, seed=0), 0.05) < 0.1


def test_clipped_share_and_effective_size_by_hand():
    weights = Weights.inverting(np.array([0.5, 0.29, 0.2, 0.01]), "logged", clip=0.4)  # the floor is 0.1
    inverse = np.array([2, 1 / 0.29, 5, 10])
    assert weights.values == pytest.approx(inverse / inverse.mean())
    summary = weights.summary(cell_count=20)
    assert summary.clipped_share == 0.25
    assert summary.effective_size == pytest.approx(inverse.sum() ** 2 / np.sum(inverse**2))
    assert summary.total_to_cells == pytest.approx(inverse.sum() / 20)


@pytest.mark.parametrize("name", ["logged", "raked", "naive-bayes", "logistic", "low-rank", "popularity"])
def test_every_model_trains_and_is_reported(name):
    world = rc.simulate.shop(100, 50, rows_per_user=10)
    log = world.log.with_columns(exposure=world.exposure)
    model = rc.train(log, world.random, method="dr", tune=False, propensity_model=name)
    assert model.record.weights.model == name
    assert "Effective sample size" in str(model)


@pytest.mark.parametrize(("name", "needs"), [("logged", "exposure"), ("naive-bayes", "random")])
def test_a_model_without_its_data_is_refused(name, needs):
    with pytest.raises(rc.InputError, match=f"needs .*{needs}.*allows: popularity"):
        rc.train(rc.simulate.shop(20, 20, rows_per_user=5).log, method="ips", propensity_model=name)
