"""Turns each dial of the simulated suite, and runs one benchmark at each level."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

from recausal.benchmark.compete import compete
from recausal.benchmark.entrants import AUTO, line_up
from recausal.benchmark.leaderboard import Leaderboard
from recausal.benchmark.suite_result import Suite
from recausal.benchmark.terms import Terms, seed_range, several
from recausal.benchmark.worlds import DIALS, Dial, checked_level, find_dial
from recausal.errors import InputError
from recausal.parallel.pool import open_pool
from recausal.report import progress as meters


def suite(
    dials: str | Sequence[str] | None = None,
    levels: float | Sequence[float] = (0.0, 0.5, 1.0),
    methods: Any = None,
    *,
    backbones: Any = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 5,
    seed: int = 0,
    trials: int = 20,
    folds: int = 3,
    out: str | PathLike[str] | None = None,
    ray: str | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Suite:
    """Which method wins as each bias grows, in worlds whose truth is known.

    Args:
        dials: Any of selection, popularity, position, duration, clickbait, hidden-confounding and shift.
            By default, all.
        levels: From 0, which is no bias, to 1, which is strong.
        methods: As in `run`; "all" is every method that applies. By default `auto` and a few that were
            designed for the dial. The plain model always runs.
        seeds, seed: The number of worlds at each level, and the seed of the first.
        out: A folder for the results. Finished trials are kept there, and the same call resumes.

    The others are as in `run`.
    """
    chosen = {dial.name: dial for dial in map(find_dial, several(dials) or DIALS)}
    steps, worlds = sorted(set(map(checked_level, several(levels)))), seed_range(seeds, seed)
    if not steps:
        raise InputError("Give at least one level, from 0 to 1.")
    shared = Terms(
        several(methods), several(backbones), settings or {}, trials, folds, out, ray, threads, False
    )
    terms = {name: _terms_for(dial, shared) for name, dial in chosen.items()}
    boards: dict[str, dict[float, Leaderboard]] = {name: {} for name in chosen}
    # Ray starts once, and each benchmark joins it.
    with (
        nullcontext() if ray is None else open_pool(ray, threads),
        meters.progress(len(chosen) * len(steps), progress) as work,
    ):
        for name, dial in chosen.items():
            for level in steps:
                title = f"{name} at {level:g}"
                work.stage(f"Running {title}")
                splits = [dial.split(level, each) for each in worlds]
                boards[name][level] = compete(title, splits, dial.scoring, terms[name], own_users=True)
                work.advance()
    result = Suite(boards)
    if out is not None:
        result.save(out)
    return result


def _terms_for(dial: Dial, shared: Terms) -> Terms:
    methods = shared.methods or (AUTO, *dial.methods)
    entrants = line_up(methods, shared.backbones, shared.settings)
    told = {key: value for each in entrants for key, value in dial.settings.get(each.method, {}).items()}
    return replace(shared, methods=methods, settings={**told, **shared.settings})
