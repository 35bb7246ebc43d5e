import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import recausal as rc
from recausal.cli.app import app
from recausal.methods.counterfactual.ucrs import transitions
from recausal.models.histories import Histories

SHELVES = np.array(["coats", "hats", "shoes", "bags"] * 30)
ITEMS = pl.DataFrame({"item": range(120), "shelf": SHELVES, "sale": np.arange(120) % 5 == 0})


@pytest.fixture(scope="module")
def world():
    """Users take their 18 best items by taste and by what their group likes."""
    rng = np.random.default_rng(0)
    group, pull = rng.choice([-1, 1], 200), rng.normal(size=120)
    taste = 0.75 * rng.normal(size=(200, 4)) @ rng.normal(size=(4, 120))
    taken = np.argsort(-(taste + group[:, None] * pull + rng.gumbel(size=(200, 120))))[:, :18]
    log = pl.DataFrame({"user": np.arange(200).repeat(18), "item": taken.ravel()})
    users = pl.DataFrame(
        {"user": range(200), "group": np.where(group > 0, "north", "south"), "age": rng.integers(18, 70, 200)}
    )
    model = rc.train(log, user_features=users, item_features=ITEMS, method="wmf", tune=False, factors=8)
    return model, log, users, taste, group[:, None] * pull


def share(lists, shelf):
    return np.mean(SHELVES[lists["item"]] == shelf)


def test_lists_equal_a_plain_sort_by_sigmoid_and_bonus(world):
    model, log, *_ = world
    lists = model.recommend(k=7, more_of=["Hats", "sale"], less_of="shelf=shoes", strength=0.1, deny=[1])
    scores = model.score_catalogue(np.arange(200)).astype(float)
    standard = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
    priority = 1 / (1 + np.exp(-standard)) + 0.1 * (
        1 * ((SHELVES == "hats") | ITEMS["sale"].to_numpy()) - (SHELVES == "shoes")
    )
    priority[log["user"], log["item"]] = priority[:, 1] = -np.inf
    assert lists["item"].to_list() == np.argsort(-priority)[:, :7].ravel().tolist()
    assert lists["score"].to_numpy() == pytest.approx(model.predict(lists), abs=1e-5)


def test_a_category_never_shrinks_as_its_bonus_grows(world):
    model = world[0]
    shares = [share(model.recommend(more_of="hats", strength=each), "hats") for each in (0, 0.05, 0.2, 1)]
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert_frame_equal(model.recommend(more_of="hats", strength=0), model.recommend())


def test_less_of_the_usual(world):
    model, log, *_ = world
    for user in range(20):
        counts = pl.Series(SHELVES[log.filter(user=user)["item"]]).value_counts(sort=True)
        if counts["count"][0] > max(counts["count"][1], ITEMS["sale"][log.filter(user=user)["item"]].sum()):
            assert (
                share(model.recommend(range(20), less_of="usual", strength=1).filter(user=user), counts[0, 0])
                == 0
            )


def test_swapping_a_feature_follows_a_user_who_has_changed(world):
    model, log, users, taste, pull = world
    swapped = users.select("user", pl.col("group").replace({"north": "south", "south": "north"}))

    def overlap(lists, utility):
        utility = utility.copy()
        utility[log["user"], log["item"]] = -np.inf
        return np.mean((-utility).argsort().argsort()[lists["user"], lists["item"]] < 10)

    plain, steered = model.recommend(), model.recommend(as_=swapped, keep=0.8)
    assert overlap(steered, taste - pull) > overlap(plain, taste - pull) + 0.15
    assert overlap(steered, taste + pull) < overlap(plain, taste + pull)
    north = users.filter(group="north")["user"]
    assert_frame_equal(model.recommend(north, as_={"Group": "North"}), model.recommend(north))
    assert_frame_equal(
        model.recommend(north, as_={"group": "south"}), steered.filter(pl.col("user").is_in(north.to_list()))
    )


def test_with_nothing_kept_a_user_is_a_newcomer_with_those_features(world):
    model = world[0]
    new = pl.DataFrame({"user": [999], "group": ["south"], "age": [30]})
    lists = model.recommend(0, as_={"group": "south", "age": "30"}, keep=0, repeat=True)
    assert lists["item"].equals(model.recommend(user_features=new)["item"])


@pytest.mark.parametrize("method", ["popular", "ease", "wmf"])
def test_any_model_takes_categories_from_training_or_from_a_table(world, method, tmp_path):
    rc.train(world[1], item_features=ITEMS, method=method, tune=False).save(tmp_path / "model")
    assert share(rc.load(tmp_path / "model").recommend(more_of="bags", strength=1), "bags") == 1
    bare = rc.train(world[1], method=method, tune=False)
    assert share(bare.recommend(less_of="bags", strength=1, item_features=ITEMS), "bags") == 0
    with pytest.raises(rc.InputError, match="knows no categories"):
        bare.recommend(more_of="bags")


