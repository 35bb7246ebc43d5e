"""Path-specific fairness: a sensitive feature may shape tastes, but not act through what users report.

One code learns to predict the reported rows. A second explains what the first leaves of a history, and is
kept from telling the first. Only the second is served. Zhu et al., KDD 2023.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recausal.data.roles import UNFAIR
from recausal.errors import InputError
from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.counterfactual.shift.autoencoding import AutoencoderSettings, refuse_own_backbone
from recausal.methods.feature_names import features_of
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import MOST_FACTORS
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.objective import Rows
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_STAGE_RATE = 0.02
_CRITIC_RIDGE = 0.1  # for each user


class PsfSettings(AutoencoderSettings):
    sensitive: str = ""  # a column of the user features
    # The log rewards the unfair path, so nothing that governs it is tuned on the log.
    unfair_factors: Annotated[int, Field(ge=1, le=MOST_FACTORS)] = 4
    independence: Annotated[float, Field(ge=0, le=1e3)] = 0.075
    stage_epochs: Annotated[int, Field(ge=1, le=10_000)] = 20  # of the first stage, and of the third
    decoder: Literal["shared", "refitted"] = "shared"
    unfair_path: Annotated[float, Field(ge=-1, le=1)] = 0.0


def sensitive_features(settings: Any, columns: Mapping[str, list[str]]) -> np.ndarray:
    """Which user features come from the sensitive column."""
    refuse_own_backbone(settings)
    if not (name := settings.sensitive.strip()):
        raise InputError(
            "Method 'psf-rs' needs the setting `sensitive`: a column of the user features. "
            f"Choose from: {', '.join(dict.fromkeys(columns['user']))}."
        )
    return features_of(name, columns["user"], "sensitive", "user")


def critic_of(fair: np.ndarray, sensitive: Any, unfair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The linear critic, solved exactly: its slopes in the fair code, and what they are left to predict."""
    from scipy import sparse

    design = sparse.hstack([sparse.csr_array(fair), sensitive, np.ones((len(fair), 1))], "csr", dtype=float)
    ridge = np.where(np.arange(design.shape[1]) < fair.shape[1], _CRITIC_RIDGE * len(fair), 1e-6)
    weights = np.linalg.solve((design.T @ design).toarray() + np.diag(ridge), design.T @ unfair)
    slopes = weights[: fair.shape[1]]
    return slopes, unfair - design @ weights + fair @ slopes


def served(
    fair: np.ndarray, unfair: np.ndarray, items: np.ndarray, refitted: np.ndarray | None, share: float
) -> Solution:
    """The fair score, plus `share` of the way from it to the score of both codes."""
    width, fair = fair.shape[1], np.pad(fair, ((0, 0), (0, 1)), constant_values=1)
    own, rest = np.delete(items, np.s_[width:-1], 1), [Dot(unfair, items[:, width:-1])]
    if refitted is not None:
        own, rest = refitted, [*rest, Dot(fair, own - refitted)]
    solution = compose((len(fair), len(items)), [[dot] for dot in (Dot(fair, own), *rest)])
    return replace(solution, knob=Knob.on_users(share, width + 1, solution.rank))


def _stage(
    data: TrainingSet,
    settings: Any,
    rows: Rows,
    weight: np.ndarray,
    build: Callable[[Any], Any],
    encode: Callable[[Any, "Tensor"], tuple["Tensor", "Tensor"]],
) -> tuple[np.ndarray, np.ndarray]:
    """Codes and items that explain `rows`, in a fit that is not the served one."""
    from recausal.methods.counterfactual import variational as vae

    def loss(parts: Any, batch: Any) -> "Tensor":
        model, (user, owner) = parts["model"], vae.users_of(batch)
        code, divergence = encode(model, user)
        return vae.elbo(batch, model.decoder.surprise(code, owner, batch), divergence, settings.kl_weight)

    def serve(parts: Any, _: object) -> Solution:
        model = parts["model"]
        codes = vae.for_everyone(model.world, lambda user: encode(model, user)[0])
        dot = Dot(np.pad(codes, ((0, 0), (0, 1))), vae.array_of(model.decoder()))
        return compose(data.counts, [[dot]])

    task = Task(
        rows,
        loss,
        {"weight": weight},
        towers={},
        weight=weight,
        parts=lambda world: {"model": build(world)},
        serve=serve,
        watched=False,
    )
    schedule = {"iterations": settings.stage_epochs, "batch_size": None, "learning_rate": _STAGE_RATE}
    solution = data.descend(task, settings.model_copy(update=schedule))
    return solution.factors.users[:, : solution.rank - 1], solution.factors.items[:, : solution.rank]


