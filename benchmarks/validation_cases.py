"""Hold-outs on which `auto` may be developed. None touches a test split or a world of the leaderboard.

A case takes the data folder and a run's number. It gives the arguments of `train`, and what scores a model.
"""

import numpy as np
import polars as pl
from recalls import clicks_in, recalls

import recausal as rc

FIRST_SEED = 1000
USERS, ITEMS = 600, 200


def coat(folder, run):
    """Half of the given tenth of the random ratings. With too few a user for nDCG, by rank correlation."""
    data = rc.read_dataset("coat", folder / "coat")
    given, held = rc.split(rc.split(data.random, test=0.9, seed=0)[0], test=0.5, seed=run)
    held = held.join(data.log, on=["user", "item"], how="anti")

    pairs = held.select("user").unique().join(data.log.select("item").unique(), how="cross")

    def score(model):
        table = pairs.with_columns(rank=model.predict(pairs)).with_columns(pl.col("rank").rank().over("user"))
        return (
            held.join(table, on=["user", "item"]).select(pl.corr("rank", "rating", method="spearman")).item()
        )

    features = {"user_features": data.user_features, "item_features": data.item_features}
    return {"log": data.log, "random": given, **features}, score


def adressa(folder, run):
    """Up to two training clicks of every item, as the test has four."""
    log = clicks_in(folder / "adressa" / "train.txt").sample(fraction=1.0, shuffle=True, seed=run)
    held = (pl.int_range(pl.len()).over("item") < 2) & (pl.len().over("item") > 3)
    return {"log": log.filter(~held), "correct": "popularity"}, lambda m: recalls(m, log.filter(held)).mean()


def ciao(folder, run):
    """One of the training file's last periods, from those before it."""
    log, period = pl.read_csv(folder / "ciao" / "train_data.csv", separator="\t"), 8 - run % 3
    early = log.filter(pl.col("split_idx") < period).select("user", "item", "timestamp")
    held = log.filter(split_idx=period).join(early, on="user", how="semi").join(early, on="item", how="semi")
    return {"log": early, "correct": "nothing"}, lambda model: recalls(model, held).mean()


def kuairand(folder, run):
    """The latest fifth of the earliest four fifths."""
    data = rc.read_dataset("kuairand", folder / "kuairand_pure")
    early, held = rc.split(rc.split(data.log, test=0.2, by="time")[0], test=0.2, by="time")
    features = {"user_features": data.user_features, "item_features": data.item_features}
    pairs = held.select("user_id", "video_id").unique()

    def score(model):
        return rc.evaluate(pairs.with_columns(score=model.predict(pairs)), held, metrics=["uauc"])[
            "uauc"
        ].value

    return {"log": early, "correct": "nothing", **features}, score


def against(truth, log):
    """nDCG@10 among the items that are not in a user's log. A gain is the truth less its user's mean."""
    gain = np.array(truth, float)
    gain[log["user"], log["item"]] = np.nan
    gain -= np.nanmean(gain, axis=1, keepdims=True)
    user, item = np.indices(gain.shape).reshape(2, -1)

    def earned(scores):
        top = np.argsort(np.where(np.isnan(gain), np.inf, -scores), axis=1)[:, :10]
        return np.take_along_axis(gain, top, axis=1) @ (1 / np.log2(np.arange(10) + 2))

    pairs = pl.DataFrame({"user": user, "item": item})
    return lambda model: np.mean(earned(model.predict(pairs).reshape(gain.shape)) / earned(gain))


def table_of(truth, column):
    table = np.full((USERS, ITEMS), np.nan)
    table[truth["user"], truth["item"]] = truth[column]
    return table


def selection(_, run, strength=0.7):
    world = rc.simulate.shop(USERS, ITEMS, rows_per_user=20, selection=strength, seed=FIRST_SEED + run)
    return {"log": world.log, "random": world.random}, against(table_of(world.truth(), "rating"), world.log)


def unbiased(_, run):
    return selection(_, run, 0.0)


def popularity(_, run):
    world = rc.simulate.hype(USERS, ITEMS, hype=1.5, seed=FIRST_SEED + run)
    return {"log": world.log, "correct": "popularity"}, against(world.truth, world.log)


def fashion(_, run):
    world = rc.simulate.hype(USERS, ITEMS, hype=1.5, seed=FIRST_SEED + run)
    return {"log": world.log, "correct": "nothing"}, against(world.upcoming, world.log)


def position(_, run):
    world = rc.simulate.searches(USERS, ITEMS, lists_per_user=8, seed=FIRST_SEED + run)
    return {"log": world.log, "correct": "position"}, against(table_of(world.truth(), "relevance"), world.log)


def duration(_, run):
    world = rc.simulate.watched(USERS, ITEMS, share=0.15, seed=FIRST_SEED + run)
    return {"log": world.log, "correct": "duration"}, against(world.match, world.log)


def clickbait(_, run):
    world = rc.simulate.stories(USERS, ITEMS, shown=0.25, clickbait=1.5, seed=FIRST_SEED + run)
    options = {"outcome": "click", "conversion": "like", "item_features": world.item_features}
    return {"log": world.log, "correct": "clickbait", **options}, against(world.like_chance, world.log)


def hidden(_, run, strength=1.5):
    world = rc.simulate.hidden_confounder(USERS, ITEMS, selection=strength, seed=FIRST_SEED + run)
    options = {"log": world.log, "user_features": world.user_features}
    return options, against(table_of(world.truth, "rating"), world.log)


def unconfounded(_, run):
    return hidden(_, run, 0.0)


def shift(_, run, redrawn=2):
    world = rc.simulate.restless(USERS, ITEMS, redrawn=redrawn, seed=FIRST_SEED + run)
    return {"log": world.log}, against(table_of(world.truth, "utility"), world.log)


def steady(_, run):
    return shift(_, run, 0)


REAL = (coat, adressa, ciao, kuairand)
SIMULATED = (
    selection,
    unbiased,
    popularity,
    fashion,
    position,
    duration,
    clickbait,
    hidden,
    unconfounded,
    shift,
    steady,
)
CASES = {case.__name__: case for case in (*REAL, *SIMULATED)}
