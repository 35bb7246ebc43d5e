"""From a saved model to an environment, and to policies compared on users whom they never met."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.data.roles import USER, option
from recausal.errors import InputError, whole_number
from recausal.interactive.extra import ADVICE, FOR_PPO, installed, require_extra
from recausal.interactive.findings import Findings, showings
from recausal.interactive.pacing import Pacing
from recausal.interactive.policies import policies_with
from recausal.interactive.sessions import Sessions
from recausal.interactive.shelves import Catalogue
from recausal.interactive.terms import as_model, read_terms
from recausal.models.id_lists import read_ids
from recausal.models.recommender import Recommender
from recausal.report import progress as meters

if TYPE_CHECKING:
    from recausal.interactive.gym_env import FatigueEnv

DEFAULT_STEPS = 50_000
_MOST_USERS = 2000  # to learn on, and again to compare on
_MOST_PLACES = 4_000_000  # on all their shelves
_HELD_OUT_SHARE = 0.3


def cirs(
    model: Recommender | str | PathLike[str],
    *,
    turns: int = 30,
    steps: int | None = None,
    fatigue: float | None = None,
    memory: float | None = None,
    category: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Pacing:
    """Find an order of items that tires users least, in a simulation by `model`.

    Args:
        model: Trained with `method="cirs"`, or its path. Any model that predicts the outcome and was given
            item features will do, if `fatigue` and `memory` are assumed.
        turns: The items in a session.
        steps: The turns that PPO learns from; 0 compares the greedy policies alone. By default 50,000, or
            0 where there is no fatigue or no `rl` extra.
        fatigue, memory, category: In place of what the model learned.
    """
    model, seed = as_model(model), whole_number(option("seed"), seed, 0, 2**63 - 1)
    terms, notes = read_terms(model, turns, fatigue, memory, category), []
    if steps is not None:
        if steps := whole_number(option("steps"), steps, 0, 10**9):
            require_extra("PPO", *FOR_PPO)
    elif not terms.fatigue:
        notes.append("PPO was not tried: without fatigue, no order beats the best items first.")
    elif not installed(*FOR_PPO):
        notes.append(f"PPO was not tried. {ADVICE}")
    else:
        steps = DEFAULT_STEPS
    catalogue = Catalogue(model, terms)
    users, most = _shuffled_users(model, seed), _most_users(catalogue)
    if len(users) < 4:
        raise InputError("Policies cannot be compared on fewer than 4 users. Train on a larger log.")
    held = int(np.clip(_HELD_OUT_SHARE * len(users), 2, most))
    held_out, training, learned = users[:held], users[held : held + most], None
    with meters.progress(steps or 1, progress) as work:
        work.stage("Finding each user's best items")
        shelves = catalogue.shelves(training)
        if steps:
            work.stage("Learning a policy with PPO")
            from recausal.interactive.learning import train_ppo

            learned = train_ppo(catalogue, training, shelves, steps, seed, work)
        work.stage("Comparing the policies")
        policies = policies_with(learned)
        practice, results = (
            showings(
                {name: Sessions(part, catalogue.sets, terms).play(each) for name, each in policies.items()},
                catalogue.sets,
            )
            for part in (shelves, catalogue.shelves(held_out))
        )
    chosen = "interest"
    for name, each in practice.items():
        leads = each.gain is not None and (each.gain.low or 0) > 0
        chosen = name if leads and float(each.reward) > float(practice[chosen].reward) else chosen
    findings = Findings(
        terms=terms,
        policies=results,
        chosen=chosen,
        training_users=len(training),
        held_out_users=held,
        steps=steps or 0,
        seed=seed,
        notes=notes,
    )
    return Pacing(findings, learned)


def environment(
    model: Recommender | str | PathLike[str],
    users: Any = None,
    *,
    turns: int = 30,
    fatigue: float | None = None,
    memory: float | None = None,
    category: str | None = None,
    seed: int = 0,
) -> "FatigueEnv":
    """The simulation of `cirs` as a Gymnasium environment, for a learner of your own.

    Episodes draw from `users`: by default up to 2,000 of the model's, picked by `seed`. The rest is as
    in `cirs`.
    """
    require_extra("The environment", "gymnasium")
    from recausal.interactive.gym_env import FatigueEnv

    model = as_model(model)
    catalogue = Catalogue(model, read_terms(model, turns, fatigue, memory, category))
    if users is None:
        rows = _shuffled_users(model, whole_number(option("seed"), seed, 0, 2**63 - 1))[
            : _most_users(catalogue)
        ]
    else:
        ids = read_ids(users, USER, model.roles, model.users).ids
        if not len(ids):
            raise InputError(f"{option('users')} is empty. Give ids, or leave it out.")
        if (rows := model.users.rows(ids)).min() < 0:
            raise InputError(f"The model does not know the user {ids[int(rows.argmin())]!r}. Leave it out.")
    return FatigueEnv(catalogue, rows, catalogue.shelves(rows))


def _shuffled_users(model: Recommender, seed: int) -> np.ndarray:
    state = model._state
    return np.random.default_rng(seed).permutation(
        np.flatnonzero(state.personal[: state.header.fitted_users])
    )


def _most_users(catalogue: Catalogue) -> int:
    places = catalogue.width * catalogue.terms.turns * catalogue.sets.shape[1]
    return int(np.clip(_MOST_PLACES // places, 100, _MOST_USERS))
