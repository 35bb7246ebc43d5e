from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats

import recausal as rc
from recausal.benchmark import loop_run
from recausal.benchmark.loop_rounds import Life, Rules, gini, overlap
from recausal.benchmark.terms import Terms

SMALL = {"rounds": 3, "users": 60, "items": 50, "explore": 0.1, "trials": 1, "folds": 1}
QUICK = SMALL | {"seeds": 3, "seed": 500, "threads": 1, "progress": False}
RULES = Rules(**SMALL, slots=5, position=0, conformity=0, correct=None)
FITTED_TO = []


class Truth:
    def fit(self, data):
        self.liking = rc.simulate.audience(60, 50, seed=data.seed).liking
        FITTED_TO.append(len(data.log) + (0 if data.random is None else len(data.random)))

    def predict(self, pairs):
        return self.liking[pairs["user"].to_numpy(), pairs["item"].to_numpy()]


class Broken(Truth):
    def fit(self, data):
        raise RuntimeError("out of order")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("loop")


@pytest.fixture(scope="module")
def result(folder):
    return rc.benchmark.loop(["popular", Truth, Broken], out=folder, **QUICK)


def test_gini_and_overlap_by_hand():
    assert [gini(np.array(each)) for each in ([2, 2, 2, 2], [0, 8, 0, 0], [1, 3])] == [0, 0.75, 0.25]
    lists = [{0, 1}, {0, 1}, {1, 2}, {3, 4}]
    shared = np.mean([len(first & second) / 2 for first, second in combinations(lists, 2)])
    assert overlap(np.array([2, 3, 1, 1, 1]), 4) == pytest.approx(shared)


def test_draws_are_paired_and_nothing_is_shown_twice():
    first, second = Life(RULES, 500), Life(RULES, 500)
    assert first.given().log.equals(second.given().log)
    for _ in range(8):
        first.show(np.zeros((60, 50)), 0.1)
        second.show(np.where(np.arange(50) < 5, 1, -np.inf) * np.ones((60, 1)), 0.1)
    ours, theirs = (pl.concat([each.given().log, each.given().random]) for each in (first, second))
    assert len(ours.join(theirs, on=["user", "item", "click"])) == len(ours) == 60 * 50
    assert first.given().random["user"].equals(second.given().random["user"])
    assert len(first.given().random) == pytest.approx(300, rel=0.2)


def test_a_model_that_knows_the_truth_and_never_explores_is_the_oracle():
    FITTED_TO.clear()
    found = rc.benchmark.loop(Truth, **QUICK | {"explore": 0, "seeds": 2})
    assert found.overall("Truth", "regret").high == pytest.approx(0, abs=1e-9)
    assert max(FITTED_TO) == 60 * 5 * 4  # the opening lists, and its own two rounds


def test_the_references_bound_the_methods_and_popular_makes_users_alike(result):
    assert (result.methods[:2], result.methods[-1]) == (["oracle", "Truth"], "random")
    assert result.overall("Truth", "regret").value > 0  # the price of exploring
    assert "Clearly better than naive: Truth" in result.conclusion()
    alike = [result.overall(name, "homogenisation") for name in ("random", "oracle", "popular")]
    assert alike[0].value == pytest.approx(15 / 50, abs=0.01)
    assert alike[1].high < alike[2].low
    assert result.curve("popular", "long_tail")[0].value < 0.1 < result.curve("random", "long_tail")[0].low


def test_differences_are_paired_by_world_and_widened_for_their_number(result):
    regret = {name: result._runs[name]["regret"][:, -1] for name in ("popular", "naive")}
    expected = stats.ttest_rel(*regret.values()).confidence_interval(1 - 0.05 / 2)
    found = result.overall("popular", less_plain=True)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_the_plain_model_runs_on_every_backbone_too():
    """Or else a backbone's gain would pass for the correction's."""
    pytest.importorskip("torch")
    entrants = loop_run._entrants(Terms(["ips"], ["ncf"]), Life(RULES, 0))
    assert [each.name for each in entrants] == ["naive", "naive on ncf", "ips on ncf"]


def test_a_failure_is_reported(result):
    assert result.failures == {"Broken": "RuntimeError: out of order"}
    with pytest.raises(rc.InputError, match="out of order"):
        result.curve("Broken")


def test_a_second_call_resumes_and_other_rules_do_not(result, folder, monkeypatch):
    ran, live = [], loop_run.live
    monkeypatch.setattr(loop_run, "live", lambda *task: ran.append(task) or live(*task))
    again = rc.benchmark.loop(["popular", Truth], out=folder, **QUICK)
    assert not ran
    assert again.to_frame().equals(result.to_frame())
    assert len(pl.read_csv(folder / "loop.csv")) == 5 * 5 * 3
    other = rc.benchmark.loop("naive", out=folder, **QUICK | {"position": 1, "seeds": 1})
    assert len(ran) == 1
    assert "One world cannot tell" in str(other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rounds": 9}, "need 55 items"),
        ({"rounds": 0}, "rounds must be"),
        ({"explore": 0.9}, "explore must be"),
        ({"conformity": -1}, "between 0 and 10"),
        ({"correct": "duration"}, "cannot correct"),
        ({"correct": "position"}, "no position bias"),
        ({"methods": {"method": "ips", "name": "oracle"}}, "is taken"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(rc.InputError, match=message):
        rc.benchmark.loop(**QUICK | arguments)
