"""An outcome is interest, worn down by how much the user has lately had of the item's categories.

outcome = interest / (1 + fatigue x exposure). The model serves the interest, and records the fatigue for
`recausal cirs`, which paces a sequence with it. Gao et al., TOIS 2023.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.evaluation.category_columns import choose_columns
from recausal.methods.counterfactual.fatigue.floor import outcome_floor
from recausal.methods.counterfactual.fatigue.strength import fit_strength
from recausal.methods.counterfactual.fatigue.wear import category_sets, logged_exposure
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting.held_out import held_out
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss

MEMORIES = (0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0)
_LEAST_OFFSET = 0.2  # of the mean outcome


class CirsSettings(BiasedSettings):
    """What is None is learned, and then recorded as if it had been given.

    Tuning cannot choose these: it compares the served interest with tired outcomes, and would say 0.
    """

    fatigue: Annotated[float, Field(ge=0, le=1000)] | None = None
    memory: Annotated[float, Field(ge=0.01, le=1000)] | None = None  # turns
    category: str | None = None  # a column of the item features, or several with commas


def fit(data: TrainingSet, settings: CirsSettings) -> Fit:
    matrix, rows, floor = (
        data.propensities.item_matrix,
        data.rows.take(data.logged),
        outcome_floor(data.label),
    )
    height = np.maximum(data.label - floor, 0)
    assert rows.time is not None
    sources = data.feature_columns["item"]
    columns = choose_columns([sources[at] for at in data.item_categories], settings.category)
    features = [at for at in data.item_categories if sources[at] in columns]
    sets, time = category_sets(matrix[:, features]), rows.time
    memories = np.array(MEMORIES if settings.memory is None else [settings.memory])
    key = ("cirs", settings.fatigue, settings.memory, settings.category)
    exposures = data.remembered(
        (*key, "exposure"), lambda: logged_exposure(rows.user, sets[rows.item], time, memories)
    )

    def objective(chosen: int, fatigue: float) -> Objective:
        """(interest / wear - outcome)^2 is a weighted error of the interest against outcome x wear."""
        wear = data.per_row(1 + fatigue * exposures[:, chosen])
        return Objective(data.rows, floor + height * wear, wear**-2)

    def learn() -> np.ndarray:
        if settings.fatigue is not None and settings.memory is not None:
            return np.array([0, settings.fatigue, np.nan, np.nan])
        outcome = height[data.logged]
        kind = np.unique(sets, axis=0, return_inverse=True)[1].ravel()
        group = np.unique(rows.user.astype(np.int64) << 32 | kind[rows.item], return_inverse=True)[1]
        rough = fit_strength(rows.user, group, outcome, np.ones(len(rows)), exposures, settings.fatigue)
        # Feeds show a user's best items first, which must not pass for fatigue: hence a guess of each
        # row's interest. One that had seen its own row would hide the fatigue instead.
        guess = held_out(data, BiasedSettings(), objective(*rough[:2])).score(rows.user, rows.item)
        offset = np.maximum(guess - floor, _LEAST_OFFSET * outcome.mean())
        return np.array(fit_strength(rows.user, group, outcome, offset, exposures, settings.fatigue))

    chosen, fatigue, low, high = (float(f"{each:.3g}") for each in data.remembered(key, learn))
    fatigue = 0.0 if low == 0 else fatigue  # fatigue that may be chance is not acted on
    learned = {
        "fatigue": fatigue if settings.fatigue is None else settings.fatigue,
        "memory": float(memories[int(chosen)]),
        "category": ",".join(columns),
        "fatigue_interval": None if np.isnan(low) else [low, high],
        "outcome_floor": floor,
    }
    if not fatigue:
        return replace(data.fit(RowLoss(), settings), learned=learned)
    return Fit(data.solve(objective(int(chosen), fatigue), settings), learned=learned)


CIRS = Method(
    "cirs",
    "counterfactual",
    fit,
    CirsSettings,
    idea="An outcome is interest, worn down by recent items of its category; the interest is served.",
    assumes="Users tire of a category that they have just had. Scores are what a fresh user would give, so "
    "with fatigue they lie above the logged outcomes.",
    reference="Gao et al., TOIS 2023",
    corrects="fatigue",
    fidelity="one strength for all users and items, found first with its memory, within each user's rows of "
    "one category, and 0 unless it is clear; time counts in the log's usual gaps, up to 100 rows back; "
    "squared loss above the lowest outcome that is no stray, without the BPR term; mf by default, not "
    "DeepFM; the policy of `recausal cirs` reads each category's fatigue in place of a Transformer's state, "
    "starts from greedy, uses the learned fatigue, and has no exit rule",
    needs=("time", "item_features"),
    problem="nothing",
    graph="user -> interest -> outcome; item -> interest; past items -> fatigue -> outcome; item -> fatigue",
)
