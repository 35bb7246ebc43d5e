"""The solver against dense linear algebra over all cells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recausal.models.factors import Factors, blank_vectors, stacked
from recausal.models.least_squares import solve, solve_users
from recausal.models.objective import Objective, Rows
from recausal.models.side import SideFeatures
from recausal.parallel.local import workers

USERS, ITEMS = 23, 17
BIASES = {"user_bias_regularization": 2.0, "item_bias_regularization": 4.0}


def general_objective(seed, rows=150, users=USERS, items=ITEMS):
    """Unsorted rows with repeats, a user and an item with none, and every term switched on."""
    rng = np.random.default_rng(seed)
    user, item = (rng.integers(1, count, size=rows, dtype=np.int32) for count in (users, items))
    taste = rng.normal(size=(users, 2)) @ rng.normal(size=(2, items))
    imputer = Factors(stacked(rng.normal(size=(users, 3))), stacked(rng.normal(size=(items, 3))), 2.5, 0.4)
    weight = rng.uniform(0.5, 3, rows)
    return Objective(
        Rows(user, item, users, items),
        label=3 + taste[user, item] + rng.normal(0, 0.3, rows),
        weight=weight,
        discount=weight * rng.uniform(0, 1, rows),
        pseudo_label=imputer,
        user_weight=rng.uniform(0.1, 0.5, users),
        item_weight=rng.uniform(0.5, 1.5, items),
    )


def dense(model):
    return model.shift + model.scale * model.users.astype(float) @ model.items.T


def dense_terms(objective):
    """The loss is sum(curvature * f^2 - 2 * pull * f) over all cells, plus a constant."""
    rows, pseudo = objective.rows, objective.pseudo_label
    shape, cells = (rows.user_count, rows.item_count), (rows.user, rows.item)
    imputed = dense(pseudo) if isinstance(pseudo, Factors) else np.full(shape, pseudo)
    curvature = np.outer(
        np.broadcast_to(objective.user_weight, shape[0]), np.broadcast_to(objective.item_weight, shape[1])
    )
    pull = curvature * imputed
    np.add.at(curvature, cells, objective.weight - objective.discount)
    np.add.at(pull, cells, objective.weight * objective.label - objective.discount * imputed[cells])
    return curvature, pull


def dense_side(objective, solution, side, features=None, feature_ridges=None):
    """One side's vectors given the other's, feature weights included, by one dense solve."""
    model, rank = solution.factors, solution.rank
    curvature, pull = (term / solution.unit for term in dense_terms(objective))
    pull = (pull - curvature * model.shift) / model.scale
    other = (model.items, model.users)[side].astype(float)
    if side:
        curvature, pull = curvature.T, pull.T
    lanes = [side] * model.biases + list(range(2 * model.biases, 2 * model.biases + rank))
    design, offset = other[:, lanes], other[:, 1 - side] * model.biases
    owner, count = (objective.rows.user, objective.rows.item)[side], len(curvature)
    mass = np.bincount(owner, np.broadcast_to(objective.weight, len(owner)), count) / solution.unit
    rule = (solution.user_ridge, solution.item_ridge)[side]
    ridge = np.column_stack([np.full(count, rule.bias)] * model.biases + [rule.of(mass)] * rank)

    # Unknowns: each vector's own part, then the feature weights.
    features = np.empty((count, 0)) if features is None else features
    penalties = [ridge]
    if features.shape[1]:
        on_factors = feature_ridges[0] * rule.factor * (1 + mass @ features**2 / rule.typical)
        penalties.append(
            np.column_stack([np.full(len(on_factors), feature_ridges[1] * rule.bias)] + [on_factors] * rank)
        )
    mixing = np.hstack([np.eye(count), features])
    cells = np.kron(mixing, design)
    hessian = cells.T @ (curvature.reshape(-1, 1) * cells) + np.diag(np.vstack(penalties).ravel())
    unknowns = np.linalg.solve(hessian, cells.T @ (pull - curvature * offset).ravel())
    return mixing @ unknowns.reshape(-1, len(lanes)), lanes


@pytest.mark.parametrize("rank", [0, 3, 20])
@pytest.mark.parametrize("exponent", [0, 0.7])
def test_each_side_is_the_dense_solution_given_the_other(rank, exponent):
    objective = general_objective(0)
    solution = solve(
        objective,
        factors=rank,
        iterations=300,
        regularization=0.2,
        regularization_exponent=exponent,
        **BIASES,
    )
    for side, vectors in enumerate([solution.factors.users, solution.factors.items]):
        expected, lanes = dense_side(objective, solution, side)
        np.testing.assert_allclose(vectors[:, lanes], expected, atol=2e-3)
    curvature, pull = dense_terms(objective)
    assert np.sum(curvature * dense(solution.factors) - pull) == pytest.approx(0, abs=0.05)  # the intercept
    assert rank == 0 or np.abs(solution.factors.users[:, 2:]).max() > 0.3


def test_side_features_match_a_joint_dense_solve():
    objective, rng = general_objective(1), np.random.default_rng(2)
    features = [rng.normal(size=(USERS, 3)), (rng.random((ITEMS, 5)) < 0.4) * 1.0]
    user_features, item_features = (SideFeatures(sparse.csr_array(each)) for each in features)
    solution = solve(
        objective,
        factors=3,
        iterations=400,
        regularization=0.3,
        regularization_exponent=0.5,
        feature_regularization=0.1,
        feature_bias_regularization=0.5,
        user_features=user_features,
        item_features=item_features,
        **BIASES,
    )
    for side, vectors in enumerate([solution.factors.users, solution.factors.items]):
        expected, lanes = dense_side(objective, solution, side, features[side], (0.1, 0.5))
        np.testing.assert_allclose(vectors[:, lanes], expected, atol=3e-3)
    # Item 0 has no rows, but its features and the pseudo-labels still place it.
    assert np.abs(solution.item_feature_weights).max() > 0.05


def test_with_every_cell_weighted_alike_it_is_a_soft_thresholded_svd():
    logged = np.random.default_rng(3).random((USERS, ITEMS)) < 0.3
    rows = Rows(*(each.astype(np.int32) for each in np.nonzero(logged)), USERS, ITEMS)
    solution = solve(Objective(rows, 1.0, 1.0, 1.0, 0.0, 1.0), factors=17, iterations=300, regularization=0.4)
    left, sizes, right = np.linalg.svd(logged * 1.0, full_matrices=False)
    expected = left * np.maximum(sizes - solution.user_ridge.factor, 0) @ right
    np.testing.assert_allclose(dense(solution.factors), expected, atol=5e-3)


@given(st.integers(0, 10_000), st.integers(1, 35))
def test_new_users_are_solved_exactly(seed, rank):
    solution = solve(general_objective(seed), factors=rank, iterations=2, regularization=0.1, **BIASES)
    objective = general_objective(seed + 1, rows=40, users=5)
    solved = solve_users(objective, solution, blank_vectors(5, 0, rank, True)[0])
    expected, lanes = dense_side(objective, solution, 0)
    np.testing.assert_allclose(solved[:, lanes], expected, atol=2e-3)


def test_any_number_of_threads_gives_the_same_bits():
    objective = general_objective(4, rows=250_000, users=9000, items=5000)
    features = SideFeatures(sparse.random_array((9000, 40), density=0.3, rng=0))
    solutions = []
    for threads in (1, 2, 5):
        with workers(threads):
            solutions.append(
                solve(
                    objective, factors=8, iterations=2, regularization=0.3, user_features=features, **BIASES
                )
            )
    for other in solutions[1:]:
        assert np.array_equal(other.factors.users, solutions[0].factors.users)
        assert np.array_equal(other.factors.items, solutions[0].factors.items)


def test_the_units_of_labels_and_weights_do_not_matter():
    base = general_objective(5)
    plain = Objective(base.rows, base.label, base.weight)
    converted = Objective(base.rows, 1e6 + 50 * base.label, 1e-4 * base.weight)
    first, second = (
        dense(solve(each, factors=3, iterations=8, regularization=0.2, **BIASES).factors)
        for each in (plain, converted)
    )
    np.testing.assert_allclose((second - 1e6) / 50, first, atol=1e-3)


def test_tiles_change_no_bit(monkeypatch):
    objective = general_objective(0, rows=2000, users=200)
    options = {"factors": 20, "iterations": 3, "regularization": 0.1, **BIASES}
    plain = solve(objective, **options).factors
    # Tiles of 20 vectors, and about half of the items are busy enough for them.
    for name, value in {
        "CACHE_BYTES": 0,
        "TILE_BYTES": 20 * 128,
        "BUSY_ROWS": 125,
        "ROWS_IN_TILE": 1,
    }.items():
        monkeypatch.setattr(f"recausal.models.side._{name}", value)
    assert 0 < np.count_nonzero(np.bincount(objective.rows.item) >= 125) < ITEMS - 1
    with workers(2):
        tiled = solve(objective, **options).factors
    np.testing.assert_array_equal(tiled.users, plain.users)
    np.testing.assert_array_equal(tiled.items, plain.items)
