"""Training in blocks against training in memory, with this process as the pool."""

from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.parallel.pool import Pool
from recausal.training import train as entry
from recausal.training.sharded import blocks, training

ROWS = 3000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 330)  # ten blocks, so counts are merged in two rounds
    monkeypatch.setattr(blocks, "PIECE_ROWS", 1)
    monkeypatch.setattr(entry, "open_pool", lambda _: nullcontext(Pool()))


def log_of(shape):
    """With repeated pairs, tied times, and users and items that have no positive row."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(150, size=ROWS), (60 * rng.random(ROWS) ** 2).astype(int)
    taste = (user % 3 == item % 3) + rng.random(ROWS)
    good = (taste > 0.9) & (user > 25) & (item != 7)
    ids = {"user": 3 * user, "item": item}
    return pl.DataFrame(
        {
            "events": {"user": [f"u{each}" for each in user], "item": item.astype(np.int16), "note": taste},
            "plays": ids | {"plays": good * rng.integers(1, 9, ROWS)},
            "ratings": ids | {"rating": np.ceil(2.5 * taste)},
            "timed": ids | {"rating": np.ceil(2.5 * taste), "time": rng.integers(3, size=ROWS) / 2},
            "impressions": ids | {"click": good},
        }[shape]
    )


def folder_of(tmp_path, log):
    folder = tmp_path / "log"
    folder.mkdir()
    for number, part in enumerate([log[:40], log[40:50], log[50:]]):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def scores(model):
    return model.score_rows(*np.indices((len(model.users) + 1, len(model.items) + 1)).reshape(2, -1))


@pytest.mark.parametrize(
    ("shape", "method"),
    [
        *(("events", method) for method in ("wmf", "ips")),
        *(("plays", method) for method in ("wmf", "ips", "popular")),
        *(("ratings", method) for method in ("naive", "wmf", "ips")),
        ("timed", "naive"),
        *(("impressions", method) for method in ("naive", "wmf", "ips", "popular")),
    ],
)
def test_the_model_is_the_one_from_memory(tmp_path, shape, method):
    log = log_of(shape)
    folder, settings = folder_of(tmp_path, log), {} if method == "popular" else {"factors": 5}
    rc.train(folder, method=method, tune=False, ray="local", **settings).save(tmp_path / "model")
    ours, theirs = rc.load(tmp_path / "model"), rc.train(folder, method=method, tune=False, **settings)

    np.testing.assert_allclose(scores(ours), scores(theirs), atol=2e-3)
    for side in ("users", "items"):
        assert getattr(ours, side).ids().equals(getattr(theirs, side).ids(), check_dtypes=True)
    for part in (lambda s: s.seen, lambda s: s.logged, lambda s: s.inputs.ledgers and s.inputs.ledgers[0]):
        np.testing.assert_equal(*(part(m._state) and vars(part(m._state)) for m in (ours, theirs)))
    np.testing.assert_array_equal(ours._state.personal, theirs._state.personal)
    assert ours.notes == [*theirs.notes, "Fitted in blocks: 10 of users and 9 of items."]
    apart = {"record": {"notes", "weights"}, "loss": {"outcome_unit"}}
    assert ours._state.header.model_dump(exclude=apart) == theirs._state.header.model_dump(exclude=apart)
    if method == "ips":
        summaries = [
            m.record.weights.model_dump(exclude={"quantiles", "model"}, exclude_none=True)
            for m in (ours, theirs)
        ]
        assert summaries[0] == pytest.approx(summaries[1], rel=1e-5)
    history = log.filter(pl.col("user") == log["user"][0])
    lists = [model.recommend(history=history, k=3)["score"] for model in (ours, theirs)]
    np.testing.assert_allclose(*lists, atol=2e-3)


def test_tuning_takes_a_sample_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "TUNING_ROWS", 1500)
    model = rc.train(folder_of(tmp_path, log_of("ratings")), ray="local", trials=2, iterations=2)
    assert {each.method for each in model.record.tuning.candidates} == {"naive", "ips"}
    assert model.record.users == 150
    assert "within a sample of" in model.record.tuning.validation
    assert any("In memory, auto also tries" in note for note in model.notes)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"method": "dr"}, "method dr"),
        ({"method": "ips"}, "other propensities"),
        ({"item_features": pl.DataFrame({"item": range(60), "size": range(60)})}, "item_features"),
    ],
)
def test_what_blocks_cannot_do_is_done_in_memory(tmp_path, asked, reason):
    folder = folder_of(tmp_path, log_of("ratings").with_columns(exposure=1 / pl.col("rating")))
    with pytest.warns(UserWarning, match=reason):
        model = rc.train(folder, tune=False, ray="local", **asked)
    np.testing.assert_array_equal(scores(model), scores(rc.train(folder, tune=False, **asked)))


def test_the_kind_is_that_of_the_whole_log(tmp_path):
    log = log_of("impressions").with_columns(click=pl.col("click").cast(float))
    log[ROWS - 2, "click"] = 0.5
    assert rc.train(folder_of(tmp_path, log), tune=False, ray="local").kind == "ratings"


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("rating", "x", r"2\.parquet, row 2950, column 'rating'"),
        ("rating", "1,5", "has a comma"),
        ("opened", "0", "only 0 and 1 in 'opened'"),
    ],
)
def test_a_last_row_can_stop_the_run(tmp_path, column, value, message):
    log = log_of("events").with_columns(pl.Series(column, ["1"] * (ROWS - 1) + [value]))
    with pytest.raises(rc.InputError, match=message):
        rc.train(folder_of(tmp_path, log), tune=False, ray="local")


def test_a_folder_without_rows(tmp_path):
    log_of("events").clear().write_parquet(tmp_path / "0.parquet")
    with pytest.raises(rc.InputError, match="no rows"):
        rc.train(tmp_path, ray="local")
