"""Reference fits that come with three public logs."""

import polars as pl
import pytest

import recausal as rc

POINTS, AGE = "ln(points - 1)", "ln(age_hours_est + 2)"


@pytest.fixture(scope="module")
def dense(real_data):
    return real_data / "audit" / "hacker_news" / "front_page_dense_2022_03.csv.gz"


def test_hacker_news(dense):
    fit = rc.audit.fit(dense, [POINTS, AGE], where="age_hours_est - hours_since_first_seen <= 4")
    assert fit.ratio(AGE, POINTS).value == pytest.approx(-2.68, abs=0.01)
    assert fit.weights[AGE].high - fit.weights[AGE].value == pytest.approx(2 * 0.066, rel=0.25)
    assert fit.agreement["linear"].value == pytest.approx(0.758, abs=0.003)


@pytest.mark.parametrize(("gravity", "verdict"), [(1.8, "no change found"), (1.9, "changed")])
def test_real_stories_ranked_again(dense, gravity, verdict):
    stories = (
        pl.read_csv(dense)
        .filter(pl.col("points") > 1)
        .with_columns(late=pl.col("time").str.slice(11, 2) >= "12")
    )
    score = (pl.col("points") - 1) ** 0.8 / (pl.col("age_hours_est") + 2) ** pl.when("late").then(
        gravity
    ).otherwise(1.8)
    lists = stories.with_columns(position=score.rank("ordinal", descending=True).over("time"))
    assert rc.audit.change(lists, features=["points", "age_hours_est"], by="late").verdict == verdict


def test_amazon(real_data):
    features = [
        f"{name}_c"
        for name in (
            "amazon_brand",
            "sold_by_amazon",
            "stars",
            "reviews",
            "shipped_by_amazon",
            "top_clicked",
            "noise",
        )
    ]
    weights = rc.audit.fit(real_data / "audit" / "amazon_brands" / "top2_pairs.csv.gz", features).weights
    assert (weights["amazon_brand_c"].value, weights["sold_by_amazon_c"].value) == pytest.approx(
        (2.32, 0.64), abs=0.01
    )
    assert not weights["noise_c"].excludes(0)


def test_open_bandit(real_data):
    folder = real_data / "audit" / "open_bandit"
    options = {"features": ["item_feature_0", "item_feature_3"], "catalogue": folder / "items.csv.gz"}
    fit = rc.audit.fit(folder / "impressions.csv.gz", where="campaign = 'men' and policy = 'bts'", **options)
    assert fit.weights["item_feature_0"].value == pytest.approx(-0.837, abs=0.001)
    options |= {"by": "policy", "where": "campaign = 'men'", "cluster": "list_id"}
    assert rc.audit.change(
        folder / "impressions.csv.gz", test="wald", ridge=0, **options
    ).statistic == pytest.approx(1817, abs=1)
