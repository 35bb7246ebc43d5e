import json
import os

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.benchmark import compete
from recausal.extend import Among, Tuned

QUICK = {"seeds": 2, "trials": 2, "folds": 1, "threads": 1, "progress": False}
PAIR = ["user", "item"]


@pytest.fixture(scope="module")
def shop():
    return rc.simulate.shop(users=120, items=60, rows_per_user=15, random_rows=1500, selection=1.1)


class ItemMean:
    space = {"prior": Tuned(0.1, 1e4), "by": Among(("item", "user"))}  # noqa: RUF012
    predicts_outcome = True

    def __init__(self, prior=1e4, by="item"):
        self.prior, self.by = prior, by

    def fit(self, data):
        mean = data.log["outcome"].mean()
        shrunk = (pl.col("outcome").sum() + self.prior * mean) / (pl.len() + self.prior)
        self.means = data.log.group_by(self.by).agg(score=shrunk)

    def predict(self, pairs):
        return pairs.join(self.means, on=self.by, how="left", maintain_order="left")["score"]


class Counts:
    def fit(self, data):
        self.counts = dict(data.log["item"].value_counts().iter_rows())

    def predict(self, pairs):
        return [self.counts.get(item, 0) for item in pairs["item"]]


class Converted(Counts):
    def fit(self, data):
        self.counts = dict(data.log.group_by("item").agg(pl.col("conversion").mean()).iter_rows())


class Broken(Counts):
    def fit(self, data):
        raise RuntimeError("no luck")


def spy():
    class Spy(Counts):
        space = {"dial": Tuned(1.0, 2.0)}  # noqa: RUF012
        fits = []  # noqa: RUF012

        def __init__(self, dial=1.0):
            pass

        def fit(self, data):
            super().fit(data)
            self.fits.append(data)

    return Spy


def accuracy(board):
    return board.to_frame().drop("seconds", "fit_seconds", "cost", "megabytes")


def test_a_planted_bias_is_found_and_the_figures_are_those_of_evaluate(shop):
    test = shop.truth().join(pl.concat([shop.log, shop.random]), on=PAIR, how="anti")
    given = shop.random.sample(200, seed=0)
    own = {"method": ItemMean, "prior": 5.0, "by": "item"}
    board = rc.benchmark.run(shop.log, given, test=test, methods=["ips", own], metrics="rmse,ndcg@5", **QUICK)
    assert [each.name for each in board.standings[:2]] == ["ips", "naive"]
    assert (board["ips"].verdict, board["naive"].verdict) == ("better", "plain")
    assert "1 beats the tuned plain model: ips" in board.conclusion()

    mean = shop.log["rating"].mean()
    means = shop.log.group_by("item").agg(score=(pl.col("rating").sum() + 5 * mean) / (pl.len() + 5))
    scores = test.join(means, on="item", how="left").fill_null(mean).drop("rating")
    direct = rc.evaluate(scores, test, metrics=["rmse", "ndcg@5"])
    for metric in ("rmse", "ndcg@5"):
        ours = board["ItemMean"].metrics[metric]
        assert ours.value == pytest.approx(direct[metric].value)
        assert ours.high - ours.low == pytest.approx(direct[metric].high - direct[metric].low, rel=0.2)


def test_no_choice_depends_on_the_test(shop):
    test = shop.truth().sample(2000, seed=0)
    chosen = []
    for outcome in (pl.col("rating"), 6 - pl.col("rating")):
        board = rc.benchmark.run(
            shop.log, test=test.with_columns(rating=outcome), methods=["auto", "ips"], **QUICK
        )
        seeds = {each["name"]: each["seeds"] for each in board.to_dict()["standings"]}
        chosen.append(
            {name: [(s.fitted, s.settings, s.validation) for s in runs] for name, runs in seeds.items()}
        )
    assert chosen[0] == chosen[1]


def test_entrants_get_the_same_tables_and_budget_and_none_of_the_test(shop):
    model = spy()
    features = pl.DataFrame({"item_id": [str(item) for item in range(60)], "price": ["1.5", "2.5", "4"] * 20})
    board = rc.benchmark.run(
        shop.log, shop.random, None, features, methods=["ips", model], **QUICK | {"seeds": 1, "trials": 3}
    )
    assert [each.trials for each in board.standings] == [3, 3, 3]
    *tuning, last = model.fits
    assert (len(tuning), len(last.log), len(last.random)) == (3, len(shop.log), 150)
    assert all(len(each.log) < len(last.log) for each in tuning)
    assert last.item_features.schema == {"item": last.log["item"].dtype, "price": pl.Float64}
    unseen = shop.random.join(pl.concat([last.log, last.random]), on=PAIR, how="anti")
    assert board.setting.test_rows == len(unseen) == 1350 - board.setting.repeats
    assert board.setting.repeats > 0


