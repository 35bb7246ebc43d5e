import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recausal as rc
from recausal.benchmark.dividing import splits_under
from recausal.benchmark.protocols import PROTOCOLS
from recausal.benchmark.splits import Given
from recausal.benchmark.standings import Runs

QUICK = {"seeds": 1, "trials": 1, "folds": 1, "threads": 1, "progress": False, "methods": ["popular"]}
PAIR = ["user", "item"]


@pytest.fixture(scope="module")
def shop():
    return rc.simulate.shop(users=100, items=60, rows_per_user=15, random_rows=1000)


def split_of(protocol, log, random=None, seed=0, **options):
    splits, _ = splits_under(
        PROTOCOLS[protocol], Given(log, random, options=options), None, range(seed, seed + 1), None
    )
    return splits[0].given, splits[0].test.frame


@given(st.integers(0, 50), st.sampled_from([None, "popularity"]))
def test_a_log_is_divided_by_pair_and_nothing_is_lost(seed, correct):
    rng = np.random.default_rng(seed)
    log = pl.DataFrame({"user": rng.integers(0, 30, 300), "item": rng.integers(0, 12, 300)})
    kept, test = split_of("standard", log, seed=seed, correct=correct)
    assert pl.concat([kept.log.frame, test]).sort(PAIR).equals(log.sort(PAIR))
    assert test.join(kept.log.frame, on=PAIR).is_empty()
    if correct:
        assert test.unique()["item"].value_counts()["count"].n_unique() == 1


def test_a_log_with_times_is_tested_on_its_end(shop):
    kept, test = split_of(
        "standard", shop.log.sample(fraction=1, shuffle=True, seed=0).with_row_index("time")
    )
    assert kept.log.frame["time"].max() < test["time"].min()
    assert len(test) == pytest.approx(0.2 * len(shop.log), abs=1)
    assert kept.options["correct"] == "nothing"


@pytest.mark.parametrize(
    ("name", "share", "stars"), [("cvib", 50, 3), ("autodebias", 100, 4), ("mrdr", 0, 4)]
)
def test_presets_give_their_share_and_cut_their_labels(shop, name, share, stars):
    kept, test = split_of(name, shop.log, shop.random)
    assert (len(kept.random or ()), len(test)) == (share, 1000 - share)
    assert kept.log.frame["rating"].equals((shop.log["rating"] >= stars).cast(pl.Int8))


def test_idcf_gives_whole_users(shop):
    kept, test = split_of("idcf", shop.log, shop.random)
    assert kept.random.frame["user"].n_unique() == 30
    assert test.join(kept.random.frame, on="user").is_empty()


def test_cvib_scores_a_user_without_a_positive_as_perfect(shop):
    _, test = split_of("cvib", shop.log, shop.random)
    board = rc.benchmark.run(shop.log, shop.random, protocol="cvib", metrics=["ndcg@5"], **QUICK)
    kept = pl.concat([shop.log, shop.random.join(test, on=PAIR, how="anti")])
    counts = kept.group_by("item").agg(score=(pl.col("rating") >= 3).sum())
    liking = rc.evaluate(test.select(PAIR).join(counts, on="item"), test, metrics=["ndcg@5"])["ndcg@5"].value
    share = test.group_by("user").agg(pl.col("rating").max())["rating"].mean()
    assert share < 1
    assert board["popular"].metrics["ndcg@5"].value == pytest.approx(share * liking + 1 - share)
    assert board.setting.test_rows == 950


def test_rd_keeps_users_with_both_classes_and_dib_ranks_everything(shop):
    _, test = split_of("rd", shop.log, shop.random)
    mixed = test.group_by("user").agg(pl.col("rating").n_unique())["rating"] == 2
    assert (
        rc.benchmark.run(shop.log, shop.random, protocol="rd", **QUICK).setting.test_users
        == mixed.sum()
        < 100
    )
    setting = rc.benchmark.run(shop.log, shop.random, protocol="dib", **QUICK).setting
    assert (setting.kind, setting.scoring.among, setting.rows) == (
        "events",
        "all",
        (shop.log["rating"] >= 4).sum(),
    )


def test_the_goal_decides_what_a_positive_is():
    rng = np.random.default_rng(0)
    item = rng.integers(0, 50, 4000)
    length, click = 10.0 + item, rng.random(4000) < 0.5
    log = pl.DataFrame({"user": rng.integers(0, 200, 4000), "item": item, "duration": length})
    _, test = split_of("standard", log.with_columns(watch_time=length * rng.random(4000)), correct="duration")
    shares = test.group_by(pl.col("duration") > 35).agg(pl.col("watch_time").mean())["watch_time"]
    assert shares.to_numpy() == pytest.approx([0.3, 0.3], abs=0.03)
    log = log.with_columns(click=click.astype(int), like=(click & (item < 20)).astype(int))
    _, test = split_of("standard", log, correct="clickbait")
    assert test["click"].to_list() == test["like"].to_list()


@pytest.mark.parametrize(
    ("seeds", "seed_spread", "own_users"), [(3, 0, False), (3, 0.3, False), (5, 0.3, True)]
)
def test_intervals_cover_over_users_and_seeds(seeds, seed_spread, own_users):
    rng, users, missed, widths = np.random.default_rng(0), 60, 0, []
    for _ in range(600):
        tastes = rng.normal(size=(seeds if own_users else 1, users))
        values = tastes + rng.normal(0, seed_spread, (seeds, 1)) + rng.normal(size=(seeds, users))
        pulls = (values - values.mean(axis=1, keepdims=True)) / users
        if own_users:
            pulls = np.hstack([pulls * (np.arange(seeds) == seed)[:, None] for seed in range(seeds)])
        found = Runs(values.mean(axis=1), pulls, pulls.shape[1]).pooled().estimate()
        missed += found.excludes(0)
        widths.append(found.high - found.low)
    spread = np.sqrt(1 / (users * (seeds if own_users else 1)) + 1 / (users * seeds) + seed_spread**2 / seeds)
    assert missed / 600 < 0.08
    assert np.median(widths) < 1.5 * 2 * 1.96 * spread
