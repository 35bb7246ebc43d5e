"""Learns a policy with Stable-Baselines3's PPO, and hands it over as arrays."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from recausal.interactive.gym_env import FatigueEnv
from recausal.interactive.policies import SHARPNESS, Learned
from recausal.interactive.sessions import FEATURES, OPEN, SHORTFALL
from recausal.interactive.shelves import Catalogue, Shelves
from recausal.models.gradient.isolation import isolated, reseed
from recausal.report.progress import Progress

_HIDDEN = 32
_COPIES, _STEPS_EACH = 16, 64  # of the environment, between updates
_DISCOUNT = 0.95


class _Networks(nn.Module):
    """Shelves are scored by shared weights, so what is learned of one holds for all, in any number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = width, _HIDDEN
        self.actor = nn.Sequential(
            *(nn.Linear(FEATURES, _HIDDEN), nn.Tanh()),
            *(nn.Linear(_HIDDEN, _HIDDEN), nn.Tanh()),
            nn.Linear(_HIDDEN, 1),
        )
        for weights in self.actor[-1].parameters():
            nn.init.zeros_(weights)
        self.of_shelf = nn.Sequential(nn.Linear(FEATURES, _HIDDEN), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(2 * _HIDDEN, _HIDDEN), nn.Tanh())

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(flat), self.forward_critic(flat)

    def forward_actor(self, flat: Tensor) -> Tensor:
        seen = flat.unflatten(1, (-1, FEATURES))
        logits = self.actor(2 * seen - 1)[..., 0] - SHARPNESS * seen[..., SHORTFALL]
        return logits.masked_fill(seen[..., OPEN] == 0, -1e4)

    def forward_critic(self, flat: Tensor) -> Tensor:
        hidden = self.of_shelf(2 * flat.unflatten(1, (-1, FEATURES)) - 1)
        return self.critic(torch.cat([hidden.mean(dim=1), hidden.amax(dim=1)], dim=1))

    def learned(self) -> Learned:
        linear = (layer for layer in self.actor if isinstance(layer, nn.Linear))
        return Learned(tuple(torch.vstack([each.weight.T, each.bias]).detach().numpy() for each in linear))


class _ShelfPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = _Networks(self.features_dim // FEATURES)  # type: ignore[assignment]

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # type: ignore[assignment]


def train_ppo(
    catalogue: Catalogue, users: np.ndarray, shelves: Shelves, steps: int, seed: int, work: Progress
) -> Learned:
    # Returns near 1 suit the critic, whatever the outcome's scale.
    unit = max(float(shelves.interest[:, 0, 0].mean()), 1e-12) * min(catalogue.terms.turns, 10) / 2

    def environment() -> Any:
        return TransformReward(FatigueEnv(catalogue, users, shelves), lambda reward: float(reward) / unit)

    def stepped(*_: Any) -> bool:
        work.advance(_COPIES)
        return True

    with _seeded(seed := seed % 2**31):
        environments = DummyVecEnv([environment] * _COPIES)
        environments.seed(seed)
        learner = PPO(
            _ShelfPolicy,
            environments,
            learning_rate=lambda left: 3e-3 * max(left, 0.05),
            n_steps=_STEPS_EACH,
            batch_size=256,
            n_epochs=4,
            gamma=_DISCOUNT,
            gae_lambda=0.8,
            clip_range=0.2,
            policy_kwargs={"ortho_init": False},
            device="cpu",
        )
        learner.set_logger(Logger(None, []))  # the default one makes a folder
        learner.learn(steps, stepped)  # type: ignore[arg-type]
    networks: Any = learner.policy.mlp_extractor
    return networks.learned()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Stable-Baselines3 draws from the global generators, and its own seeding would reach the GPUs too."""
    states, cpu = (random.getstate(), np.random.get_state()), torch.device("cpu")  # noqa: NPY002
    try:
        with isolated(1, cpu):  # One thread makes it repeat.
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            reseed(seed, cpu)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
