"""Simulated audits, and the size at which they mostly find a change."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from recausal.audit.detection.robust import robust_test
from recausal.audit.reading.panel import Panel, build_panel
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import read_sightings
from recausal.audit.surrogate.linear import fit_linear
from recausal.errors import InputError
from recausal.report.progress import progress
from recausal.simulate.rankers import ranked_lists
from recausal.stats.estimate import Estimate

FEWEST, _SCOUTS = 5, 6

World = Callable[[int, np.random.Generator], Panel]  # both episodes, with that many trajectories each


def paper_world(toxicity: float, noise: float, drift: bool) -> World:
    def world(count: int, rng: np.random.Generator) -> Panel:
        first, second = rng.integers(2**62, size=2).tolist()
        tables = {
            "before": ranked_lists(count, noise=noise, seed=first),
            "after": ranked_lists(count, toxicity=toxicity, noise=noise, drift=drift, seed=second),
        }
        roles = dict.fromkeys(["position", "time", "item", "where"]) | {
            "shown": "shown",
            "cluster": "trajectory",
        }
        request = Request.of("plan", tables, ["pop", "tox", "profit"], "list_id", None, {}, **roles)
        return build_panel(request, read_sightings(request))

    return world


def pilot_world(pilot: Panel, target: int, change: float) -> World:
    """Draws the pilot's clusters again and ranks them by its surrogate, with noise to match.

    That noise is fresh in every list, whereas what a real surrogate misses about an item persists. The
    change is made smaller by as much as that inflates the pilot's standard errors.
    """
    linear = fit_linear(pilot)
    terms = pilot.lists.centred(linear.terms)
    score = terms @ linear.fit.weights
    along = score @ terms[:, target] / max(score @ score, 1e-150)
    turn = np.eye(len(pilot.columns))[target] - along * linear.fit.weights
    if (terms @ turn).std() < 0.02:
        raise InputError(
            f"The ranker follows {pilot.columns[target].name!r} alone, so more of it would change no list."
        )
    sandwich = linear.sandwich
    change /= np.sqrt(max(1.0, (turn @ sandwich.covariance @ turn) / (turn @ sandwich.inverse @ turn)))
    weights = [
        linear.fit.weights,
        np.cos(change) * linear.fit.weights + np.sin(change) * score.std() * turn / (terms @ turn).std(),
    ]
    members = np.split(np.argsort(pilot.cluster, kind="stable"), np.bincount(pilot.cluster).cumsum()[:-1])
    smooth = np.array([not column.is_flag for column in pilot.columns])

    def world(count: int, rng: np.random.Generator) -> Panel:
        drawn = [members[number] for number in rng.integers(len(members), size=2 * count)]
        cluster = np.repeat(np.arange(2 * count), [len(each) for each in drawn])
        panel = replace(pilot.take(np.concatenate(drawn)), cluster=cluster, episode=cluster // count)
        lists = panel.lists
        # A cluster drawn twice must not repeat its near ties.
        design = panel.design * (
            1
            + 0.03
            * smooth
            * rng.normal(size=panel.design.shape)
            * np.minimum(pilot.spread / np.abs(pilot.design).mean(axis=0), 1)
        )
        scores = np.einsum("ij,ij->i", design / pilot.spread, lists.spread(np.array(weights)[panel.episode]))
        if not linear.separated:
            scores += (rng.gumbel if lists.ranked else rng.logistic)(size=lists.rows)
        return replace(panel, design=design[np.lexsort((-scores, lists.spread(np.arange(len(lists)))))])

    return world


def simulate(
    world: World, most: int, power: float, alpha: float, runs: int, seed: int
) -> dict[int, list[bool]]:
    """Double the size until the change is mostly found, then spend `runs` around the likely answer."""
    rng, outcomes, size = np.random.default_rng(seed), dict[int, list[bool]](), 2 * FEWEST
    with progress(runs + 5 * _SCOUTS) as work:
        work.stage("Simulating audits")

        def found(size: int, times: int) -> float:
            for _ in range(times):
                p_value = robust_test(world(size, rng), alpha, sizes=False).p_value
                outcomes.setdefault(size, []).append(p_value is not None and p_value <= alpha)
                work.advance()
            return float(np.mean(outcomes[size]))

        while found(size, _SCOUTS) < 0.8 and size < most:
            size = min(2 * size, most)
        if np.mean(outcomes[size]) >= 0.3:
            for factor in (0.7, 1.2, 0.85, 1.1, 1.0):
                guess = needed(outcomes, power).value or size
                found(int(np.clip(round(factor * guess), FEWEST, most)), runs // 5)
    return outcomes


def needed(outcomes: dict[int, list[bool]], power: float) -> Estimate:
    """Where a logistic curve in log size reaches `power`. A weak prior on its slope steadies few runs."""
    sizes = np.array(sorted(outcomes))
    hits, runs = (np.array([count(outcomes[size]) for size in sizes]) for count in (sum, len))
    if hits[-1] < 0.3 * runs[-1]:
        return Estimate.cannot_tell(f"it takes well over {sizes[-1]:,}, the most that is simulated")
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes) - np.average(np.log(sizes), weights=runs)])
    prior, precision = np.array([logit(power), 3.0]), np.diag([0.1, 1.0])
    line = prior.copy()
    for _ in range(100):
        chance = expit(design @ line)
        curvature = design.T * (runs * chance * (1 - chance)) @ design + precision
        line += np.clip(
            np.linalg.solve(curvature, design.T @ (hits - runs * chance) - precision @ (line - prior)),
            -0.5,
            0.5,
        )
    offset = (logit(power) - line[0]) / max(line[1], 0.5)
    error = np.sqrt([1, offset] @ np.linalg.solve(curvature, [1, offset])) / max(line[1], 0.5)
    middle = offset + np.log(sizes[0]) - design[0, 1]
    return Estimate(value=middle, low=middle - 1.96 * error, high=middle + 1.96 * error).map(
        lambda log: max(np.exp(log), FEWEST)
    )
