import json

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import recausal as rc
from recausal.cli.app import main
from recausal.simulate.bandits import bandit

WORLD = bandit(3000, items=12)
LOG, TARGET = WORLD.log, WORLD.target
ARRAY = TARGET["probability"].to_numpy().reshape(-1, 12)[LOG["segment"].to_numpy()]


def changed(frame, column, row, value):
    return frame.with_columns(frame[column].clone().scatter(row, value))


def test_every_form_of_a_target_gives_the_same(tmp_path):
    TARGET.reverse().write_csv(tmp_path / "target.csv")
    log = LOG.with_columns(**{f"new_{item}": ARRAY[:, item] for item in reversed(range(12))})
    expected = rc.offpolicy(log, target=TARGET)
    assert not expected["dr"].excludes(WORLD.value)
    assert rc.offpolicy(log, target="p_new")["ips"] == expected["ips"]
    for form in (ARRAY, "new_*", tmp_path / "target.csv", TARGET.to_pandas()):
        result = rc.offpolicy(log, target=form, context="segment")
        assert (result["dr"].value, result["dr"].low) == pytest.approx(
            (expected["dr"].value, expected["dr"].low)
        )
    uniform, constant = (rc.offpolicy(log, target=form)["ips"] for form in ("uniform", 1 / 12))
    assert uniform == constant


def test_predictions_follow_items_not_column_order():
    log = LOG.with_columns(**{f"q_{item}": pl.lit(item / 20) for item in reversed(range(13))})
    direct = rc.offpolicy(log, target=TARGET, reward_model="q_*")["dm"]
    assert direct.value == pytest.approx((ARRAY @ np.arange(12)).mean() / 20)


def test_mass_on_items_that_were_never_logged_is_reported():
    log = pl.DataFrame({"item": ["007", "7"] * 500, "click": [1, 0] * 500, "propensity": 0.5})
    result = rc.offpolicy(log, target=pl.DataFrame({"item": ["007", "new"], "chance": [0.75, 0.25]}))
    assert result.overlap.never_logged == pytest.approx(0.25)
    assert result["ips"].value == pytest.approx(0.75)
    assert result.best.low < 0.75 < result.best.high == 1
    nothing = rc.offpolicy(log, target=pl.DataFrame({"item": ["new"], "probability": [1]}))
    assert all(nothing[name].value is None for name in nothing)


@pytest.mark.parametrize("model", [LogisticRegression(), HistGradientBoostingRegressor(max_iter=5)])
def test_any_estimator_plugs_in(model):
    assert not rc.offpolicy(LOG, target=TARGET, reward_model=model)["dr"].excludes(WORLD.value)


def test_a_model_that_memorises_does_not_see_its_own_user():
    rng = np.random.default_rng(0)
    users = {"user": np.arange(300), "x": rng.random(300), "click": rng.integers(2, size=300), "item": 0}
    log = pl.concat([pl.DataFrame(users)] * 2)
    settings = {"propensity": 1, "target": "uniform", "context": "x", "reward_model": DecisionTreeRegressor()}
    result = rc.offpolicy(log, **settings)
    assert result["dm"].value != pytest.approx(log["click"].mean())  # which it would be, with a leak
    assert result["dm"] == rc.offpolicy(log, **settings)["dm"]


def test_estimated_propensities_use_the_context_and_are_unverified():
    world = bandit(6000, items=4, mismatch=0.8)
    log = world.log.drop("p_logged").with_columns(pl.format("s{}", "segment").alias("segment"))
    result = rc.offpolicy(log, target="p_new", context="segment")
    assert np.corrcoef(result.weights, world.log["p_new"] / world.log["p_logged"])[0, 1] > 0.9
    assert result.best.value == pytest.approx(world.value, abs=0.04)
    assert "Unverified" in result.conclusion()
    assert rc.offpolicy(world.log, target="p_new").verified
    assert not rc.offpolicy(world.log, target="p_new", propensity="estimate").verified


@pytest.mark.parametrize("propensity", ["uniform", 1 / 1000])
def test_marginalised_ips_pools_a_large_catalogue(propensity):
    item = np.arange(3000) % 1000
    clicks = np.random.default_rng(0).random(3000) < np.where(item % 4 == 0, 0.6, 0.1)
    log = pl.DataFrame({"item": item, "shelf": item % 4, "click": clicks})
    target = pl.DataFrame({"item": [8], "probability": [1.0]})
    for category in ("shelf", log.select("item", "shelf").unique()):
        result = rc.offpolicy(log, propensity=propensity, target=target, category=category)
        assert result.best.value is None
        assert result["mips"].value == pytest.approx(clicks[item % 4 == 0].mean(), abs=0.005)


