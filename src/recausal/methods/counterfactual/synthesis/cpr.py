"""CPR: what would the user have chosen from a list that they were never shown?

A simulator is fitted to the impression lists. A policy proposes lists on which the ranker does badly, and the
ranker learns the simulator's choices from them beside the real clicks. Yang et al., CIKM 2021.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from recausal.errors import InputError
from recausal.methods.baselines.bpr import BprSettings
from recausal.methods.counterfactual.synthesis.augmenting import Step, augmented
from recausal.methods.losses import softplus
from recausal.methods.method import Method
from recausal.methods.settings import Among, Tuned
from recausal.methods.training_set import Fit, TrainingSet

if TYPE_CHECKING:
    from torch import Tensor

    from recausal.methods.counterfactual.synthesis.simulator import Simulator


class CprSettings(BprSettings):
    lists: Annotated[Literal["learned", "random"], Among(("learned", "random"))] = "learned"
    list_size: Annotated[int, Field(ge=2, le=100)] = 5
    chosen: Annotated[int, Field(ge=1, le=50)] = 1  # from each end of a list
    synthetic_weight: Annotated[float, Field(ge=0, le=1e3), Tuned(0.1, 10)] = 1.0
    simulator_regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.1, 2.0)] = 0.7
    simulator_iterations: Annotated[int, Field(ge=1, le=10_000)] = 20


def check(settings: CprSettings, _: Any) -> None:
    if 2 * settings.chosen > settings.list_size:
        raise InputError(
            f"cpr pairs the {settings.chosen} best of a list with its {settings.chosen} worst, so list_size "
            f"must be at least {2 * settings.chosen}. Raise it, or lower `chosen`."
        )


def pair_losses(scores: "Tensor", chosen: int) -> "Tensor":
    """For each list, in the simulator's order: the loss of its first `chosen` items against its last."""
    return softplus(scores[:, None, -chosen:] - scores[:, :chosen, None]).mean((1, 2))


def reinforce(reward: "Tensor", log_density: "Tensor") -> "Tensor":
    """Its value is 0, and a step against its slope raises the mean reward."""
    return -((reward - reward.mean()).detach() * (log_density - log_density.detach())).mean()


def taught(data: TrainingSet, settings: CprSettings, simulator: "Simulator") -> Fit:
    from recausal.methods.counterfactual.synthesis.list_policy import ListPolicy

    size = min(settings.list_size, data.rows.item_count)
    chosen = max(min(settings.chosen, size // 2), 1)

    def added(step: Step) -> "Tensor":
        tower, policy, user = step.towers["main"], step.towers["policy"], step.batch.user
        if settings.lists == "learned":
            lists, log_density = policy.learned(user, size, step.rng)
        else:
            lists, log_density = policy.random(user, size, step.rng), None
        lists = policy.by_choice(user, lists, step.rng)
        items = tower.items(lists.flatten()).unflatten(0, lists.shape)
        losses = pair_losses(tower.score(tower.users_of(step.batch)[:, None], items), chosen)
        loss = settings.synthetic_weight * losses.mean()
        return loss if log_density is None else loss + reinforce(losses, log_density)

    return augmented(data, settings, added, lambda world: {"policy": ListPolicy(world, simulator)})


def fit(data: TrainingSet, settings: CprSettings) -> Fit:
    from recausal.methods.counterfactual.synthesis.simulator import fit_simulator

    return taught(data, settings, fit_simulator(data, settings))


CPR = Method(
    "cpr",
    "counterfactual",
    fit,
    CprSettings,
    idea="A simulator says what users would have chosen from lists that they never saw.",
    assumes="Rows that share a user and a time were one list, and choices within lists carry over to any "
    "list.",
    reference="Yang et al., CIKM 2021",
    corrects="exposure",
    fidelity="written from a description of the paper; the simulator and its noise are fitted together, on "
    "lists with a click; ranker and policy learn together, from new lists in each batch; the policy has a "
    "fixed spread, and scores the unit exposure vectors of at most 1,024 items a batch",
    needs=("time",),
    kinds=("impressions",),
    target="order",
    backbones=("mf", "fm", "ncf", "lightgcn"),
    solver="gradient",
    graph="user -> list -> click; user -> click; list noise -> list; slot noise -> click",
    check=check,
    hints=({"lists": "random"}, {"synthetic_weight": 4}),
)
