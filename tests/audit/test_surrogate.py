"""The surrogate against its definition, and against statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import chi2

import recausal as rc
from recausal.audit.surrogate.lists import Lists
from recausal.audit.surrogate.newton import Likelihood

FEATURES = ["pop", "tox", "profit"]


def reference_loss(score, shown, ranked):
    if ranked:
        return sum(logsumexp(score[place:]) - score[place] for place in range(shown))
    threshold = brentq(
        lambda at: expit(score - at).sum() - shown, score.min() - 50, score.max() + 50, xtol=1e-13
    )
    return -log_expit(score[:shown] - threshold).sum() - log_expit(threshold - score[shown:]).sum()


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0.1, 1, 6]))
def test_loss_gradient_and_hessian(seed, ranked, scale):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 9, 4)
    lists = Lists.of(lengths, rng.integers(1, lengths + ranked), ranked)
    design, weights = rng.normal(size=(lists.rows, 3)), scale * rng.normal(size=3)

    def loss(weights):
        parts = np.split(design @ weights, lists.starts[1:-1])
        return sum(
            reference_loss(part, shown, ranked) for part, shown in zip(parts, lists.shown, strict=True)
        )

    def slopes(function):
        return np.array(
            [(function(weights + step) - function(weights - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
        )

    likelihood = Likelihood(lists, design @ weights)
    assert likelihood.loss == pytest.approx(loss(weights), abs=1e-7)
    assert -likelihood.list_scores(design).sum(axis=0) == pytest.approx(slopes(loss), abs=1e-5)
    curvature = -slopes(lambda at: Likelihood(lists, design @ at).gradient(design))
    np.testing.assert_allclose(likelihood.hessian(design), curvature, atol=1e-4)
    np.testing.assert_allclose(
        likelihood.group_hessians(design, np.array([1, 0, 1, 0])).sum(axis=0), curvature, atol=1e-4
    )


@pytest.mark.parametrize("ranked", [False, True])
def test_huge_scores_stay_finite(ranked):
    likelihood = Likelihood(
        Lists.of(np.array([3, 3]), np.array([1, 2]), ranked), np.array([5e3, 0, -5e3, -5e3, 0, 5e3])
    )
    assert np.isfinite([likelihood.loss, *likelihood.residual, *likelihood.weight, *likelihood.pull]).all()
    assert likelihood.loss >= 1e4


def test_soft_top_m_is_the_entropic_transport_plan():
    """Sinkhorn's iterations on the costs (x - 0)^2 and (x - 1)^2, as the paper defines it."""
    score, epsilon = np.array([0.9, 0.4, 0.6, 0.1, 0.3]), 0.5
    kernel = np.exp(-((score[:, None] - [0, 1]) ** 2) / epsilon)
    right = np.ones(2)
    for _ in range(2000):
        left = 1 / (kernel @ right)
        right = np.array([3, 2]) / (left @ kernel)
    lists = Lists.of(np.array([5]), np.array([2]), False)
    assert lists.is_shown - Likelihood(lists, 2 / epsilon * score).residual == pytest.approx(
        left * kernel[:, 1] * right[1]
    )


@pytest.fixture(scope="module")
def noisy():
    lists = rc.simulate.ranked_lists(24, toxicity=2, noise=1.5)
    return lists.filter(pl.col("item") % 10 > pl.col("list_id") % 3)  # of varying length


def test_shown_flags_match_a_logit_with_an_intercept_for_each_list(noisy):
    noisy = noisy.filter(pl.col("shown").sum().over("list_id") > 0)
    design = np.hstack([noisy[FEATURES].to_numpy(), noisy.select("list_id").to_dummies().to_numpy()])
    model = sm.GLM(noisy["shown"].to_numpy(), design, sm.families.Binomial())
    reference = model.fit(
        cov_type="cluster", cov_kwds={"groups": noisy["trajectory"].to_numpy(), "use_correction": False}
    )
    weights = rc.audit.fit(noisy, FEATURES, shown="shown", ridge=0).weights.values()
    assert [each.value for each in weights] == pytest.approx(reference.params[:3], rel=1e-5)
    # Leaving clusters out, and Student's t, widen the plain sandwich somewhat.
    widths = np.array([each.high - each.value for each in weights]) / (1.96 * reference.bse[:3])
    assert ((widths > 1) & (widths < 1.35)).all()


@pytest.mark.parametrize("depth", [10, 4])
def test_ranked_lists_match_a_stratified_cox_model(noisy, depth):
    shown = noisy["position"] <= depth
    time = noisy["position"].clip(0, depth + 1).to_numpy()
    reference = sm.PHReg(
        time, noisy[FEATURES].to_numpy(), shown.to_numpy() * 1, strata=noisy["list_id"].to_numpy()
    ).fit()
    lists = noisy.with_columns(position=pl.when(shown).then("position"))
    weights = rc.audit.fit(lists, FEATURES, position="position", ridge=0).weights.values()
    assert [each.value for each in weights] == pytest.approx(reference.params, rel=1e-5)


def test_the_wald_test_follows_the_papers_formulas():
    episodes = [
        rc.simulate.ranked_lists(8, steps=2, toxicity=3 * seed, noise=1, seed=seed) for seed in (0, 1)
    ]
    estimates, covariances, steps = [], [], 1e-4 * np.eye(3)
    for episode in episodes:
        lists = episode.sort("list_id", "position")[FEATURES].to_numpy().reshape(8, 2, 10, 3)

        def losses(weights, lists=lists):
            return (
                np.array([sum(reference_loss(each @ weights, 3, False) for each in pair) for pair in lists])
                + 0.05 * weights @ weights
            )

        def gradients(weights, losses=losses):
            return np.array([losses(weights + step) - losses(weights - step) for step in steps]).T / 2e-4

        weights = minimize(lambda at, losses=losses: losses(at).mean(), np.ones(3), tol=1e-8).x
        hessian = (
            np.array([(gradients(weights + step) - gradients(weights - step)).mean(axis=0) for step in steps])
            / 2e-4
        )
        inverse = np.linalg.inv(hessian)
        estimates.append(weights)
        covariances.append(inverse @ np.cov(gradients(weights).T, bias=True) @ inverse)
    change = estimates[1] - estimates[0]
    statistic = change @ np.linalg.solve(sum(covariances) / 8, change)
    result = rc.audit.change(*episodes, FEATURES, shown="shown", test="wald", ridge=0.05)
    assert (result.statistic, result.p_value) == pytest.approx((statistic, chi2.sf(statistic, 3)), rel=2e-3)