def test_a_table_of_known_items_replaces_the_categories(world):
    promoted = pl.DataFrame({"item": range(120), "promo": np.arange(120) >= 90})
    assert world[0].recommend(3, more_of="promo=1", strength=1, item_features=promoted)["item"].min() >= 90
    new = pl.DataFrame({"item": [900], "shelf": ["hats"], "sale": [False]})
    assert set(
        world[0].recommend(
            3, k=2, allow=[0, 1, 900], more_of="hats", strength=1, item_features=new, repeat=True
        )["item"]
    ) == {1, 900}


def test_transitions_by_hand():
    """Two users go from shelf 0 to shelf 1, so with a ridge of 1 its weight is 2 / 3.

    Prices are no category.
    """
    histories = Histories(np.array([0, 2, 4]), np.array([0, 1, 0, 1]), np.zeros(4), None)
    found = transitions(histories, np.array([[1, 0, 0.3], [0, 1, -2]]), [0, 1])
    assert found == pytest.approx(np.array([[0, 2 / 3, 0], [0, 0, 0], [0, 0, 0]]))


def test_ucrs_raises_the_category_that_users_move_to(tmp_path):
    """All have coats. Then those with hats go on to shoes; the last 50 are only halfway."""
    rng, rows = np.random.default_rng(0), []
    for user in range(250):
        path = (
            ["coats"] * 4 + ["hats"] * 2 + ["shoes"] * 6 * (user < 200)
            if user % 2
            else ["coats"] * 4 + ["bags"] * 8
        )
        rows += [
            (user, int(rng.choice(np.flatnonzero(shelf == SHELVES))), time) for time, shelf in enumerate(path)
        ]
    log, found = pl.DataFrame(rows, ["user", "item", "time"], orient="row"), {}
    for method in ("wmf", "ucrs"):
        rc.train(log, item_features=ITEMS.drop("sale"), method=method, tune=False, factors=8).save(
            tmp_path / "model"
        )
        model = rc.load(tmp_path / "model")
        found[method] = (
            share(model.recommend(range(201, 250, 2), less_of="usual"), "shoes"),
            model.recommend(),
        )
    assert found["ucrs"][0] > found["wmf"][0] + 0.1
    assert_frame_equal(found["ucrs"][1], found["wmf"][1])


def test_features_follow_their_ids_through_an_update(world):
    model, log, users, *_ = world
    more = pl.DataFrame({"item": [500, 501, 502], "shelf": ["hats", "bags", "coats"], "sale": False})
    model = rc.train(
        log, user_features=users, item_features=pl.concat([ITEMS, more]), method="wmf", tune=False
    )
    model = rc.update(model, pl.DataFrame({"user": [0, 1], "item": [502, 777]}))
    for shelf, item in zip(more["shelf"], more["item"], strict=True):
        assert (
            model.recommend(5, k=1, allow=[500, 501, 502, 777], more_of=shelf, strength=1)["item"][0] == item
        )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"more_of": "hts"}, "Did you mean 'hats'"),
        ({"more_of": "hats", "less_of": "hats"}, "both"),
        ({"more_of": "hats", "strength": 5}, "from 0 to 1"),
        ({"as_": {"grup": "north"}}, "Did you mean 'group'"),
        ({"as_": {"group": "east"}}, "has no value 'east'"),
        ({"as_": {"age": "old"}}, "not a usable number"),
        ({"as_": pl.DataFrame({"user": [1], "height": [2]})}, "none of the model's user features"),
    ],
)
def test_mistakes_are_told(world, arguments, words):
    with pytest.raises(rc.InputError, match=words):
        world[0].recommend(**arguments)


def test_from_the_command_line(world, tmp_path):
    model = rc.train(
        world[1].to_pandas(), user_features=world[2], item_features=ITEMS, method="wmf", tune=False
    )
    model.save(tmp_path / "model")
    flags = ["--for", "3", "--more-of", "hats", "--less-of", "usual", "--as", "age=25", "--as", "group="]
    printed = (
        CliRunner().invoke(app, ["recommend", str(tmp_path / "model"), *flags], catch_exceptions=False).stdout
    )
    expected = model.recommend(3, more_of="hats", less_of="usual", as_={"age": 25, "group": None})
    assert pl.read_csv(printed.encode())["item"].to_list() == expected["item"].to_list()
