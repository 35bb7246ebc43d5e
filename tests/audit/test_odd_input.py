"""Small or odd logs get a sentence that is true of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import recausal as rc
from recausal.audit.detection.scan import Placebo
from recausal.audit.explanation import gains
from recausal.report.blocks import Lines

FEATURES = ["pop", "tox", "profit"]
BEFORE = rc.simulate.ranked_lists(20, noise=0.5, steps=3)
AFTER = rc.simulate.ranked_lists(20, noise=0.5, steps=3, toxicity=4, seed=1)
BOTH = pl.concat([BEFORE, AFTER.with_columns(pl.col("trajectory", "list_id", "item") + 1000)]).with_columns(
    late=pl.col("list_id") >= 1000, time=1_700_000_000 + 3600 * pl.col("list_id")
)


@pytest.fixture
def shop():
    """Three shown items a list, and the catalogue that they came from."""
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"item": range(40), "x": rng.normal(size=40)})
    top = np.argsort(-items["x"].to_numpy() - rng.gumbel(size=(60, 40)), axis=1)[:, 2::-1]
    lists = {"list_id": np.repeat(range(60), 3), "item": top.ravel(), "position": [3, 2, 1] * 60}
    return pl.DataFrame(lists), items


def test_where_filters_the_log_before_the_catalogue_is_joined(shop):
    lists, items = shop
    fit = rc.audit.fit(lists, "x", catalogue=items, where="position <= 2")
    assert fit.excluded == {"filtered out by: position <= 2": 60}
    assert fit.weights == rc.audit.fit(lists.filter(pl.col("position") <= 2), "x", catalogue=items).weights
    used = rc.audit.fit(lists, "x", catalogue=items, where="item >= 10").to_dict()
    assert used["rows"] == 30 * used["lists"]
    with pytest.raises(rc.InputError, match="'position' is not in catalogue"):
        rc.audit.fit(lists, "x", catalogue=items, where="position <= 2 and x > 0")
    with pytest.raises(rc.InputError, match="lists with catalogue has no column 'y'"):
        rc.audit.fit(lists, "y", catalogue=items)


def test_signed_numbers_are_never_a_category(shop, tmp_path):
    (lists, items), path = shop, tmp_path / "items.csv"
    text = pl.col("x").cast(pl.String)
    items.with_columns(text.str.replace("-", "\N{MINUS SIGN}")).write_csv(path)
    assert (
        rc.audit.fit(lists, "x", catalogue=path).weights == rc.audit.fit(lists, "x", catalogue=items).weights
    )
    for spelling in ("($1)", "$1-"):
        items.with_columns(text.str.replace("-(.*)", spelling)).write_csv(path)
        assert (
            rc.audit.fit(lists, "x", catalogue=path).weights
            == rc.audit.fit(lists, "x", catalogue=items).weights
        )


def test_two_tables_may_type_their_ids_differently_or_lack_some():
    ids = pl.col("trajectory", "item")
    other = rc.audit.change(
        BEFORE.with_columns(ids.cast(float)), AFTER.with_columns(ids.cast(str).cast(pl.Categorical)), FEATURES
    )
    assert other.p_value == rc.audit.change(BEFORE, AFTER, FEATURES).p_value
    notes = rc.audit.change(BEFORE.drop("trajectory"), AFTER, FEATURES).notes
    assert any("cluster, so it is not used" in note for note in notes)


@pytest.mark.parametrize("at", [np.datetime64("2023-12-01T11:00"), "2023-12-01T20:00+09:00", 1_701_428_400])
def test_times_of_any_kind_cut_alike(at):
    result = rc.audit.change(BOTH, features=FEATURES, at=at)
    assert result.episodes == ["before 2023-12-01 11:00", "since 2023-12-01 11:00"]
    assert any("UTC" in note for note in result.notes)


@pytest.mark.parametrize(
    ("by", "second"),
    [
        ("late", "with late"),
        ("list_id >= 1000 and trajectory >= 1000 AS new", "with new"),
        ("list_id >= 1000 and trajectory >= 1000", "with the condition"),
        ("floor(list_id / 1000) AS era", "with era=1"),
    ],
)
def test_episodes_have_short_names(by, second):
    assert f"and those {second};" in rc.audit.change(BOTH, features=FEATURES, by=by).conclusion()


def test_a_verdict_says_what_it_could_not_test():
    def conclusion(lists, features):
        return rc.audit.change(lists, features=features, by="late").conclusion()

    blank = BOTH.with_columns(pop=pl.when(~pl.col("late")).then("pop"))
    assert "none of the lists with late" in conclusion(blank, FEATURES)
    assert "With one feature" in conclusion(BOTH, "pop")
    assert "would likely have shown" not in conclusion(BOTH, "pop")
    assert "cannot tell for new" in conclusion(BOTH, ["pop", "profit", "late and item % 9 = 0 AS new"])
    assert "could be missed" in conclusion(BOTH, ["item % 2 = 0", "item % 3 = 0"])
    arms = rc.audit.compare(blank, FEATURES, arm="late", account="trajectory")
    assert "cannot tell for pop in True" in arms.conclusion()
    assert any("order of items is not compared" in note for note in arms.notes)
    assert "needs p below 0.01" in str(rc.audit.compare(BOTH, FEATURES, arm="late", account="trajectory"))


def test_a_reversal_is_given_no_percentage():
    reverse = AFTER.with_columns(position=11 - pl.col("position"))
    assert "%" not in rc.audit.change(AFTER, reverse, FEATURES, position="position").conclusion()


@pytest.mark.parametrize(("p_value", "words"), [(0.04, "may be chance"), (0.001, "moves at other times")])
def test_one_weak_placebo_among_many_proves_nothing(p_value, words):
    result = rc.audit.change(BOTH, features=FEATURES, by="late")
    result.placebos = [Placebo(0, 0.0, p, 1.0) for p in (p_value, 0.5, 0.5, 0.5, 0.5, 0.5)]
    assert words in result.conclusion()


def test_no_preference_is_claimed_only_on_evidence():
    with pytest.raises(rc.InputError, match="collinear"):
        rc.audit.fit(BEFORE, ["pop", "pop + 0.0001 * tox"])
    twins = rc.audit.fit(BEFORE, ["pop + 0.03 * tox", "pop - 0.03 * tox"], shown="shown")
    assert "cannot tell to which" in twins.conclusion()
    few = BOTH.filter(pl.col("list_id").is_in([0, 9, 1003]))
    assert rc.audit.fit(few, FEATURES).conclusion().startswith("Cannot tell")
    stray = BEFORE.with_columns(pop=pl.when(pl.int_range(pl.len()) == 5).then(1e12).otherwise("pop"))
    assert "extreme values of pop" in rc.audit.fit(stray, FEATURES).conclusion()


def test_a_flag_that_decides_every_list_has_no_exchange_rate():
    fit = rc.audit.fit(BEFORE, ["pop", "position <= 3 AS top"])
    assert "separation" in fit.weights["top"].reason
    assert not fit.exchange_rates


def test_exchange_rates_are_readable_or_withheld():
    def rate(*features):
        return str(*rc.audit.fit(BEFORE, features, unit=features[0]).exchange_rates.values())

    assert "cannot tell" in rate("ln(exp(300 * profit))", "pop")
    assert rate("ln(exp(-pop)) AS age", "profit").endswith("%) less age")
    assert rate("pop > 0.5", "profit > 0.5").endswith("times as much as pop > 0.5")


def test_logarithms_are_labelled_as_such():
    features = ["ln(pop + 1) AS votes", "profit"]
    fit = rc.audit.fit(BEFORE, features)
    assert "ln(pop + 1)" in [block.x_label for block in fit.blocks() if isinstance(block, Lines)]
    assert "multiple of that of ln(pop + 1)" in str(rc.audit.change(BEFORE, AFTER, features))


def test_long_lists_are_copied_only_a_few_times(monkeypatch):
    fit = rc.audit.fit(rc.simulate.ranked_lists(3, steps=1, items=50_000, noise=1), "pop", shown="shown")
    rows, likelihood = [], gains.Likelihood
    monkeypatch.setattr(gains, "Likelihood", lambda *given: rows.append(len(given[1])) or likelihood(*given))
    fit.climb("pop", 0.1)
    assert max(rows) <= 500_000


def test_a_plan_counts_its_pilots_rows_and_needs_several_clusters():
    options = {"target": "tox", "change": 0.6, "runs": 30}
    assert "filtered out by" in str(rc.audit.plan(BEFORE, FEATURES, where="tox < 0.9", **options))
    with pytest.raises(rc.InputError, match="5 independent clusters"):
        rc.audit.plan(BEFORE.head(60), FEATURES, **options)


def test_frames_come_back_in_the_kind_that_went_in():
    lists = BOTH.to_pandas()
    watch = rc.audit.watch(lists, FEATURES, alpha=0.001)
    assert "at most 0.1%" in watch.conclusion()
    for result in (
        watch,
        rc.audit.change(lists, features=FEATURES, by="late"),
        rc.audit.compare(lists, FEATURES, arm="late", account="trajectory"),
    ):
        assert isinstance(result.to_frame(), pd.DataFrame)
    with pytest.raises(rc.InputError, match="features="):
        rc.audit.change(lists, FEATURES, by="late")
