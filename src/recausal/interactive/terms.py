"""The rules of a simulated session: how long it is, and how its user tires."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from recausal.data.roles import option
from recausal.errors import InputError, number_within, whole_number
from recausal.evaluation.category_columns import choose_columns
from recausal.models.recommender import Recommender, opened
from recausal.stats.estimate import Estimate

MOST_TURNS = 200
_GREATEST = 1000


class Terms(BaseModel):
    """A turn earns interest / (1 + fatigue x exposure), and an exposure fades to 1/e in `memory` turns."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    turns: int = Field(ge=1, le=MOST_TURNS)
    fatigue: float = Field(ge=0)
    memory: float = Field(gt=0)
    columns: tuple[str, ...] = Field(min_length=1)  # of the item features
    learned: Estimate | None  # None if the fatigue is assumed


def as_model(model: Any) -> Recommender:
    model = opened(model)
    if not model.on_outcome_scale:
        raise InputError(
            f"The scores of {model.record.label} only order items, so they cannot stand for rewards. Train "
            'with method="cirs" (--method cirs).'
        )
    if model._state.inputs.item_features is None:
        raise InputError(f"This model knows no categories. Train it with {option('item_features')}.")
    return model


def read_terms(
    model: Recommender, turns: int, fatigue: float | None, memory: float | None, category: str | None
) -> Terms:
    """What the model learned, except where the caller assumes otherwise."""
    for name, value, least in (("fatigue", fatigue, 0), ("memory", memory, 0.01)):
        if value is not None:
            number_within(option(name), value, least, _GREATEST)
    own = model.settings if model.method == "cirs" else {}
    if not own and (fatigue is None or memory is None):
        raise InputError(
            f'{model.record.label} learned nothing of fatigue. Train with method="cirs" (--method cirs), or '
            f"assume both {option('fatigue')} and {option('memory')}."
        )
    columns = choose_columns(model.categories.columns, category or own.get("category"))
    learned = None
    if fatigue is None and memory is None and ",".join(columns) == own["category"]:
        if interval := own["fatigue_interval"]:
            learned = Estimate(value=own["fatigue"], low=interval[0], high=interval[1])
        elif not own["fatigue"]:
            learned = Estimate.cannot_tell("it was set to 0, or too few users met a category twice")
    return Terms(
        turns=whole_number(option("turns"), turns, 1, MOST_TURNS),
        fatigue=own["fatigue"] if fatigue is None else fatigue,
        memory=own["memory"] if memory is None else memory,
        columns=tuple(columns),
        learned=learned,
    )
