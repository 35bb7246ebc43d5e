import numpy as np
import polars as pl
import pytest

import recausal as rc


@pytest.fixture(scope="module")
def trial():
    """Items 0 to 2 sell anyway; 3 to 5 sell only when recommended; the others never."""
    rng = np.random.default_rng(0)
    user, item = np.indices((800, 9)).reshape(2, -1)
    chance = rng.uniform(0.2, 0.8, len(user))
    treated = rng.random(len(user)) < chance
    bought = (item < 3) | (treated & (item < 6))
    return pl.DataFrame(
        {"user": user, "item": item, "treated": treated, "propensity": chance, "bought": bought}
    )


def near(estimate, value):
    """Within three standard errors."""
    return abs(estimate.value - value) < 0.75 * (estimate.high - estimate.low)


def ranked(trial, first):
    return trial.select("user", "item", rank=1 + (pl.col("item") - first) % 9)


def test_sure_purchases_are_precise_and_cause_nothing(trial):
    models = {"sure": ranked(trial, 0), "causal": ranked(trial, 3)}
    result = rc.evaluate(models, trial, metrics=["cp@3", "precision@3", "cdcg", "car", "uplift@3"])
    sure, causal = result["sure"], result["causal"]
    assert (sure["precision@3"].value, sure["uplift@3"].value, causal["uplift@3"].value) == (1, 0, 1)
    assert near(sure["cp@3"], 0)
    expected = {"cp@3": 1, "cdcg": 1 + 1 / np.log2(3) + 1 / 2, "car": 6 / 9}
    assert [name for name, value in expected.items() if not near(causal[name], value)] == []
    assert result.difference("sure", "causal", "car").winner == "causal"
    assert result.difference("sure", "causal").reversed_at > 1


def test_uplift_by_hand_with_an_undefined_user():
    test = pl.DataFrame(
        {
            "user": [1, 1, 1, 2, 2, 3, 3],
            "item": list("abcabab"),
            "shown": [1, 1, 0, 1, 0, 1, 1],
            "propensity": [0.2, 0.8, 0.5, 0.5, 0.5, 0.5, 0.5],
            "click": [1, 0, 0, 1, 1, 1, 1],
        }
    )
    scores, metrics = test.select("user", "item", score=1), ["uplift@3", "uplift-snips@3", "cp@3"]
    result = rc.evaluate(scores, test, metrics=metrics)
    assert [result[name].value for name in metrics] == pytest.approx([0.5 / 2, 5 / 6.25 / 2, None])
    assert result.counts["users_without_uplift"] == 1
    clipped = rc.evaluate(scores, test, metrics=metrics, clip=0.4)
    assert clipped["uplift-snips@3"].value == pytest.approx(2.5 / 3.75 / 2)


def test_naming_the_treatment_asks_for_uplift(trial):
    result = rc.evaluate(ranked(trial, 3), trial.drop("propensity"), treated="treated")
    assert "--propensity" in result["cp@5"].reason
    assert result.conclusion().startswith("On this test, Uplift@5 is")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda test: test.drop("treated"), "--treated"),
        (lambda test: test.with_columns(treated=2), "index 0, column 'treated'"),
        *[(lambda test, p=p: test.with_columns(propensity=p), "index 0") for p in (0, 1, np.nan, -0.1, 1.7)],
    ],
)
def test_bad_input_is_refused(trial, change, message):
    with pytest.raises(rc.InputError, match=message):
        rc.evaluate(ranked(trial, 0), change(trial), metrics="cp@3")


def test_the_bias_of_normalising_short_lists_is_in_the_interval():
    rng = np.random.default_rng(0)
    user, item = np.indices((3000, 5)).reshape(2, -1)
    chance = rng.uniform(0.1, 0.9, len(user))
    treated, bought = rng.random((2, len(user))) < chance  # recommending causes nothing
    test = pl.DataFrame(
        {"user": user, "item": item, "treated": treated, "propensity": chance, "bought": bought}
    )
    result = rc.evaluate(ranked(test, 0), test, metrics=["uplift@5", "uplift-snips@5"])
    assert result["uplift-snips@5"].value > 0.08
    assert not result["uplift-snips@5"].excludes(0)
    assert "only if all items had one chance" in result.conclusion()
