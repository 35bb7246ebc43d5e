"""Tunes the plain model and its challengers. The plain model never has the smaller budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.methods.method import Method
from recausal.models.record import Candidate
from recausal.parallel.pool import Pool
from recausal.report.progress import Progress
from recausal.training.candidates import LineUp
from recausal.training.folds import Division
from recausal.training.search import Search
from recausal.training.trials import Trials
from recausal.training.validation import Trial, Validation

SAMPLE_ROWS = 300_000  # a log of more than twice this is tuned on a sample of its users
_FULL_SIZE_TRIALS = 6
_GRADIENT_TRIALS = 8
_LAST_ROUND = 3


@dataclass(frozen=True)
class Standings:
    validation: Validation
    plain: Trial  # at its best, rescaled if the validation rescales
    plain_raw: Trial  # at its best as it is
    challenger: Trial | None
    candidates: list[Candidate]
    sampled_rows: int | None

    def challenger_wins(self) -> bool:
        """Only by more than a standard error: the best of several is ahead by chance too."""
        if self.challenger is None:
            return False
        ours, theirs = (self.validation.losses(trial.observed) for trial in (self.challenger, self.plain))
        gap = self.validation.judge.difference(ours, theirs, self.validation.held)
        if gap.value is None or gap.low is None or gap.high is None:
            return False
        return self.challenger.loss < self.plain.loss and abs(gap.value) > (gap.high - gap.low) / 4


def tune_alone(
    validation: Validation,
    method: Method,
    fixed: Mapping[str, Any],
    trials: int | None,
    work: Progress,
    pool: Pool,
) -> Standings:
    """`trials` different settings, if it has so many: half from all over, and half around the best."""
    work.total = trials = trials or _usual_trials(validation, method)
    search, runner = Search(method, fixed, validation), Trials(validation, pool, work)
    wide = min(trials, max(trials - trials // 2, 1 + len(method.hints)))
    runner.run(search.explore(wide, {}, 1.0, _seed(validation, 0)))
    for number in range(1, _LAST_ROUND + 1):  # a round falls short if it comes upon settings twice
        if left := trials - len(search.losses):
            runner.run(
                search.explore(left + 1, dict(search.leader.settings), 0.25, _seed(validation, number))
            )
    assert search.best_raw is not None
    return Standings(validation, search.leader, search.best_raw, None, [_candidate(search)], None)


def hold_contest(
    validation: Validation,
    line_up: LineUp,
    fixed: Mapping[str, Any],
    trials: int | None,
    work: Progress,
    pool: Pool,
) -> Standings:
    """All start from the plain model's tuned settings; then ever fewer get another round."""
    plain, challengers = line_up.plain, line_up.challengers
    sample = _sample_of_users(validation.division)
    trials = trials or _usual_trials(validation, plain)
    # Trials, challengers still in the race, and how far settings may move, as a share of their range.
    rounds = [(max(trials // 5, 3), len(challengers), 0.1), (trials // 2, 2 if sample is None else 1, 0.25)]
    rounds += [(trials // 2, 1, 0.1)] * (sample is None)
    if plain.solver != "gradient" and any(method.solver == "gradient" for method in challengers):
        rounds = [(min(count, _GRADIENT_TRIALS), left, reach) for count, left, reach in rounds]
    work.total = 2 + trials + len(challengers) + _FULL_SIZE_TRIALS * (sample is not None)
    work.total += sum(max(count - 1, 0) * (1 + min(left, len(challengers))) for count, left, _ in rounds)

    tuning, held_still = validation, {}
    if sample is not None:
        tuning = validation.on(sample)
        if "factors" in plain.settings.model_fields:  # a sample supports fewer factors than the whole log
            held_still["factors"] = plain.settings.model_fields["factors"].default
    base = Search(plain, held_still | line_up.for_plain(fixed), tuning)
    others = [Search(method, {**held_still, **fixed}, tuning) for method in challengers]
    runner = Trials(tuning, pool, work)
    runner.run(base.explore(trials, {}, 1.0, _seed(validation, 0)))
    tuned = dict(base.leader.settings)

    def start_of(search: Search) -> dict[str, Any]:
        shared = {key: tuned[key] for key in plain.shared_with(search.method)}
        return dict(search.best.settings) if search.best else shared

    for number, (count, left, reach) in enumerate(rounds, 1):
        seed = _seed(validation, number)
        runner.run(*(each.explore(count, start_of(each), reach, seed) for each in (base, *others[:left])))
        others.sort(key=lambda search: search.leader.loss)
    candidates = [_candidate(search) for search in (base, *others)]

    rival = others[0] if others else None
    if sample is not None:
        base, rival = _at_full_size(Trials(validation, pool, work), base, rival, line_up, fixed)
    assert base.best_raw is not None
    sampled_rows = None if sample is None else len(sample.evidence.log)
    return Standings(
        validation, base.leader, base.best_raw, rival.leader if rival else None, candidates, sampled_rows
    )


def _usual_trials(validation: Validation, method: Method) -> int:
    if method.solver == "gradient":
        return _GRADIENT_TRIALS
    return 30 if len(validation.division.evidence.log) < 50_000 else 12


def _seed(validation: Validation, round_: int) -> int:
    return (validation.division.evidence.seed * (_LAST_ROUND + 1) + round_) % 2**32


def _at_full_size(
    runner: Trials, base: Search, rival: Search | None, line_up: LineUp, fixed: Mapping[str, Any]
) -> tuple[Search, Search | None]:
    """More rows support more factors and other shrinkage. The rival follows the plain model's steps."""
    full = Search(base.method, line_up.for_plain(fixed), runner.validation)
    sampled = dict(base.leader.settings)
    runner.run(full.attempt(sampled))

    def improves(name: str, value: float) -> bool:
        before = full.leader.loss
        runner.run(full.attempt(dict(full.leader.settings) | {name: value}))
        return full.leader.loss < before

    if "factors" in sampled:
        if not improves("regularization", sampled["regularization"] / 1.4):
            improves("regularization", sampled["regularization"] * 1.4)
        lanes = 2 * base.method.predicts_outcome  # taken by the biases
        if not improves("factors", max((sampled["factors"] - lanes) // 2, 1)):
            improves("factors", 2 * sampled["factors"] + lanes)
    if rival is None:
        return full, None
    values, settled = dict(rival.leader.settings), dict(full.leader.settings)
    if "factors" in values and "factors" in settled:
        values["factors"] = settled["factors"]
    if "regularization" in base.method.shared_with(rival.method):
        values["regularization"] *= settled["regularization"] / sampled["regularization"]
    rival = Search(rival.method, fixed, runner.validation)
    runner.run(rival.attempt(values))
    return full, rival


def _sample_of_users(division: Division) -> Division | None:
    log, random = division.evidence.log, division.evidence.random
    if len(log) <= 2 * SAMPLE_ROWS:
        return None
    rows = np.bincount(log.user, minlength=len(log.users))
    order = np.random.default_rng([division.evidence.seed, 2]).permutation(
        np.flatnonzero(rows < SAMPLE_ROWS / 20)
    )
    if random is not None:  # random rows are scarce, so their users come first
        order = order[np.argsort(~np.isin(order, random.user), kind="stable")]
    chosen = np.zeros(len(rows), bool)
    chosen[order[rows[order].cumsum() <= SAMPLE_ROWS]] = True
    return division.of_users(chosen) if rows[chosen].sum() > SAMPLE_ROWS / 4 else None


def _candidate(search: Search) -> Candidate:
    validation, best = search.validation, search.leader
    score = validation.judge.score(validation.losses(best.observed), validation.held)
    return Candidate(
        method=search.method.label,
        trials=len(search.losses),
        score=score,
        settings=best.final_settings.recorded(),
    )