def test_a_model_is_its_lists_or_its_softmax(tmp_path):
    rng = np.random.default_rng(0)
    past = pl.DataFrame({"user": [0, 1, 2, 3, 0, 1, 2], "item": [0, 0, 0, 0, 1, 1, 2]})
    model = rc.train(past, method="popular", tune=False, repeat=True)
    model.save(tmp_path / "m.model")
    log = pl.DataFrame({"user": np.arange(900) % 30, "item": rng.integers(3, size=900)})
    log = log.with_columns(click=pl.col("item") == 0)
    assert rc.offpolicy(log, propensity="uniform", target=tmp_path / "m.model")["snips"].value == 1
    odds = np.exp(model.predict(pl.DataFrame({"user": 0, "item": [0, 1, 2]})) / 2)
    soft = rc.offpolicy(log, propensity="uniform", target=model, temperature=2)
    assert soft.weights == pytest.approx(3 * (odds / odds.sum())[log["item"]], rel=1e-5)

    lists = pl.DataFrame({"user": [0, 0, 1, 1], "item": [1, 0, 0, 1], "position": [1, 2, 1, 2], "click": 0})
    lists, settings = lists.with_columns(list_id="user"), {"propensity": 0.5, "target": model}
    assert rc.offpolicy(lists, **settings).weights.tolist() == [0, 0, 2, 2]
    drawn = rc.offpolicy(lists, **settings, temperature=2, click_model="cascade")
    assert drawn.weights[1] == pytest.approx(4 * odds[1] / odds.sum() * odds[0] / (odds[0] + odds[2]))
    assert not drawn.verified


APPEAL, LOOKED = np.array([0.1, 0.3, 0.7]), np.array([1, 0.4, 0.2])
RANKING = pl.DataFrame({"item": [2, 1, 0], "rank": [1, 2, 3]})


def lists_of(shown, clicks):
    list_id, slot = np.divmod(np.arange(shown.size), 3)
    return pl.DataFrame(
        {"list_id": list_id, "position": slot + 1, "item": shown.ravel(), "click": clicks.ravel()}
    )


@pytest.mark.parametrize("logger", [1, "uniform", "column"])
def test_position_based_lists(logger):
    rng = np.random.default_rng(0)
    shown = np.tile(np.arange(3), (8000, 1))
    shown = shown if logger == 1 else rng.permuted(shown, axis=1)
    log = lists_of(shown, rng.random(shown.shape) < APPEAL[shown] * LOOKED).with_columns(column=1 / 3)
    result = rc.offpolicy(log, propensity=logger, target=RANKING, click_model="position", examination=LOOKED)
    assert result.best.value == pytest.approx(0.7 + 0.4 * 0.3 + 0.2 * 0.1, abs=0.05)
    assert result.overlap.mean_weight == pytest.approx(1, abs=0.01)
    assert result.verdict == "better"


def test_examination_is_estimated_only_from_items_that_move():
    rng = np.random.default_rng(0)
    fixed = np.tile(np.arange(3), (8000, 1))
    logs = [
        lists_of(shown, rng.random(shown.shape) < APPEAL[shown] * LOOKED)
        for shown in (rng.permuted(fixed, axis=1), fixed)
    ]
    result = rc.offpolicy(logs[0], propensity="uniform", target=RANKING, click_model="position")
    assert result.best.value == pytest.approx(0.7 + 0.4 * 0.3 + 0.2 * 0.1, abs=0.05)
    assert "Unverified: examination was estimated (1, " in result.conclusion()
    with pytest.raises(rc.InputError, match="items that move"):
        rc.offpolicy(logs[1], propensity=1, target=RANKING, click_model="position")
    # Shuffling a fixed ranking gives every row the weight 1, yet it is another policy.
    shuffle = rc.offpolicy(
        logs[1], propensity=1, target="uniform", click_model="position", examination=LOOKED
    )
    assert shuffle.verdict == "better"


def test_a_table_of_scores_is_its_best_items_or_its_softmax():
    scores = TARGET.select("segment", "item", score=2 * pl.col("probability").log())
    best = scores.sort("score").group_by("segment").last().drop("score")
    for settings, same in (({}, best), ({"temperature": 2}, TARGET)):
        found, expected = rc.offpolicy(LOG, target=scores, **settings), rc.offpolicy(LOG, target=same)
        assert found.weights == pytest.approx(expected.weights)
        assert found["dr"].value == pytest.approx(expected["dr"].value)