def unfair_codes(data: TrainingSet, settings: Any, rows: Rows, sensitive: Any) -> np.ndarray:
    """Learned from the users who report, and then inferred for all."""
    from recausal.methods.counterfactual.variational import Autoencoder

    reported, width = data.rows.take(data.logged).take(data.column(UNFAIR)), settings.unfair_factors
    if not len(reported):  # a fold may have none
        return np.zeros((rows.user_count, width), np.float32)

    def build(world: Any) -> Any:
        return Autoencoder(world, rows, {"unfair": (0, width)}, width, sensitive)

    def encode(model: Any, user: "Tensor") -> tuple["Tensor", "Tensor"]:
        unfair = model["unfair"](model.read(user))
        return unfair.code, unfair.divergence

    return _stage(data, settings, reported, np.ones(len(reported)), build, encode)[0]


def fit(data: TrainingSet, settings: Any) -> Fit:
    import torch

    from recausal.methods.counterfactual import variational as vae

    (rows, weight), width = liked_rows(data), settings.factors
    sensitive = data.propensities.user_matrix[:, sensitive_features(settings, data.feature_columns)]
    unfair, fixed = unfair_codes(data, settings, rows, sensitive), dict[str, Any]()

    def parts(world: Any) -> dict[str, Any]:
        fixed["unfair"] = world.tensor(unfair)
        return {
            "model": vae.Autoencoder(world, rows, {"fair": (0, width)}, width + unfair.shape[1], sensitive)
        }

    def fair_codes(model: Any) -> np.ndarray:
        return vae.for_everyone(model.world, lambda user: model["fair"](model.read(user)).mean)

    def loss(parts: Any, batch: Any) -> "Tensor":
        model, (user, owner) = parts["model"], vae.users_of(batch)
        if batch.number == 0:
            with torch.no_grad():
                critic = critic_of(fair_codes(model), sensitive, unfair)
            fixed["slopes"], fixed["left"] = map(model.world.tensor, critic)
        fair = model["fair"](model.read(user))
        surprise = model.decoder.surprise(torch.cat([fair.code, fixed["unfair"][user]], 1), owner, batch)
        missed = (fair.mean @ fixed["slopes"] - fixed["left"][user]).square().sum() / len(batch)
        return vae.elbo(batch, surprise, fair.divergence, settings.kl_weight) - settings.independence * missed

    def serve(parts: Any, _: object) -> Solution:
        items = vae.array_of(parts["model"].decoder())
        # Stopping watches both codes: the fair one alone fits the log best before it has shed the bias.
        return served(fair_codes(parts["model"]), unfair, items, None, 1.0)

    task = Task(rows, loss, {"weight": weight}, towers={}, weight=weight, parts=parts, serve=serve)
    solution = data.descend(task, settings)
    if settings.decoder == "shared":
        assert solution.knob is not None
        return Fit(replace(solution, knob=solution.knob.at(settings.unfair_path)))

    fair, items = solution.factors.users[:, :width], solution.factors.items[:, : solution.rank]

    def build(world: Any) -> Any:
        fixed["fair"] = world.tensor(fair)
        return vae.Autoencoder(world, rows, {}, width)

    refitted = _stage(
        data, settings, rows, weight, build, lambda _, user: (fixed["fair"][user], torch.zeros(()))
    )[1]
    items = np.column_stack([np.delete(items, width, 1), items[:, width]])
    return Fit(replace(served(fair, unfair, items, refitted, settings.unfair_path), epochs=solution.epochs))


PSF_RS = Method(
    "psf-rs",
    "counterfactual",
    fit,
    PsfSettings,
    idea="One code learns the rows that users reported as unfair, and only the other is served.",
    assumes="The rows that some users report as unfair are like those that the others do not report.",
    reference="Zhu et al., KDD 2023",
    corrects="an unfair path",
    fidelity="by default the second stage's decoder is served without the unfair code, since the paper's "
    "third stage (`decoder=refitted`) can learn the bias again; the critic is a ridge regression, solved "
    "each epoch; other user features are not read; the KL weight is constant",
    needs=("user_features", UNFAIR),
    check=sensitive_features,
    guards_features=True,
    kinds=EVERY_KIND,
    target="order",
    backbones=("multvae",),
    solver="gradient",
    # One value, or tuning would turn it to the unfair model, which predicts the log better.
    knob=Dial("unfair_path", "the share of the unfair path that is served, from 0 to 1", (0,)),
    graph="sensitive -> fair taste -> click; sensitive -> bias -> click; bias -> report",
)
METHODS = (PSF_RS,)
