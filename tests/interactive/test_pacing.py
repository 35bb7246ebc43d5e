"""Sessions and the greedy policies, which need no extra."""

import json
from math import log

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.interactive import Pacing, extra
from recausal.interactive.policies import by_interest, by_reward
from recausal.interactive.sessions import Sessions
from recausal.interactive.shelves import Shelves
from recausal.interactive.terms import Terms
from recausal.models.container import read_content, write_content
from recausal.simulate.fatigue import tiring
from tests.commands import run


def test_a_session_by_hand():
    # An exposure halves with each turn. Items 0 to 2 share a category, and 3 has another.
    terms = Terms(turns=3, fatigue=2, memory=1 / log(2), columns=("genre",), learned=None)
    shelves = Shelves(
        np.array([[[0, 1, 2, -1], [3, -1, -1, -1]]]), np.array([[[1, 0.9, 0.8, 0], [0.5, 0, 0, 0]]])
    )
    sets = np.array([[1], [1], [1], [2], [0]], np.uint64)
    plain, paced = (Sessions(shelves, sets, terms).play(each) for each in (by_interest, by_reward))
    assert (plain.item.tolist(), paced.item.tolist()) == ([[0, 1, 2]], [[0, 3, 1]])
    np.testing.assert_allclose(plain.reward, [[1, 0.9 / 2, 0.8 / 2.5]])
    np.testing.assert_allclose(paced.reward, [[1, 0.5, 0.9 / 1.5]])

    sets[3] = 3  # now half alike, so that it fades twice as fast
    session = Sessions(shelves, sets, terms)
    rewards = [session.step(np.array([shelf]))[0] for shelf in (0, 1, 1)]
    assert rewards == pytest.approx([1, 0.5 / (1 + 2 / 4), 0])


def test_shelves_lose_nothing_of_the_whole_catalogue():
    world = tiring(30, 150, categories=12, turns=15)
    model = rc.train(world.log, item_features=world.item_features, method="naive", tune=False)
    pacing = rc.interactive.cirs(model, turns=8, steps=0, fatigue=0.3, memory=4)
    assert pacing.sequences(model, policy="interest")["item"].equals(model.recommend(k=8)["item"])
    for user in range(5):
        scores, worn, order = (
            model.predict(pl.DataFrame({"user": user, "item": range(150)})),
            np.zeros(12),
            [],
        )
        scores[world.log.filter(user=user)["item"]] = -1
        for _ in range(8):
            order.append(best := int(np.argmax(scores / (1 + 0.3 * worn[world.category]))))
            scores[best], worn = -1, (worn + (np.arange(12) == world.category[best])) * np.exp(-1 / 4)
        assert pacing.sequences(model, user, "greedy")["item"].to_list() == order
    assert "is assumed" in pacing.conclusion()


def test_pacing_gains_in_the_true_world_and_says_that_it_simulates(world, model):
    pacing = rc.interactive.cirs(model, steps=0)
    plain, paced = (world.rewards(pacing.sequences(model, policy=name)) for name in ("interest", "greedy"))
    assert paced.mean() > 1.08 * plain.mean()
    assert pacing.chosen == "greedy"
    assert pacing.gains["greedy"].value == pytest.approx(pacing["greedy"].value - pacing["interest"].value)
    assert pacing.gains["greedy"].low > 0
    assert "the model's own simulation" in pacing.conclusion()
    assert pacing.to_frame()["policy"].to_list() == ["interest", "greedy"]


@pytest.mark.parametrize("method", ["cirs", "naive"])
def test_a_stray_rating_does_not_move_a_saved_models_simulation(world, method, tmp_path):
    log = world.log.with_columns(world.log["rating"].clone().scatter(17, -6) + 1)
    rc.train(log, item_features=world.item_features, method=method, tune=False).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    found = rc.interactive.cirs(model, turns=5, steps=0, fatigue=1, memory=3).sequences(model)
    np.testing.assert_allclose(found["interest"], model.predict(found.select("user", "item")) - 1, atol=1e-5)


def test_without_fatigue_the_plain_list_stands():
    control = tiring(120, 90, fatigue=0, turns=30, seed=2)
    model = rc.train(control.log, item_features=control.item_features, method="cirs", tune=False)
    pacing = rc.interactive.cirs(model, turns=10)
    assert (pacing.chosen, pacing.gains["greedy"].value) == ("interest", 0)
    assert "no clear fatigue" in pacing.conclusion()
    assert pacing.sequences(model)["item"].equals(model.recommend(k=10)["item"])


