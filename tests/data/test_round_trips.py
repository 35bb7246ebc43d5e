"""Properties that cross files, ids, splits, metrics and saved models."""

from math import log2

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import recausal as rc
from recausal.data.tables import read_table, write_table

ODD = [
    "007",
    "7",
    "7.0",
    "1e5",
    "NA",
    "null",
    "-",
    "true",
    "=1+1",
    "<b>",
    "Total",
    "user",
    "2024-01-31",
    str(2**63),
]
ids = st.sampled_from(ODD) | st.text("07a é語😀,;|:\"'\\#{[\t\n", min_size=1, max_size=4).filter(
    lambda text: text == text.strip()
)
pairs = st.lists(st.tuples(ids, ids), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trips")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.parquet", "t.xlsx"])
@given(pairs)
@example([("a;b", "c"), ("d::e", "f|g")])
def test_any_ids_come_back_from_a_file_that_was_written(folder, name, rows):
    frame = pl.DataFrame(rows, ["user", "item"], orient="row")
    write_table(frame, folder / name)
    assert read_table(folder / name).frame.rows() == rows


@settings(max_examples=12)
@given(st.lists(ids, min_size=4, max_size=6, unique=True), st.sampled_from(["popular", "naive", "ease"]))
def test_a_saved_model_keeps_any_ids_and_saves_to_the_same_bytes(folder, names, method):
    rows = [(user, item) for u, user in enumerate(names) for i, item in enumerate(names) if (u + i) % 3]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    log = log.with_columns(rating=1 + np.arange(len(log)) % 5) if method == "naive" else log
    model = rc.train(log, method=method, tune=False)
    model.save(folder / "first")
    (loaded := rc.load(folder / "first")).save(folder / "second")
    assert (folder / "first").read_bytes() == (folder / "second").read_bytes()
    lists = loaded.recommend(names, k=9)
    assert lists.equals(model.recommend(names, k=9))
    assert set(lists.select("user", "item").rows()) == {(u, i) for u in names for i in names} - set(rows)


@given(st.integers(10, 60), st.floats(0.1, 0.9), st.sampled_from(["random", "time"]), st.integers(0, 9))
def test_a_split_holds_out_the_share_asked_for_and_keeps_the_order(count, share, by, seed):
    rng = np.random.default_rng(seed)
    log = pl.DataFrame(
        {"user": rng.integers(5, size=count), "item": range(count), "time": rng.permutation(count)}
    )
    train, test = rc.split(log, test=share, by=by, seed=seed)
    assert abs(len(test) - share * count) <= 1
    assert train["item"].is_sorted()
    assert test["item"].is_sorted()
    assert test.equals(rc.split(log, test=share, by=by, seed=seed)[1])


@settings(max_examples=20)
@given(st.lists(st.booleans(), min_size=1, max_size=9), st.integers(1, 10), st.randoms(use_true_random=False))
def test_metrics_follow_their_definitions_in_any_order_and_on_any_scale(ranked, k, random):
    ranked = [*ranked, True, False]
    gain = sum(liked / log2(2 + place) for place, liked in enumerate(ranked[:k]))
    best = sum(1 / log2(2 + place) for place in range(min(k, sum(ranked))))
    right = sum(one and not other for at, one in enumerate(ranked) for other in ranked[at:])
    expected = {f"ndcg@{k}": gain / best, "uauc": right / (sum(ranked) * ranked.count(False))}
    order = np.array(random.sample(range(len(ranked)), len(ranked)))
    test = pl.DataFrame({"user": "ann", "item": order, "click": np.array(ranked)[order]})
    test = pl.concat([test.with_columns(user=pl.lit(f"u{copy}")) for copy in range(6)])
    for score in (-pl.col("item"), 1e9 - pl.col("item") * 1e-3, (-30.0 * pl.col("item")).exp()):
        found = rc.evaluate(
            test.select("user", "item", score=score), test, metrics=list(expected), among="test"
        )
        assert {name: found[name].value for name in expected} == pytest.approx(expected)
