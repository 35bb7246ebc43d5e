"""Popularity deconfounding: fit match times a power of the item's popularity at the time; serve the match.

`pda` puts a forecast of popularity back in, for predicting what comes next. Zhang et al., SIGIR 2021.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows, pairwise
from recausal.methods.deconfounding.popularity.pairs import dealt
from recausal.methods.deconfounding.popularity.tallies import Staged
from recausal.methods.losses import PAIR_NOISE, against_negatives
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class PdSettings(FirmPairSettings):
    power: Annotated[float, Field(ge=0, le=2), Tuned(0.02, 0.8)] = 0.25
    stages: Annotated[int, Field(ge=1, le=100)] = 10


class PdaSettings(PdSettings):
    trend: Annotated[float, Field(ge=-1, le=2), Tuned(-0.5, 0.5, log=False)] = 0.0
    keep: Annotated[float, Field(ge=0, le=5)] = 1.0


def gated(match: "Tensor", gate: "Tensor") -> "Tensor":
    """The match is made positive first, so that popularity can only raise it."""
    from torch.nn import functional

    return (functional.elu(match) + 1) * gate


def adjusted(users: np.ndarray, items: np.ndarray, log_gate: np.ndarray, keep: float) -> Solution:
    knob = Knob.on_items(keep, users.shape[1], users.shape[1] + 1, log_gate)
    return compose((len(users), len(items)), [[Dot(users, items, "elu"), Dot(1.0, 1.0)]], knob=knob)


def _task(data: TrainingSet, settings: PdSettings) -> tuple[Task, Staged]:
    import torch

    rows, weight = liked_rows(data)
    staged = Staged(rows, settings.stages)
    gates = torch.tensor(staged.popularity**settings.power, dtype=torch.float32)

    def loss(towers: Any, batch: Any) -> "Tensor":
        nonlocal gates
        lists, unseen = batch.negatives(settings.negatives)
        own, others = against_negatives(towers["main"], batch, lists)
        gates = gates.to(own.device)
        theirs = gates.take(batch["stage"][:, None] * rows.item_count + dealt(lists, batch))
        losses = pairwise(gated(own, batch["gate"][:, None]), gated(others, theirs), unseen)
        return (batch["weight"] * losses).mean()

    columns = {"weight": weight, "stage": staged.stage, "gate": staged.of_rows**settings.power}
    return Task(rows, loss, columns, weight=weight, noise=PAIR_NOISE), staged


def fit(data: TrainingSet, settings: PdSettings) -> Fit:
    return Fit(data.descend(_task(data, settings)[0], settings))


def fit_adjusted(data: TrainingSet, settings: PdaSettings) -> Fit:
    task, staged = _task(data, settings)
    log_gate = settings.power * np.log(staged.forecast(settings.trend))
    task = replace(task, serve=lambda _, vectors: adjusted(*vectors("main"), log_gate, settings.keep))
    return Fit(data.descend(task, settings))


PD = Method(
    "pd",
    "popularity",
    fit,
    PdSettings,
    idea="Events are fitted as match times a power of popularity, and the match alone is served.",
    assumes="Popularity multiplies the chance of an event, and says nothing of how good an item is.",
    reference="Zhang et al., SIGIR 2021",
    corrects="popularity",
    fidelity="stages hold equal numbers of rows, and a log without times is one stage; popularity is a "
    "smoothed count relative to the average item's, without the row itself; several negatives a row",
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    problem="popularity",
    graph="user -> click; item -> click; popularity -> click; popularity -> item",
    hints=({"power": 0.5}, {"power": 0.1}),
)
PDA = replace(
    PD,
    name="pda",
    fit=fit_adjusted,
    settings=PdaSettings,
    idea="The match of pd is multiplied by a forecast of popularity.",
    assumes="Popularity multiplies the chance of an event, and its latest stages foretell the next.",
    fidelity="trained as pd is; the forecast has a floor, and its power can be changed at serving",
    needs=("time",),
    problem="nothing",
    knob=Dial("keep", "how much of the forecast popularity is kept", (0, 0.5, 0.75, 1, 1.5, 2, 3)),
    gated=True,
)
METHODS = (PD, PDA)
