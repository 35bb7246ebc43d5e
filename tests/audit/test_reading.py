"""The four kinds of input, and messy ones."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import recausal as rc

FEATURES = ["pop", "tox", "profit"]
LISTS = rc.simulate.ranked_lists(30, toxicity=2, noise=1)
ROW = pl.int_range(pl.len())


def weights(lists, features=FEATURES, **options):
    return [each.value for each in rc.audit.fit(lists, features, **options).weights.values()]


def test_unshown_candidates_may_be_flagged_or_have_no_position():
    blank = LISTS.with_columns(position=pl.when(pl.col("shown") == 1).then("position")).drop("shown")
    assert weights(blank) == pytest.approx(weights(LISTS))
    assert weights(LISTS, position="position") != pytest.approx(weights(LISTS))  # all ten were ranked
    assert weights(LISTS.with_columns(pl.col("position") - 1)) == pytest.approx(weights(LISTS))


@pytest.mark.parametrize("order", [{"position": "position"}, {}])
def test_shown_items_and_a_catalogue_are_the_same_as_all_candidates(order):
    shown = LISTS.filter(shown=1).select("trajectory", "list_id", "item", *order)
    catalogue = LISTS.select("list_id", pl.col("item").cast(str), *FEATURES)
    fit = rc.audit.fit(shown, FEATURES, catalogue=catalogue, **order)
    assert [each.value for each in fit.weights.values()] == pytest.approx(
        weights(LISTS, shown="shown", **order)
    )
    assert rc.audit.fit(
        shown, FEATURES, catalogue=catalogue.filter(pl.col("item") != str(shown["item"][0]))
    ).excluded


def test_catalogue_faults_name_their_cause():
    shown = LISTS.filter(shown=1)
    with pytest.raises(rc.InputError, match="more than once"):
        rc.audit.fit(shown, FEATURES, catalogue=LISTS.select("item", *FEATURES))
    with pytest.raises(rc.InputError, match="'pop' is not in catalogue"):
        rc.audit.fit(shown, FEATURES, catalogue=LISTS.select("item", "tox", "profit").unique())


def test_every_row_is_used_or_counted():
    messy = LISTS.with_columns(
        position=pl.when(list_id=0).then(1).otherwise("position"),
        shown=pl.when(list_id=1).then(0).otherwise("shown"),
        pop=pl.when(ROW.is_between(20, 28)).then(None).when(ROW == 35).then(float("inf")).otherwise("pop"),
    )
    fit = rc.audit.fit(messy, FEATURES, where="trajectory < 29")
    assert fit.excluded["in a list with a repeated position"] == 10
    assert fit.excluded["pop is missing or not finite"] == 10
    assert fit.excluded["in a list with nothing shown"] >= 10
    assert sum(fit.excluded.values()) + fit.to_dict()["rows"] == len(messy)
    clean = LISTS.filter(ROW >= 30, ROW != 35, pl.col("trajectory") < 29)
    assert [each.value for each in fit.weights.values()] == pytest.approx(weights(clean))


def test_rare_levels_are_pooled_and_gaps_are_a_level():
    site = (
        pl.when(ROW % 3 == 0)
        .then(pl.lit("big"))
        .when(ROW % 7 == 0)
        .then(None)
        .when(ROW % 2 == 0)
        .then(pl.lit("a"))
        .otherwise(ROW.cast(str))
    )
    fit = rc.audit.fit(LISTS.with_columns(site=site), [*FEATURES, "site"])
    assert set(fit.weights) == {*FEATURES, "site=a", "site=(missing)", "site=(rare)"}
    assert any("rarest levels" in note for note in fit.notes)


@pytest.mark.parametrize("form", [{"shown": "shown"}, {"position": "position"}])
def test_separation_is_named(form):
    exact = rc.audit.fit(rc.simulate.ranked_lists(60), FEATURES, **form)
    assert exact.separated
    assert 0.45 < exact.ratio("profit", "pop").low < 0.5 < exact.ratio("profit", "pop").high < 0.6
    banned = rc.audit.fit(LISTS.with_columns(banned=pl.col("position") == 10), [*FEATURES, "banned"], **form)
    assert not banned.separated
    assert "always placed below" in banned.weights["banned"].reason
    assert banned.weights["pop"].low > 0
    assert "banned" in banned.to_html()


def test_two_clusters_give_no_number():
    fit = rc.audit.fit(LISTS, FEATURES, cluster="trajectory % 2")
    assert fit.weights["pop"].value is None
    assert fit.conclusion().startswith("Cannot tell")
    assert "too few independent clusters" in fit.to_html()


def test_blocks_are_found_where_lists_share_items():
    def clusters(lists):
        return rc.audit.fit(lists.drop("trajectory"), FEATURES)._lists.cluster_count

    series = rc.simulate.ranked_lists(1, steps=800, turnover=0.1, noise=1)
    assert clusters(LISTS) == 30
    assert clusters(rc.simulate.ranked_lists(200, steps=1)) == 200
    assert 10 <= clusters(series) <= 30
    assert 10 <= clusters(series.drop("item")) <= 50
    in_turns = rc.simulate.ranked_lists(4, steps=300, turnover=0.2, noise=1)
    assert clusters(in_turns.with_columns(list_id=pl.col("list_id") % 300 * 4 + pl.col("trajectory"))) <= 25


def test_gaps_in_collection_are_reported():
    hours = pl.col("list_id") + 48 * (pl.col("list_id") >= 100)
    fit = rc.audit.fit(LISTS.with_columns(time=datetime(2024, 1, 1) + hours * timedelta(hours=1)), FEATURES)
    assert fit.gaps == [{"from": "2024-01-05 03:00", "to": "2024-01-07 04:00", "length": "2.04 days"}]


def test_list_ids_that_start_again_need_both_columns():
    steps = LISTS.with_columns(list_id=pl.col("list_id") % 5)
    with pytest.raises(rc.InputError, match="repeated position"):
        weights(steps)
    with pytest.raises(rc.InputError, match="give both columns"):
        weights(steps, shown="shown")
    assert weights(steps, list_id=["trajectory", "list_id"]) == pytest.approx(weights(LISTS))


def test_a_stray_word_among_numbers_is_not_a_category(tmp_path):
    LISTS.with_columns(
        pop=pl.when(ROW == 7).then(pl.lit("12k")).otherwise(pl.col("pop").cast(str))
    ).write_csv(tmp_path / "lists.csv")
    with pytest.raises(rc.InputError, match="line 9, column 'pop': '12k'"):
        weights(tmp_path / "lists.csv")


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (["pop", "trajectory"], {}, "'trajectory' is constant within every list"),
        (["pop", "tox", "2 * pop - tox"], {}, "collinear with 'pop', 'tox'"),
        (["pop", "pop"], {}, "given twice"),
        (["ln(popp)"], {}, "Did you mean 'pop'"),
        (["pop +"], {}, "neither a column nor an SQL expression"),
        (["__import__('os')"], {}, "neither a column"),
        (["(select 1 from read_csv('x'))"], {}, "not a query"),
        (["(" * 99 + "pop" + ")" * 99], {}, "nested brackets"),
        (["pop+" * 300 + "1"], {}, "200 operators"),
        (["nullif(" * 30 + "pop" + ",1)" * 30], {}, "chain NULLIF"),
        (["ln(pop - 2)"], {}, "not finite in 100%"),
        (["pop * 1e200"], {}, "too large"),
        ([], {}, "Give 1 to"),
        (FEATURES, {"where": "pop > 5"}, "No row"),
        (FEATURES, {"where": "pop"}, "true or false"),
        (FEATURES, {"shown": "position"}, "is not 0 or 1"),
        (FEATURES, {"position": "pop"}, "is not a position"),
        (FEATURES, {"shown": "shown", "where": "shown = 1"}, "everything shown"),
        (FEATURES, {"cluster": "acount"}, "no column 'acount'"),
        (FEATURES, {"climb": "pop*2"}, "logarithm"),
        (FEATURES, {"ridge": -1}, "ridge must be"),
    ],
)
def test_bad_input_names_its_cause(features, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.audit.fit(LISTS, features, **options)


def test_a_table_must_say_what_was_shown():
    with pytest.raises(rc.InputError, match="what the ranker did"):
        weights(LISTS.drop("shown", "position"))
    assert np.isfinite(weights(LISTS.drop("position"))).all()
