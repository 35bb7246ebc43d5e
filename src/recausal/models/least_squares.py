"""Alternating least squares for an `Objective`: factors, biases and side features.

The sum over all cells is exact and costs (users + items) * factors^2, through Gram matrices.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recausal.errors import Diverged, InputError
from recausal.models.factors import Factors, blank_vectors, is_bilinear, padded
from recausal.models.objective import Grouping, Objective
from recausal.models.scales import Shrinkage, label_scale, standard_vectors
from recausal.models.scorers import Scorer
from recausal.models.side import Side, SideFeatures, improve
from recausal.models.solution import Ridge, Solution

_OVERSHOOT = 1.5  # alternating zigzags; stepping past each half's optimum saves a third of the sweeps
_STEPS = 2  # of conjugate gradients for a vector in a sweep; later sweeps carry on from there


def solve(
    objective: Objective,
    *,
    factors: int,
    iterations: int,
    user_features: SideFeatures | None = None,
    item_features: SideFeatures | None = None,
    start: Solution | None = None,
    seed: int = 0,
    **shrinking: Any,
) -> Solution:
    """Minimise `objective`, with the ridges of `Shrinkage(**shrinking)`.

    Weights are divided by their mean, and labels by their spread or by that of `start`.
    """
    rows, shrinkage = objective.rows, Shrinkage(**shrinking)
    weight, biases = np.broadcast_to(objective.weight, len(rows)), shrinkage.biases
    unit = float(weight.mean(dtype=np.float64))
    if start is not None:
        shift, scale = start.label_shift, start.label_scale
    else:
        shift, scale = label_scale(objective) if biases else (0.0, 1.0)
    user_ridge, item_ridge = shrinkage.ridges(rows, weight)
    blank = first_vectors(rows.user_count, rows.item_count, factors, biases, seed)
    solution = Solution(blank, factors, user_ridge, item_ridge, unit, shift, scale)
    if start is not None:
        blank.users[:], blank.items[:] = start.factors.users, start.factors.items

    users, items = sides_of(objective, solution)
    for side, features, ridge, weights in (
        (users, user_features, user_ridge, start.user_feature_weights if start else None),
        (items, item_features, item_ridge, start.item_feature_weights if start else None),
    ):
        if features is not None:
            on_factors = shrinkage.on_features(ridge, features.pool(side.rows_weight))[:, None]
            on_biases = shrinkage.feature_bias_regularization * side.bias_ridge
            side.feature_ridge = on_factors * side.factor_lanes + on_biases
            side.features = features
            side.feature_weights = np.zeros_like(side.feature_ridge) if weights is None else weights
    return alternate(users, items, solution, iterations)


def first_vectors(user_count: int, item_count: int, rank: int, biases: bool, seed: int) -> Factors:
    users, items = blank_vectors(user_count, item_count, rank, biases)
    noise = np.random.default_rng(seed).standard_normal((item_count, rank), np.float32)
    items[:, 2 * biases : 2 * biases + rank] = noise / np.sqrt(max(rank, 1))
    return Factors(users, items, biases=biases)


def alternate(users: Side, items: Side, solution: Solution, iterations: int) -> Solution:
    """Improve the solution's vectors, which are the sides' own, wherever the sides keep their rows."""
    biases, shift, scale = solution.factors.biases, solution.label_shift, solution.label_scale
    for sweep in range(iterations):
        for lane, (own, other) in enumerate([(users, items), (items, users)]):
            improve(own, other, 2 * biases, _STEPS, _OVERSHOOT if 0 < sweep < iterations - 1 else 1.0)
            if biases:  # what one side's biases have in common is the intercept, which has no ridge
                own.centre[lane] += np.mean(own.vectors[:, lane] - own.prior()[..., lane], dtype=np.float64)
    for lane, own in enumerate([users, items]):
        own.vectors[:, lane] -= own.centre[lane]
        shift += scale * float(own.centre[lane])
    if not (np.isfinite(users.vectors).all() and np.isfinite(items.vectors).all()):
        raise Diverged("The fit diverged. Raise `regularization`, or look for extreme outcomes or weights.")
    return replace(
        solution,
        factors=replace(solution.factors, shift=shift, scale=scale),
        label_shift=shift,
        user_feature_weights=users.feature_weights,
        item_feature_weights=items.feature_weights,
    )


def solve_users(objective: Objective, solution: Solution, prior: np.ndarray) -> np.ndarray:
    """The exact vectors of the objective's users, shrunk towards `prior`, against the solution's items."""
    vectors = padded(*prior.shape)
    vectors[:] = prior
    trial = replace(solution.factors, users=vectors, items=solution.factors.items.copy())
    users, items = sides_of(objective, replace(solution, factors=trial))
    users.centre = prior
    rotation = improve(users, items, 2 * trial.biases, 4 * prior.shape[1])
    return users.vectors @ rotation.T


def sides_of(objective: Objective, solution: Solution, lanes: Sequence[int] = (0, 1)) -> list[Side]:
    """The objective in standard units, expanded in powers of the score, as users (0) and items (1) see it."""
    rows, model, pseudo = objective.rows, solution.factors, objective.pseudo_label

    def standard(label: Any) -> np.ndarray:
        centred = label - solution.label_shift
        centred /= solution.label_scale
        return np.asarray(centred, np.float32)

    weight = np.full(len(rows), objective.weight / solution.unit, np.float32)
    if weight.min(initial=0) < 0:
        raise InputError('Least squares needs weights that are not negative. Pass solver="gradient".')
    curvature, target = weight, weight * standard(objective.label)
    if np.any(discount := np.asarray(objective.discount / solution.unit, np.float32)):
        curvature = weight - discount
        target -= discount * standard(
            pseudo.score(rows.user, rows.item) if isinstance(pseudo, Scorer) else pseudo
        )

    has_cells = objective.has_cells
    pseudo_users = pseudo_items = None
    if has_cells and (model.biases or pseudo):
        if not is_bilinear(pseudo):
            raise InputError(
                'Least squares needs a factor model as the pseudo-label. Pass solver="gradient".'
            )
        pseudo_users, pseudo_items = standard_vectors(
            pseudo, rows, solution.label_shift, solution.label_scale
        )

    lane, fixed = np.arange(model.users.shape[1]), 2 * model.biases
    factor_lanes = (lane >= fixed).astype(np.float32)

    def side(
        bias_lane: int, grouping: Grouping, vectors: np.ndarray, cell_weight: Any, imputed: Any, ridge: Ridge
    ) -> Side:
        def arrange(values: np.ndarray) -> np.ndarray:
            """Values that are all alike, as those of plain events are, need no second copy."""
            return values if len(values) and values.min() == values.max() else grouping.arrange(values)

        arranged = arrange(curvature)
        mass = grouping.sums(arranged if arranged.min(initial=0) >= 0 else np.abs(arranged))
        rows_weight = mass if curvature is weight else grouping.sums(arrange(weight))
        return Side(
            vectors=vectors,
            centre=np.zeros(len(lane), np.float32),
            rows=(grouping.indptr, grouping.partners, arranged, arrange(target), mass),
            rows_weight=rows_weight,
            cell_weight=np.full(len(mass), cell_weight if has_cells else 0, np.float32),
            pseudo_vectors=imputed,
            row_ridge=ridge.of(rows_weight),
            factor_lanes=factor_lanes,
            bias_ridge=(1 - factor_lanes) * ridge.bias,
            free=solution.free_lanes(bias_lane),
        )

    user_weight = objective.user_weight / solution.unit
    return [
        side(1, rows.by_item, model.items, objective.item_weight, pseudo_items, solution.item_ridge)
        if of_items
        else side(0, rows.by_user, model.users, user_weight, pseudo_users, solution.user_ridge)
        for of_items in lanes
    ]
