"""Robust deconfounder: fit the worst weights that a hidden confounder of odds ratio `gamma` could make true.

rd-* minimises the base method's worst loss. brd-* minimises the worst difference from a benchmark, the base
method shrunk harder, so it leaves the benchmark only where that helps under any such confounder.
Ding et al., KDD 2022.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.random_sample import autodebias
from recausal.methods.settings import Settings, Tuned, TurnSettings, joined
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.methods.weighting.turns import Base, share_of_a_turn
from recausal.models.objective import Objective
from recausal.models.scorers import Scorer


class RdSettings(TurnSettings):
    turns: Annotated[int, Field(ge=0, le=1000)] = 5
    gamma: Annotated[float, Field(ge=1, le=1000), Tuned(1.01, 5)] = 1.3


class BrdSettings(RdSettings):
    # A multiple of `regularization`. At 1 the benchmark is already the optimum, and nothing moves.
    benchmark_regularization: Annotated[float, Field(ge=1, le=1000), Tuned(1, 3)] = 1.4


def stakes(objective: Objective, model: Scorer) -> np.ndarray:
    """What the loss gains from each row's weight: its error, less any imputed one that is weighted alike."""
    error, imputed = objective.errors(model)
    return error - imputed if isinstance(objective.pseudo_label, Scorer) else error


def worst_weights(inverse: np.ndarray, stake: np.ndarray, gamma: float) -> np.ndarray:
    return 1 + (inverse - 1) * gamma ** np.sign(stake)


def same_ridges(settings: Any, nominal: Objective, changed: Objective) -> Any:
    """Ridges grow with the weights. Left to do so, they would shrink the model past its benchmark."""
    before, after = np.asarray(nominal.weight), np.asarray(changed.weight)
    on_factors, on_biases = np.linalg.norm(before) / np.linalg.norm(after), before.sum() / after.sum()
    return settings.model_copy(
        update={
            "regularization": settings.regularization * float(on_factors),
            "user_bias_regularization": settings.user_bias_regularization * float(on_biases),
            "item_bias_regularization": settings.item_bias_regularization * float(on_biases),
        }
    )


def fit(data: TrainingSet, settings: Any, base_of: Callable[[TrainingSet, Any], Base]) -> Fit:
    base, share = base_of(data, settings), share_of_a_turn(settings)
    nominal, inverse = base.objective, base.weights.inverse
    allowed: np.ndarray | float = 0.0
    if multiple := getattr(settings, "benchmark_regularization", None):
        harder = settings.model_copy(update={"regularization": settings.regularization * multiple})
        allowed = stakes(nominal, data.solve(nominal, harder).factors)
    predictor, mean = data.solve(nominal, settings), np.ones(len(inverse))
    for turn in range(settings.turns):
        # Against the latest worst case alone the model would swing; against their mean it settles.
        stake = (stakes(nominal, predictor.factors) - allowed)[data.logged]
        mean += (worst_weights(inverse, stake, settings.gamma) / inverse - mean) / (turn + 1)
        factor = data.per_row(mean)
        discount = nominal.discount * factor if isinstance(nominal.pseudo_label, Scorer) else nominal.discount
        worst = replace(nominal, weight=nominal.weight * factor, discount=discount)
        own = same_ridges(settings, nominal, worst) if multiple else settings
        predictor = data.solve(worst, own, predictor, share)
    return base.fit(predictor)


def _robust(
    prefix: str, own: type[Settings], method: Method, base_of: Callable[[TrainingSet, Any], Base]
) -> Method:
    return replace(
        method,
        name=f"{prefix}-{method.name}",
        fit=partial(fit, base_of=base_of),
        settings=joined("RobustSettings", (own, method.settings)),
        idea=f"As {method.name}, under the worst weights that a hidden confounder could make true"
        + (", relative to a benchmark." if own is BrdSettings else "."),
        assumes="No hidden confounder changes the odds of being logged by more than `gamma` times.",
        reference="Ding et al., KDD 2022",
        corrects="selection, with hidden confounding",
        fidelity="one worst-case weight a row, in closed form, averaged over turns; pseudo-labels stay fixed"
        + "; the benchmark is the base method shrunk harder" * (own is BrdSettings),
        automatic=False,
    )


METHODS = tuple(
    _robust(prefix, own, method, base_of)
    for prefix, own in (("rd", RdSettings), ("brd", BrdSettings))
    for method, base_of in ((ips.IPS, ips.base), (dr.DR, dr.base), (autodebias.AUTODEBIAS, autodebias.base))
)
