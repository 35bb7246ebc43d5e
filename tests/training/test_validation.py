"""The division of the data, and the judges."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

import recausal as rc
from recausal.data.log import read_log
from recausal.data.random_sample import read_random
from recausal.models.factors import Factors, stacked
from recausal.training.dividing import divided
from recausal.training.evidence import Evidence
from recausal.training.folds import CHECK, HeldOut, divide
from recausal.training.job import read_job
from recausal.training.judges import DiscountedHits, RankCorrelation
from recausal.training.request import read_request
from recausal.training.rescaling import Rescaling


def evidence(log, random=None, seed=0):
    logs = (read_log(log), None) if random is None else read_random(random, read_log(log), None)
    return Evidence(*logs, None, None, seed)


def cells(user, item):
    return set(zip(user.tolist(), item.tolist(), strict=True))


def held_out(user, item, outcome, is_random=False):
    count = len(outcome)
    return HeldOut(
        np.asarray(user),
        np.asarray(item),
        np.asarray(outcome),
        np.ones(count),
        np.full(count, is_random),
        np.arange(count),
    )


@given(st.integers(0, 1000), st.booleans())
def test_no_model_sees_a_pair_that_it_is_judged_or_checked_on(seed, timed):
    world = rc.simulate.shop(30, 20, rows_per_user=8, random_rows=200, seed=seed)
    log = (
        world.log.with_columns(time=np.random.default_rng(seed).permutation(len(world.log)))
        if timed
        else world.log
    )
    division = divide(evidence(log, world.random, seed))
    tables = ((division.evidence.log, division.part), (division.evidence.random, division.random_part))
    assert division.by_time == timed
    for part in (*range(division.folds), CHECK):
        rows = division.training_set(part).rows
        for table, parts in tables:
            unseen = np.isin(parts, (part, CHECK))
            assert not cells(rows.user, rows.item) & cells(table.user[unseen], table.item[unseen])


def test_with_a_time_every_part_is_later_than_its_training_rows():
    log = rc.simulate.shop(30, 40, rows_per_user=20).log
    log = log.with_columns(time=1_700_000_001 + np.random.default_rng(0).permutation(len(log)))
    division = divide(evidence(log))
    time = division.evidence.log.time
    for part in (*range(division.folds), CHECK):
        assert time[division.training_set(part).kept].max() < time[division.part == part].min()
    assert not divide(evidence(log.with_columns(time=pl.col("time") % 2))).by_time


def test_the_checks_rows_cannot_sway_the_choice():
    world = rc.simulate.shop(120, 60, rows_per_user=15)
    division = divide(evidence(world.log, world.random))
    log, random = (
        table.with_columns(rating=np.where(part == CHECK, 6 - table["rating"], table["rating"]))
        for table, part in ((world.log, division.part), (world.random, division.random_part))
    )
    honest, flipped = (
        rc.train(*tables, trials=4).record for tables in ((world.log, world.random), (log, random))
    )
    assert (honest.tuning.candidates, honest.settings) == (flipped.tuning.candidates, flipped.settings)
    assert flipped.tuning.comparisons[0].model.value > 1.5 * honest.tuning.comparisons[0].model.value


def test_rank_correlation_is_spearmans():
    rng = np.random.default_rng(0)
    outcome = rng.integers(1, 6, 200)
    score = outcome + rng.normal(0, 2, 200)
    losses = RankCorrelation().losses(score, held_out(range(200), range(200), outcome))
    assert -losses.mean() == pytest.approx(spearmanr(score, outcome).statistic)


def test_discounted_hits_by_hand():
    seen = evidence(pl.DataFrame({"user": [0, 1, 1, 1], "item": [0, 1, 2, 3]})).training_set()
    model = Factors(stacked(np.ones((2, 1))), stacked(np.array([[4.0], [3], [2], [1]])))
    judge = DiscountedHits(repeat=False)
    held = judge.usable(seen, held_out([0, 0, 0, 1], [0, 1, 3, 0], [1, 1, 1, 1]))
    assert judge.observe(model, seen, held).tolist() == [1, 0.5, 1]  # ranks 1, 3 and 1; a repeat is dropped
    assert held.weight.tolist() == [0.5, 0.5, 1]


def test_rescaling_takes_its_level_from_the_random_rows():
    rng = np.random.default_rng(0)
    predicted = rng.normal(3, 1, 3000)
    outcome = 1.4 * predicted + rng.normal(0, 0.5, 3000) - np.repeat([1, 2], [2700, 300])
    ids = np.arange(3000)
    held = HeldOut(ids, ids, outcome, np.ones(3000), ids >= 2700, ids)
    rescaling = Rescaling.fit(predicted, held)
    assert (rescaling.slope, rescaling.intercept, rescaling.logged_intercept) == pytest.approx(
        (1.4, -2, -1), abs=0.1
    )
    assert Rescaling.fit(-predicted, held).slope > 0


def test_the_checks_clicks_cannot_sway_the_examination_curve():
    log = rc.simulate.searches(150).log.sort("user", "item")
    checked = divide(evidence(log)).part == CHECK
    flipped = log.with_columns(click=np.where(checked, log["position"] > 5, log["click"]))
    first, second = (rc.train(each, method="pbm", trials=2).record.tuning for each in (log, flipped))
    assert first.candidates == second.candidates


def test_the_next_events_are_judged_on_short_slices_at_the_logs_end():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"user": np.arange(120_000) // 20, "item": np.arange(120_000) % 50})
    log = log.with_columns(time=1_700_000_001 + rng.permutation(len(log)))
    job = read_job(read_request("auto", None, "auto", "nothing", {}, {}), log, {}, {}, {})
    division, time = divided(job.evidence, job.line_up, None), job.evidence.log.time
    in_order = division.part[np.argsort(time)]
    assert in_order.tolist() == [-1] * 108_000 + np.repeat([0, 1, 2, CHECK], 3000).tolist()
    assert len(division.training_set(1).rows) == 111_000
