"""Causal distillation: a student learns from teachers' labels, with the history's back door shut.

Each teacher is fitted to one group of users, and then encodes everyone. Events that none of them saw are
regressed on their scores and on the history's own. The label puts the average user's history in place of
one's own, which is the front-door sum. Zhang et al., TKDE 2023.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.baselines.wmf import WMF, event_loss
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import EventSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.factors import Factors, padded
from recausal.models.objective import Rows

_HELD_OUT = 0.2  # of the cells, to weigh the teachers on
_MOST_HELD_OUT = 20_000
_TEACHER_SWEEPS = 0.5


class CausalDSettings(EventSettings):
    teachers: Annotated[int, Field(ge=1, le=64)] = 4
    distillation: Annotated[float, Field(ge=0, le=1), Tuned(0.02, 1)] = 0.2
    front_door: bool = True  # without it, the student learns from a plain ensemble


def activity_groups(rows: Rows, count: int) -> np.ndarray:
    """Each user's group, from the least active to the most. The groups have about equally many rows."""
    order = np.argsort(activity := rows.cells_per_user, kind="stable")
    before, group = activity[order].cumsum() - activity[order], np.empty(rows.user_count, int)
    group[order] = before * count // activity.sum()
    return group


def blend(events: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The shares of the columns, none negative, whose sum best tells rows of `events` from `others`."""
    from scipy.optimize import nnls

    scores, shares = np.vstack([events, others], dtype=np.float64), np.zeros(events.shape[1])
    if len(events):
        shares = nnls(scores - scores.mean(axis=0), np.repeat([0.5, -0.5], [len(events), len(others)]))[0]
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def label_of(history: Dot, teachers: list[Dot], shares: np.ndarray, *, front_door: bool) -> Factors:
    counts = len(np.asarray(history.users)), len(np.asarray(history.items))
    if front_door:
        history = Dot(1.0, history.items @ np.mean(history.users, axis=0))
    return compose(counts, [[each] for each in (history, *teachers)], list(shares)).factors


def fit(data: TrainingSet, settings: CausalDSettings) -> Fit:
    from recausal.models.least_squares import solve_users

    loss = event_loss(data, settings)
    rng, events = np.random.default_rng(data.seed), data.rows.take(data.liked)
    # A cell's rows stay together, or a repeat would reward the models that remember most.
    cell = np.unique(events.user.astype(np.int64) * events.item_count + events.item, return_inverse=True)[1]
    is_held = rng.permutation(cell.max() + 1)[cell] < int(min(_HELD_OUT * cell.max(), _MOST_HELD_OUT))
    held, past = events.take(is_held), events.take(~is_held)
    strength = None if data.outcome is None else data.outcome[data.liked][~is_held]

    whole, group = loss.objective(past, strength), activity_groups(past, settings.teachers)[past.user]
    models = [data.nuisance(whole, settings, _TEACHER_SWEEPS)]
    for own in (group == each for each in np.unique(group)):
        part = loss.objective(past.take(own), None if strength is None else strength[own])
        teacher = data.nuisance(
            part, settings, _TEACHER_SWEEPS, factors=-(-settings.factors // 2), user_features=None
        )
        everyone = solve_users(whole, teacher, padded(past.user_count, teacher.rank))
        models.append(replace(teacher, factors=replace(teacher.factors, users=everyone)))

    scores = (
        np.column_stack([model.factors.score(held.user, item) for model in models])
        for item in (held.item, rng.integers(held.item_count, size=len(held), dtype=np.int32))
    )
    history, *teachers = (Dot(*vectors_of(model)) for model in models)
    label = label_of(
        history, teachers, settings.distillation * blend(*scores), front_door=settings.front_door
    )
    return Fit(
        data.solve(replace(loss.objective(data.rows, data.outcome), pseudo_label=label), settings), loss
    )


CAUSALD = Method(
    "causald",
    "mediator",
    fit,
    CausalDSettings,
    idea="A student learns front-door labels from teachers fitted to groups of users.",
    assumes="A history acts on the next event only through its encoding, which differs between groups.",
    reference="Zhang et al., TKDE 2023",
    corrects="a hidden cause of both the history and the next event",
    fidelity="a reduction by least squares: factor teachers for groups by activity, histories without order, "
    "one linear blend in place of attention and a network, and only labels distilled, on unlogged cells",
    kinds=EVERY_KIND,
    target="order",
    graph="hidden -> history -> encoding -> click; hidden -> click",
    hints=WMF.hints,
)
METHODS = (CAUSALD,)