def test_an_outside_model_is_tuned(shop):
    board = rc.benchmark.run(
        shop.log,
        shop.random,
        methods=[ItemMean, {"method": ItemMean(), "name": "as it is"}],
        metrics=["rmse"],
        **QUICK | {"trials": 8},
    )
    tuned = next(each for each in board.to_dict()["standings"] if each["name"] == "ItemMean")
    assert all(seed.settings["prior"] < 1e3 for seed in tuned["seeds"])
    assert board.difference("ItemMean", "as it is").value < 0


def test_an_outside_model_ranks_the_catalogue_as_a_built_in_one_does():
    log = rc.simulate.hype(users=150).log.select(PAIR)
    board = rc.benchmark.run(log, methods=["popular", Counts], **QUICK)
    assert board.metrics == ["recall@20", "ndcg@20"]
    assert board["Counts"].metrics == board["popular"].metrics
    assert board["Counts"].long_tail == board["popular"].long_tail
    assert board["popular"].long_tail.value < board["wmf"].long_tail.value


def test_a_failure_is_reported_and_the_rest_go_on(shop):
    board = rc.benchmark.run(shop.log, methods=[Broken, "pbm", "popular"], **QUICK)
    assert {each.name for each in board.standings} == {"naive", "popular"}
    assert board.failures["Broken"] == "RuntimeError: no luck"
    assert "needs the position" in board.failures["pbm"]
    assert board.to_frame()["failure"].drop_nulls().len() == 2
    with pytest.raises(KeyError, match="no luck"):
        board["Broken"]


def test_worker_processes_give_the_same_result_and_outlive_a_crash(shop, monkeypatch):
    monkeypatch.setattr("recausal.parallel.processes.RETRIES", 0)  # Each would start a new process.

    class Dying:
        def fit(self, data):
            os._exit(1)

        def predict(self, pairs):
            return np.zeros(len(pairs))

    terms = QUICK | {"seeds": 1}
    here = rc.benchmark.run(shop.log, shop.random, methods=["ips"], **terms)
    there = rc.benchmark.run(shop.log, shop.random, methods=["ips", Dying], **terms | {"threads": 2})
    assert "died" in there.failures["Dying"]
    assert accuracy(there).drop("failure").head(2).equals(accuracy(here))


def test_a_stopped_run_resumes_with_the_same_result(shop, tmp_path, monkeypatch):
    def run(out, log=shop.log, **changes):
        return rc.benchmark.run(log, shop.random, methods=["ips", "eib"], out=out, **QUICK | changes)

    whole, calls, limit, real = run(None), [], [4], compete.run_trial

    def counted(*task):
        if len(calls) == limit[0]:
            raise KeyboardInterrupt
        calls.append(task[0].name)
        return real(*task)

    monkeypatch.setattr(compete, "run_trial", counted)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    stored = sorted((tmp_path / "trials").iterdir())
    assert len(stored) == 4
    stored[0].write_bytes(stored[0].read_bytes()[:-9])
    limit[0] = None
    assert accuracy(run(tmp_path)).equals(accuracy(whole))
    assert len(calls) == 4 + 3
    assert pl.read_csv(tmp_path / "leaderboard.csv")["method"].to_list() == [e.name for e in whole.standings]
    assert json.loads((tmp_path / "leaderboard.json").read_text())["plain"] == "naive"
    for changes in ({"trials": 1}, {"log": shop.log[1:]}):
        calls.clear()
        run(tmp_path, seeds=1, **changes)
        assert len(calls) == 3


def test_names_stay_text(shop):
    name = r"<script>a_b & \input{x} 5%"
    board = rc.benchmark.run(shop.log, methods=[{"method": "popular", "name": name}], **QUICK | {"seeds": 1})
    assert "<script>a_b" not in board.to_html()
    assert r"\textless{}script\textgreater{}a\_b \& \textbackslash{}input\{x\} 5\%" in board.to_latex()