def test_sessions_end_with_the_catalogue_and_strangers_get_the_fallback(world, model):
    pacing = rc.interactive.cirs(model, turns=70, steps=0)
    found = pacing.sequences(model, [3, -1])
    assert found.group_by("source").len().sort("source").rows() == [("fallback", 70), ("model", 60)]
    assert not found.select("user", "item").is_duplicated().any()
    assert found.join(world.log, on=["user", "item"]).is_empty()
    assert pacing.sequences(model, []).is_empty()


def test_tags_and_items_without_any(world):
    tags = pl.DataFrame({"item": range(88), "tags": ["a|b", "a", "b|c", None] * 22})
    model = rc.train(world.log, item_features=tags, method="naive", tune=False)
    found = rc.interactive.cirs(model, turns=20, steps=0, fatigue=5, memory=3).sequences(model)
    assert set(found["category"]) == {"tags=a", "tags=c", None}
    bare = found.filter(pl.col("category").is_null())
    assert bare["simulated_reward"].equals(bare["interest"])
    rows = found.filter(user=0).select("item", "interest", "simulated_reward").rows()
    sets = [set(["ab", "a", "bc", ""][item % 4]) if item < 88 else set() for item, _, _ in rows]
    for turn, (own, (_, interest, reward)) in enumerate(zip(sets, rows, strict=True)):
        alike = [
            (turn - at, len(own & past) / len(own | past))
            for at, past in enumerate(sets[:turn])
            if own & past
        ]
        assert reward == pytest.approx(interest / (1 + 5 * sum(np.exp(-gap / 3 / by) for gap, by in alike)))


def test_without_the_extra_greedy_still_works(model, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    pacing = rc.interactive.cirs(model, turns=5)
    assert list(pacing.policies) == ["interest", "greedy"]
    assert "`rl` extra" in pacing.findings.notes[0]
    for call in (lambda: rc.interactive.cirs(model, steps=10), lambda: rc.interactive.environment(model)):
        with pytest.raises(rc.InputError, match="`rl` extra"):
            call()


def test_the_command_saves_policies_that_serve_later(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    line = "cirs model --turns 6 --steps 0 --out pacing --sequences all.csv --report page.html --json"
    assert json.loads(run(line).stdout)["simulated"]
    assert "Simulated reward by turn" in (tmp_path / "page.html").read_text()
    later = pl.read_csv(run("cirs model --pacing pacing --for 7").stdout.encode())
    assert later["item"].equals(pl.read_csv("all.csv").filter(user=7)["item"])
    assert len(later) == 6
    for wrong, message in (("--pacing pacing --turns 3", "--turns"), ("--for 7", "--sequences")):
        assert message in run(f"cirs model {wrong}", 2).output
    assert "no policy 'ppo' here" in run("cirs model --pacing pacing --policy ppo", 2).output


def test_a_file_whose_parts_do_not_fit_is_refused(model, tmp_path):
    body = rc.interactive.cirs(model, turns=3, steps=0).findings.model_dump(mode="json")
    write_content("pacing", body, {"layers.0": np.zeros((4, 1), np.float32)}, tmp_path / "pacing")
    with pytest.raises(rc.InputError, match="damaged"):
        read_content(tmp_path / "pacing", {"pacing": Pacing.of})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"turns": 0}, "--turns"),
        ({"steps": -1}, "--steps"),
        ({"fatigue": float("nan")}, "--fatigue"),
        ({"memory": 0}, "--memory"),
        ({"category": "shelf"}, "no column of categories"),
    ],
)
def test_bad_terms_are_named(model, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.interactive.cirs(model, **options)


@pytest.mark.parametrize(
    ("method", "described", "message"),
    [
        ("naive", True, "learned nothing of fatigue"),
        ("naive", False, "no categories"),
        ("wmf", True, "only order"),
    ],
)
def test_unfit_models_are_refused(world, method, described, message):
    model = rc.train(
        world.log, item_features=world.item_features if described else None, method=method, tune=False
    )
    with pytest.raises(rc.InputError, match=message):
        rc.interactive.cirs(model)
