"""Everything that serving needs. This is what a model file holds."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from recausal.data.ids import Vocabulary
from recausal.data.log import Kind
from recausal.data.tables import Backend
from recausal.models.fading import FadingLoss
from recausal.models.inputs import Inputs
from recausal.models.network import Blueprint
from recausal.models.record import TrainingRecord
from recausal.models.row_loss import HistoryWeights, RowLoss
from recausal.models.seen import Seen
from recausal.models.solution import Solution


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    head: Literal["dot", "layers", "module", "gates", "neighbours"] = "dot"
    kind: Kind
    roles: dict[str, str]
    backend: Backend
    repeat: bool
    outcome_range: tuple[float, float] | None  # None if scores only rank
    fitted_users: int = Field(ge=1)  # later ids are known from their features alone
    fitted_items: int = Field(ge=1)
    loss: FadingLoss | RowLoss | None
    user_encoder: dict[str, Any] | None
    item_encoder: dict[str, Any] | None
    record: TrainingRecord
    network: Blueprint | None = None


@dataclass(frozen=True)
class State:
    """Vectors, `personal` and the runs of items have one more row than there are ids: the fallback."""

    header: Header
    users: Vocabulary
    items: Vocabulary
    solution: Solution
    personal: np.ndarray  # whether anything is known of the user
    seen: Seen
    logged: Seen | None  # all logged pairs, where some are not `seen`
    history_weights: HistoryWeights | None
    inputs: Inputs = field(default_factory=Inputs)
