"""A recommender as a policy."""

from dataclasses import replace

import numpy as np

from recausal.data.roles import ITEM, USER
from recausal.data.tables import read_table
from recausal.evaluation.policies.lists import drawn_in_turn
from recausal.evaluation.policies.policy import CELLS, Policy, keyed
from recausal.evaluation.policies.policy_tables import table_policy
from recausal.evaluation.policies.rounds import Rounds
from recausal.models.recommender import Recommender


def model_policy(rounds: Rounds, model: Recommender, temperature: float | None, cascade: bool) -> Policy:
    """What `recommend` returns, or with a temperature, draws from the softmax of the scores."""
    users, items = rounds.ids(USER), rounds.ids(ITEM)
    user, item = model.users.rows(users), model.items.rows(items)
    model.users.require_any(users, user, USER)
    model.items.require_any(items, item, ITEM)
    if temperature is None:
        lists = model.recommend(users.unique(maintain_order=True), k=int(rounds.slot.max()) + 1)
        policy = table_policy(rounds, read_table(lists, "the model's lists"))
    else:
        policy = drawn_in_turn(rounds, _softmax(model, user, item, temperature), cascade)
    if (met := model.in_training(user, item).mean()) > 0.95:
        doubt = (
            f"the model met {met:.0%} of the log's pairs in training, so it may have been fitted to "
            "these very rewards; evaluate it on a later log"
        )
        return replace(policy, doubt=doubt)
    return policy


def _softmax(model: Recommender, user: np.ndarray, item: np.ndarray, temperature: float) -> Policy:
    count = len(model.items)

    def distributions(users: np.ndarray) -> np.ndarray:
        scores = model.score_rows(np.repeat(users, count), np.tile(np.arange(count), len(users)))
        scores = scores.reshape(-1, count).astype(np.float64)
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)) / temperature)
        return odds / odds.sum(axis=1, keepdims=True)

    choices = keyed(model.items, distributions, user, max(1, CELLS // (8 * count)))
    chosen = np.empty(len(user))
    for rows, matrix, index in choices.blocks(np.argsort(user, kind="stable"), choices.step):
        chosen[rows] = np.where(item[rows] >= 0, matrix[index, item[rows]], 0)
    description = f"the softmax of the model's scores at temperature {temperature:g}"
    return Policy(chosen, description, choices)