@pytest.mark.parametrize(
    ("settings", "chances"),
    [
        ({}, [1, 0.5, 0.5, 0, 0, 0.5]),
        ({"click_model": "cascade"}, [1, 1, 1, 0, 0, 0]),
        ({"click_model": "cascade", "temperature": 1}, [1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 6, 1 / 6]),
    ],
)
def test_tied_scores_in_lists(settings, chances):
    log = lists_of(np.array([[0, 1, 2], [1, 0, 2]]), np.ones(6))
    scores = pl.DataFrame({"item": [0, 1, 2], "score": np.log([2, 1, 1])})
    assert rc.offpolicy(log, propensity=1, target=scores, **settings).weights == pytest.approx(chances)


def test_cascade_lists():
    rng = np.random.default_rng(0)
    shown = rng.integers(3, size=(30_000, 3))
    tempted = rng.random(shown.shape) < APPEAL[shown]
    log = lists_of(shown, tempted & (tempted.cumsum(axis=1) == 1)).sample(fraction=1, shuffle=True, seed=0)
    truth = 1 - np.prod(1 - APPEAL)
    assert not rc.offpolicy(log, propensity=1 / 3, target=RANKING, click_model="cascade").best.excludes(truth)
    assert rc.offpolicy(log, propensity=1 / 3, target=RANKING).best.excludes(truth)


@pytest.mark.parametrize(
    ("log", "settings", "message"),
    [
        *[
            (changed(LOG, "p_logged", 4, bad), {}, "index 4, column 'p_logged'")
            for bad in (0, np.nan, -0.1, 1.7)
        ],
        (changed(LOG, "p_logged", 4, 1e-320), {}, "index 4: the propensity is too small"),
        (changed(LOG, "p_new", 4, 1.2), {}, "index 4, column 'p_new'"),
        (changed(LOG, "reward", 4, np.inf), {}, "index 4, column 'reward'"),
        (LOG, {"target": "p_neww"}, "Did you mean 'p_new'"),
        (LOG, {"propensity": "p_loged"}, "Did you mean 'p_logged'"),
        (LOG, {"target": TARGET[1:]}, "They must sum to 1"),
        (LOG, {"target": pl.concat([TARGET, TARGET[:1]])}, "index 96.*twice"),
        (LOG, {"target": TARGET[12:]}, "does not say what is shown for this row's 'segment'"),
        (LOG, {"target": ARRAY * 2}, "index 0.*sum to 2"),
        (LOG, {"target": ARRAY * np.nan}, "index 0.*sum to nan"),
        (LOG, {"target": ARRAY[:5]}, "shape"),
        (LOG, {"target": ARRAY[:, :5]}, "has no column in the target array"),
        (LOG, {"target": ARRAY, "reward_model": ARRAY * np.nan}, "not a finite number"),
        (LOG, {"target": ARRAY, "reward_model": 3}, "scikit-learn estimator"),
        (LOG, {"target": ARRAY, "category": "segment"}, "second category"),
        (LOG.drop("item", "p_logged"), {}, "Name it with propensity="),
        (LOG.drop("item"), {"target": "uniform"}, "Name it with item="),
        (LOG, {"target": "reward"}, "is the reward"),
        (LOG, {"context": 3}, "no column '3'"),
        (LOG, {"target": TARGET, "temperature": 1}, "table of scores"),
        (LOG, {"context": "reward"}, "known before the choice"),
        (LOG, {"estimators": ["snip"]}, "Did you mean 'snips'"),
        (LOG, {"reward_range": (0, 0.5)}, "outside the rewards' range"),
        (LOG, {"max_mean": 0.01}, "above the log's mean"),
        (LOG, {"temperature": 1}, "only when the target is a model"),
        (LOG.with_columns(list_id=0, position=1), {"click_model": "cascade"}, "index 1.*repeated"),
        (LOG.with_row_index("list_id").with_columns(position=1), {"click_model": "position"}, "examination"),
    ],
)
def test_bad_input(log, settings, message):
    with pytest.raises(rc.InputError, match=message):
        rc.offpolicy(log, **{"target": "p_new"} | settings)


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")
    TARGET.write_csv("new.csv")
    with pytest.raises(SystemExit, match="0"):
        main(["offpolicy", "log.csv", "--target", "new.csv", "--json", "--report", "report.html"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["best"] == pytest.approx(rc.offpolicy(LOG, target=TARGET).best.to_dict())
    page = (tmp_path / "report.html").read_text()
    assert page.index("is better than") < page.index("<svg")