def test_a_toml_file_gives_the_result_of_its_arguments(shop, tmp_path):
    shop.log.write_csv(tmp_path / "log.csv")
    (tmp_path / "study.toml").write_text(
        'data = "log.csv"\nseeds = 9\n'
        'methods = ["eib", {method = "ips", clip = 0.5}]\n[settings]\nfactors = 2\n'
    )
    written = rc.benchmark.run(tmp_path / "study.toml", **QUICK)
    called = rc.benchmark.run(
        tmp_path / "log.csv",
        methods=["eib", {"method": "ips", "clip": 0.5}],
        settings={"factors": 2},
        **QUICK,
    )
    assert accuracy(written).equals(accuracy(called))
    assert written.setting.seeds == [0, 1]
    assert written["ips (clip=0.5)"].family == "weighting"
    assert {
        seed.settings["factors"] for each in written.to_dict()["standings"] for seed in each["seeds"]
    } == {2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "log.csv"\nmethod = ["ips"]', "Did you mean 'methods'"),
        ('data = "log.csv"\nseeds = "many"', "'seeds' cannot be 'many'"),
        ("data = ", "not valid TOML"),
        ('data = "log.csv"\nmethods = ["os:system"]', "There is no method 'os:system'"),
        ("seeds = 2", "Give a log"),
    ],
)
def test_a_faulty_toml_file_is_refused(shop, tmp_path, text, message):
    shop.log.write_csv(tmp_path / "log.csv")
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(rc.InputError, match=message):
        rc.benchmark.run(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["isp"]}, "Did you mean 'ips'"),
        ({"methods": [object()]}, "neither a method's name nor a model"),
        ({"methods": [ItemMean(1), ItemMean(2)]}, "Two different entrants"),
        ({"methods": [{"method": "ips", "name": "naive"}]}, "the plain model's"),
        ({"settings": {"factorz": 2}}, "not a setting"),
        ({"protocol": "autodebias"}, "tests on a random sample"),
        ({"protocol": "standart"}, "Did you mean 'standard'"),
        ({"correct": "position"}, "cannot test"),
        ({"metrics": ["gini@5"]}, "cannot rank by"),
        ({"positive": 9}, "none reaches 9"),
        ({"seeds": 0}, "seeds must be"),
        ({"settings": ["factors"]}, "must be a dict"),
        ({"correct": "selction"}, "Did you mean 'selection'"),
        ({"methods": [{"method": "naive", "name": "naive", "factors": 1}]}, "the plain model's"),
        ({"folds": 9}, "folds must be"),
        ({"method": "ips"}, "Did you mean 'methods'"),
    ],
)
def test_bad_arguments_are_refused_before_any_trial(shop, arguments, message, monkeypatch):
    monkeypatch.delattr(compete, "run_trial")
    with pytest.raises(rc.InputError, match=message):
        rc.benchmark.run(shop.log, **arguments)


def test_a_test_of_training_rows_is_refused(shop):
    with pytest.raises(rc.InputError, match="in the training data too"):
        rc.benchmark.run(shop.log, test=shop.log.head(50))


def test_each_backbone_brings_its_plain_model():
    log = rc.simulate.hype(users=150).log
    board = rc.benchmark.run(
        log, methods=["pd", "auto"], backbones=["ease"], correct="popularity", **QUICK | {"seeds": 1}
    )
    assert {each.name for each in board.standings} == {"wmf", "ease", "pd on ease", "auto"}
    assert (board["pd on ease"].plain, board["ease"].plain) == ("ease", "wmf")
    assert board["pd on ease"].less_plain.value == board.difference("pd on ease", "ease").value


def test_a_conversion_is_scored_on_the_clicks():
    rng = np.random.default_rng(0)
    user, item = rng.integers(0, 150, 6000), rng.integers(0, 80, 6000)
    click = rng.random(6000) < 0.5
    bought = click & (rng.random(6000) < np.where(item % 2, 0.8, 0.1))
    log = pl.DataFrame({"user": user, "item": item, "click": click, "bought": bought}).cast(pl.Int64)
    board = rc.benchmark.run(
        log,
        conversion="bought",
        methods=["esmm", "ips", Converted],
        metrics=["auc"],
        **QUICK | {"seeds": 1, "trials": 1},
    )
    assert board.setting.test_rows < 700
    assert len(board.standings) == 3
    assert min(each.metrics["auc"].value for each in board.standings) > 0.75
    assert "does not score" in board.failures["ips"]


def test_all_are_tuned_for_what_ranks_them(shop):
    def aims(metric):
        board = rc.benchmark.run(shop.log, shop.random, methods=["ips", "wmf"], metrics=[metric], **QUICK)
        return {each["name"]: each["seeds"][0].validation_metric for each in board.to_dict()["standings"]}

    assert set(aims("ndcg@5").values()) == {"rank correlation"}
    assert aims("rmse") == {"naive": "RMSE", "ips": "RMSE", "wmf": "rank correlation"}


def test_a_column_of_exposures_does_not_reweigh_the_test(shop):
    boards = [
        rc.benchmark.run(
            shop.log.with_columns(**{name: shop.exposure}), exposure=name, methods=["naive"], **QUICK
        )
        for name in ("exposure", "p")
    ]
    assert accuracy(boards[0]).equals(accuracy(boards[1]))


def test_a_table_is_never_misread_or_dropped_in_silence(shop):
    with pytest.raises(rc.InputError, match="no outcome is recognised among 'zzz'"):
        rc.benchmark.run(shop.log, test=shop.random.rename({"rating": "zzz"}))
    with pytest.raises(rc.InputError, match="of no use"):
        rc.benchmark.run(shop.log, shop.random, correct="nothing")


def test_stored_trials_follow_the_users_code(shop, tmp_path):
    def made(sign):
        class Signed(Counts):
            def predict(self, pairs):
                return sign * np.array(super().predict(pairs))

        return Signed

    def auc(model):
        board = rc.benchmark.run(
            shop.log, methods=[model], metrics=["auc"], out=tmp_path, **QUICK | {"seeds": 1}
        )
        return board["Signed"].metrics["auc"].value

    assert auc(made(1)) + auc(made(-1)) == pytest.approx(1)
