"""Alternating least squares for an `Objective`: factors, biases and side features.

The sum over all cells is exact and costs (users + items) * factors^2, through Gram matrices.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from recausal.errors import InputError
from recausal.models.factors import Factors, blank_vectors, padded
from recausal.models.objective import Grouping, Objective
from recausal.models.side import Side, SideFeatures, improve
from recausal.models.solution import Ridge, Solution

_OVERSHOOT = 1.5  # alternating zigzags; stepping past each half's optimum saves a third of the sweeps
_STEPS = 2  # of conjugate gradients for a vector in a sweep; later sweeps carry on from there


def solve(
    objective: Objective,
    *,
    factors: int,
    iterations: int,
    regularization: float,
    regularization_exponent: float = 0.0,
    user_bias_regularization: float | None = None,
    item_bias_regularization: float | None = None,
    feature_regularization: float = 1.0,
    feature_bias_regularization: float = 1.0,
    user_features: SideFeatures | None = None,
    item_features: SideFeatures | None = None,
    start: Solution | None = None,
    seed: int = 0,
) -> Solution:
    """Minimise `objective`. Without bias regularizations the model has no biases and no intercept.

    Weights are divided by their mean and labels by their spread. `regularization` is relative to
    the size of the largest pattern that pure noise makes in such a log, which is the weights' root mean
    square times sqrt(rows per user) + sqrt(rows per item). So one value suits logs of any size and scale.
    """
    rows, biases = objective.rows, user_bias_regularization is not None
    weight = np.broadcast_to(objective.weight, len(rows))
    unit = float(weight.mean(dtype=np.float64))
    shift, scale = _label_scale(objective, weight) if biases else (0.0, 1.0)
    typical = [
        len(rows) / int(np.count_nonzero(np.diff(side.indptr))) for side in (rows.by_user, rows.by_item)
    ]
    unevenness = np.sqrt(np.einsum("i,i->", weight, weight, dtype=np.float64) / len(rows)) / unit
    strength = regularization * float(np.sqrt(typical).sum() * unevenness)
    user_ridge, item_ridge = [
        Ridge(strength, bias or 1.0, regularization_exponent, mass)
        for mass, bias in zip(typical, (user_bias_regularization, item_bias_regularization), strict=True)
    ]
    blank = Factors(*blank_vectors(rows.user_count, rows.item_count, factors, biases), biases=biases)
    solution = Solution(blank, factors, user_ridge, item_ridge, unit, shift, scale)
    if start is None:
        noise = np.random.default_rng(seed).standard_normal((rows.item_count, factors), np.float32)
        blank.items[:, 2 * biases : 2 * biases + factors] = noise / np.sqrt(max(factors, 1))
    else:
        blank.users[:], blank.items[:] = start.factors.users, start.factors.items

    users, items = _sides(objective, solution)
    for side, features, ridge, weights in (
        (users, user_features, user_ridge, start.user_feature_weights if start else None),
        (items, item_features, item_ridge, start.item_feature_weights if start else None),
    ):
        if features is not None:
            # A feature pools the rows of all who have it, and their noise too, so its ridge grows with them.
            pooled = 1 + features.pool(side.rows_weight) / ridge.typical
            on_factors = feature_regularization * ridge.factor * pooled[:, None] * side.factor_lanes
            side.feature_ridge = on_factors + feature_bias_regularization * side.bias_ridge
            side.features = features
            side.feature_weights = np.zeros_like(side.feature_ridge) if weights is None else weights
    for sweep in range(iterations):
        for lane, (own, other) in enumerate([(users, items), (items, users)]):
            improve(own, other, 2 * biases, _STEPS, _OVERSHOOT if 0 < sweep < iterations - 1 else 1.0)
            if biases:  # what one side's biases have in common is the intercept, which has no ridge
                own.centre[lane] += np.mean(own.vectors[:, lane] - own.prior()[..., lane], dtype=np.float64)
    for lane, own in enumerate([users, items]):
        own.vectors[:, lane] -= own.centre[lane]
        shift += scale * float(own.centre[lane])
    if not (np.isfinite(users.vectors).all() and np.isfinite(items.vectors).all()):
        raise InputError("The fit diverged. Raise `regularization`, or look for extreme outcomes or weights.")
    return replace(
        solution,
        factors=replace(blank, shift=shift, scale=scale),
        label_shift=shift,
        user_feature_weights=users.feature_weights,
        item_feature_weights=items.feature_weights,
    )


def solve_users(objective: Objective, solution: Solution, prior: np.ndarray) -> np.ndarray:
    """The exact vectors of the objective's users, shrunk towards `prior`, against the solution's items."""
    vectors = padded(*prior.shape)
    vectors[:] = prior
    trial = replace(solution.factors, users=vectors, items=solution.factors.items.copy())
    users, items = _sides(objective, replace(solution, factors=trial))
    users.centre = prior
    rotation = improve(users, items, 2 * trial.biases, 4 * prior.shape[1])
    return users.vectors @ rotation.T


def _label_scale(objective: Objective, weight: np.ndarray) -> tuple[float, float]:
    """The best constant score, or near it, and the labels' standard deviation."""
    rows, label = objective.rows, np.broadcast_to(objective.label, len(weight))
    total = weight.sum(dtype=np.float64)
    mean = np.einsum("i,i->", label, weight, dtype=np.float64) / total
    centred = label - mean
    spread = np.sqrt(np.einsum("i,i,i->", centred, centred, weight) / total)
    if not isinstance(objective.pseudo_label, Factors):
        by_user = np.broadcast_to(objective.user_weight, rows.user_count).sum()
        imputed = by_user * np.broadcast_to(objective.item_weight, rows.item_count).sum()
        imputed -= np.broadcast_to(objective.discount, len(rows)).sum(dtype=np.float64)
        mean += (objective.pseudo_label - mean) * imputed / (total + imputed)
    return float(mean), float(spread) if spread > 1e-12 * abs(mean) else 1.0


