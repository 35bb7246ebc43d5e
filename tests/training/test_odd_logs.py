import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.data.splits import split

_RNG = np.random.default_rng(0)
NOISE = pl.DataFrame(
    {name: _RNG.integers(1, top, 1500) for name, top in (("user", 81), ("item", 41), ("rating", 6))}
)
SHELVES = pl.DataFrame({"item": range(1, 41), "shelf": ["coats", "hats"] * 20})


def test_a_correction_gets_no_credit_for_rescaling():
    """So little shrinkage fits the noise, which a rescaling undoes for any method alike."""
    model = rc.train(NOISE, trials=2, regularization=0.1, factors=20)
    first = model.record.tuning.comparisons[0]
    assert first.plain.value == pytest.approx(first.model.value, abs=0.05)
    assert "Both are rescaled" in " ".join(str(model).split())


def test_one_random_row_verifies_nothing():
    model = rc.train(NOISE, NOISE.head(1), trials=1)
    assert "unverified: the random sample is too small" in model.conclusion()


def test_a_log_without_clicks_says_that_it_taught_nothing():
    model = rc.train(NOISE.select("user", "item", click=0), tune=False)
    assert model.conclusion().startswith("Every outcome is 0")


def test_features_that_a_method_cannot_use_are_reported():
    model = rc.train(NOISE, item_features=SHELVES, method="popular", tune=False)
    assert "popular cannot use them" in model.notes[-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("column", ["rating", "plays"])
def test_outcomes_are_fitted_up_to_their_limit(column):
    def log(unit):
        return NOISE.select("user", "item", (unit ** (pl.col("rating") / 5)).alias(column))

    assert np.isfinite(rc.train(log(0.99e15), trials=1).predict(NOISE)).all()
    with pytest.raises(rc.InputError, match=rf"index \d+, column '{column}'.*limit"):
        rc.train(log(1e40))


def test_columns_may_be_named_like_patterns(tmp_path):
    name, path = "^a.*$", tmp_path / "log.csv"
    NOISE.rename({"user": name}).write_csv(path)
    model = rc.train(path, item_features=SHELVES.rename({"shelf": name}), user=name, tune=False)
    assert len(model.predict(path, item_features=SHELVES.rename({"shelf": name}))) == len(NOISE)
    assert split(path, user=name)[0].columns == [name, "item", "rating"]


@pytest.mark.parametrize("wrong", [{"method": None}, {"threads": "two"}, {"correct": "ips"}])
def test_mistyped_arguments_are_input_errors(wrong):
    with pytest.raises(rc.InputError):
        rc.train(NOISE, **{"correct": None, **wrong})
