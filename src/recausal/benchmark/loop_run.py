"""Retrains each method on what it showed, round after round, and resumes where an earlier run stopped."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from recausal.benchmark.entrants import AUTO, Entrant, line_up, plain_entrants, with_plain
from recausal.benchmark.fitting import automatic_job
from recausal.benchmark.loop_result import Loop
from recausal.benchmark.loop_rounds import OPENING_ROUNDS, ORACLE, RANDOM, Life, Rules, live, references
from recausal.benchmark.store import Heat, run_all
from recausal.benchmark.terms import Terms, seed_range, several
from recausal.errors import InputError, number_within, suggestion, whole_number
from recausal.parallel.local import workers
from recausal.report import progress as meters

METHODS = (AUTO, "ips", "dr")
_CORRECTIONS = ("selection", "popularity", "position", "nothing")
_MOST_EXPLORED = 0.5


def loop(
    methods: Any = None,
    *,
    rounds: int = 10,
    explore: float = 0.05,
    slots: int = 5,
    users: int = 200,
    items: int = 300,
    position: float = 0.0,
    conformity: float = 0.0,
    correct: str | None = None,
    backbones: Any = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 5,
    seed: int = 0,
    trials: int = 8,
    folds: int = 2,
    out: str | PathLike[str] | None = None,
    ray: str | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Loop:
    """What becomes of each method, and of its users, when it is retrained on its own recommendations.

    Args:
        methods: As in `run`. By default auto, ips and dr. The plain model, an oracle and a random policy
            always run.
        rounds: In each, a method is tuned and fitted on its own log, and shows every user `slots` new items.
        explore: The chance that a slot holds a random item instead. Those rows are the random sample.
        users, items, position, conformity: Of the world, as in `simulate.audience`.
        correct: What tuning aims at: selection, popularity, position or nothing. By default position if
            the world has that bias, or else selection.
        seeds, seed: The number of worlds, and the seed of the first.
        trials, folds: Each method's budget for tuning, in each round.
        out: A folder for the results. Finished worlds are kept there, and the same call resumes.

    The others are as in `run`.
    """
    terms = Terms(
        several(methods) or METHODS, several(backbones), settings or {}, trials, folds, out, ray, threads
    )
    correct = correct or ("position" if position else None)
    rules = _checked(
        Rules(rounds, slots, explore, users, items, position, conformity, correct, trials, folds)
    )
    worlds = seed_range(seeds, seed)
    with workers(threads), meters.progress(1, progress) as work:
        entrants = _entrants(terms, Life(rules, seed))
        outcomes = run_all(live, entrants, [Heat((rules, each)) for each in worlds], terms, work)
    lives = {name: [arrays for _, arrays in row] for name, row in outcomes.finished.items()}
    known = [references(rules, each) for each in worlds]
    lives |= {name: [each[name] for each in known] for name in (ORACLE, RANDOM)}
    result = Loop(rules, list(worlds), lives, outcomes.failures, outcomes.left_out)
    if out is not None:
        result.save(out)
    return result


def _checked(rules: Rules) -> Rules:
    for name, least in (("rounds", 1), ("slots", 1), ("users", 2), ("items", 1)):
        whole_number(name, getattr(rules, name), least)
    number_within("explore", rules.explore, 0, _MOST_EXPLORED)
    if (needed := (rules.rounds + OPENING_ROUNDS) * rules.slots) > rules.items:
        raise InputError(
            f"A user sees an item once, so these rounds need {needed:,} items, not {rules.items:,}. "
            "Give more items, or fewer rounds or slots."
        )
    if rules.correct is not None and rules.correct not in _CORRECTIONS:
        raise InputError(
            f"A loop cannot correct {rules.correct!r}. {suggestion(str(rules.correct), _CORRECTIONS)}"
        )
    if rules.correct == "position" and not rules.position:
        raise InputError(
            "This world has no position bias to correct. Give it one, as with position=1 (--position-bias 1)."
        )
    return rules


def _entrants(terms: Terms, life: Life) -> list[Entrant]:
    """The plain model comes first."""
    asked = line_up(terms.methods, terms.backbones, terms.settings)
    plain = automatic_job(life.given(), life.seed).line_up.plain
    if clash := next((each.name for each in asked if each.name in (ORACLE, RANDOM)), None):
        raise InputError(f"The name {clash!r} is taken. Give your entrant another `name`.")
    return with_plain(asked, plain_entrants(plain, terms.backbones, terms.settings), terms.settings)