def _sides(objective: Objective, solution: Solution) -> tuple[Side, Side]:
    """The objective in standard units, expanded in powers of the score, as each side sees it."""
    rows, model, pseudo = objective.rows, solution.factors, objective.pseudo_label

    def standard(label: Any) -> np.ndarray:
        return np.asarray((label - solution.label_shift) / solution.label_scale, np.float32)

    weight = np.full(len(rows), objective.weight / solution.unit, np.float32)
    curvature, target = weight, weight * standard(objective.label)
    if np.any(discount := np.asarray(objective.discount / solution.unit, np.float32)):
        curvature = weight - discount
        target -= discount * standard(
            pseudo.score(rows.user, rows.item) if isinstance(pseudo, Factors) else pseudo
        )

    has_cells = bool(np.any(objective.user_weight) and np.any(objective.item_weight))
    pseudo_users = pseudo_items = None
    if has_cells and (model.biases or pseudo):
        if not isinstance(pseudo, Factors):
            pseudo = Factors(np.zeros((rows.user_count, 0)), np.zeros((rows.item_count, 0)), pseudo)
        pseudo_users = np.hstack([np.ones((rows.user_count, 1)), pseudo.users], dtype=np.float32)
        level = np.full((rows.item_count, 1), standard(pseudo.shift))
        pseudo_items = np.hstack(
            [level, pseudo.items * (pseudo.scale / solution.label_scale)], dtype=np.float32
        )

    lane, fixed = np.arange(model.users.shape[1]), 2 * model.biases
    factor_lanes = (lane >= fixed).astype(np.float32)

    def side(
        bias_lane: int, grouping: Grouping, vectors: np.ndarray, cell_weight: Any, imputed: Any, ridge: Ridge
    ) -> Side:
        arranged = grouping.arrange(curvature)
        mass = grouping.sums(np.abs(arranged))
        rows_weight = mass if curvature is weight else grouping.sums(grouping.arrange(weight))
        return Side(
            vectors=vectors,
            centre=np.zeros(len(lane), np.float32),
            rows=(grouping.indptr, grouping.partners, arranged, grouping.arrange(target), mass),
            rows_weight=rows_weight,
            cell_weight=np.full(len(vectors), cell_weight if has_cells else 0, np.float32),
            pseudo_vectors=imputed,
            row_ridge=ridge.of(rows_weight),
            factor_lanes=factor_lanes,
            bias_ridge=(1 - factor_lanes) * ridge.bias,
            free=((lane < fixed + solution.rank) & ((lane >= fixed) | (lane == bias_lane))).astype(
                np.float32
            ),
        )

    return (
        side(
            0,
            rows.by_user,
            model.users,
            objective.user_weight / solution.unit,
            pseudo_users,
            solution.user_ridge,
        ),
        side(1, rows.by_item, model.items, objective.item_weight, pseudo_items, solution.item_ridge),
    )
