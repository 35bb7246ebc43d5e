"""The inputs of `jobs.py`. Each is made at a `scale` of 1 or 10, from the inputs that its arguments name."""

import inspect
from pathlib import Path

import numpy as np
import polars as pl

import recausal as rc

ROWS = 100_000
QUIET = {"tune": False, "progress": False}
MAKERS = {}


def made(maker):
    MAKERS[maker.__name__] = maker
    return maker


def value_of(name, scale):
    """That input, read from the current folder, where its first use wrote it."""
    if name == "scale":
        return scale
    table, saved = Path(f"{name}.parquet"), Path(f"{name}.model")
    if not (table.exists() or saved.exists()):
        value = MAKERS[name](*arguments_of(MAKERS[name], scale))
        value.write_parquet(table) if isinstance(value, pl.DataFrame) else value.save(saved)
    return pl.read_parquet(table) if table.exists() else rc.load(saved)


def arguments_of(function, scale):
    """A name that ends in `_pandas` asks for that table as a pandas frame."""
    return [
        value_of(name.removesuffix("_pandas"), scale).to_pandas()
        if name.endswith("_pandas")
        else value_of(name, scale)
        for name in inspect.signature(function).parameters
    ]


def write(files, scale):
    for path in map(Path, files):
        if path.stem in MAKERS and not path.exists():
            value = value_of(path.stem, scale)
            if path.suffix == ".csv":
                value.write_csv(path)


def _ratings(rows, users, items, seed):
    """Power-law users and items. Taste and the items' quality are the same under every seed."""
    rng = np.random.default_rng(seed)
    user, item = (
        (count * rng.random(rows) ** power).astype(int) for count, power in ((users, 1.5), (items, 2))
    )
    rating = 3.3 + 0.6 * np.sin(item) + np.sin(user) * np.cos(3 * item) + rng.normal(0, 0.6, rows)
    return pl.DataFrame({"user": user, "item": item, "rating": rating.round().clip(1, 5).astype(int)})


def _as_text(log):
    """Ids of the length of a UUID, in no useful order."""
    return log.with_columns(
        pl.format("{}-{}", pl.col(role).hash(1), pl.col(role).hash(2)).alias(role)
        for role in ("user", "item")
    )


def _features(role, count, width):
    rng = np.random.default_rng(0)
    numbers = {f"x{at}": rng.normal(size=count).round(3) for at in range(width // 2)}
    levels = {f"c{at}": np.array([*"abcdefgh"])[rng.integers(8, size=count)] for at in range(width // 2)}
    return pl.DataFrame({role: np.arange(count)} | numbers | levels)


@made
def ratings(scale):
    return _ratings(ROWS * scale, 3000 * scale, 1000 * scale, 0)


@made
def test(scale):
    return _ratings(ROWS * scale // 5, 3000 * scale, 1000 * scale, 1)


@made
def fresh(scale):
    return _ratings(ROWS * scale // 20, 3100 * scale, 1020 * scale, 2)


@made
def events(ratings):
    return ratings.drop("rating")


@made
def text(ratings):
    return _as_text(ratings)


@made
def text_test(test):
    return _as_text(test)


@made
def heavy(ratings, scale):
    """As many rows again belong to one user, who has nearly every one of very many items."""
    own = _ratings(ROWS * scale, 1, 1, 3).with_columns(item=np.arange(ROWS * scale) // 10)
    return pl.concat([ratings, own]).drop("rating")


@made
def heavy_test(scale):
    return _ratings(ROWS * scale, 1, 10_000 * scale, 4)


@made
def people(scale):
    return _features("user", 3000 * scale, 4).with_columns(group=pl.col("c0") < "e")


@made
def shelves(scale):
    return _features("item", 1000 * scale, 4)


@made
def wide(scale):
    return _features("item", 1000 * scale, 200)


@made
def model(ratings, people, shelves):
    return rc.train(ratings, user_features=people, item_features=shelves, method="naive", **QUIET)


@made
def text_model(text):
    return rc.train(text, method="naive", **QUIET)


@made
def event_model(events):
    return rc.train(events, method="wmf", **QUIET)


@made
def heavy_model(heavy):
    return rc.train(heavy, method="wmf", **QUIET)


@made
def lists(event_model):
    return event_model.recommend(k=20)


@made
def feed(scale):
    return rc.simulate.feed(2500 * scale, 500 * scale, position=0.7, duration=0.5)


@made
def tiring(scale):
    from recausal.simulate.fatigue import tiring as world_of

    world = world_of(200 * scale)
    return rc.train(world.log, item_features=world.item_features, method="cirs", **QUIET)


@made
def bandit(scale):
    return rc.simulate.bandit(ROWS * scale).log


@made
def campaign(scale):
    return rc.simulate.campaign(20_000 * scale).table


@made
def wide_campaign(scale):
    table = rc.simulate.campaign(3000 * scale).table
    return table.hstack(_features("row", len(table), 100).drop("row"))


@made
def policy(campaign):
    features = ["age", "visits", "spend", "recency", "member", "app"]
    return rc.incentives.fit(campaign, features, collected="collected", id="customer", margin=14, cost=4)


@made
def later(scale):
    return rc.simulate.campaign(20_000 * scale, seed=1).table


@made
def mailed(policy, later):
    return policy.allocate(later, share=0.3, holdout=0.2).with_columns(pl.col("collected") * pl.col("treat"))


def _ranked(rows, length):
    """Lists of that length from one noisy ranker, in 100 sessions, of which the later half is another arm."""
    rng, row = np.random.default_rng(0), np.arange(rows)
    features = rng.normal(size=(3, rows))
    score = np.array([1, -0.5, 0.2]) @ features + rng.gumbel(size=rows)
    position = 1 + np.argsort(np.argsort(-score.reshape(-1, length))).ravel()
    session = row * 100 // rows
    columns = {"list_id": row // length, "position": position, "session": session, "arm": session // 50}
    return pl.DataFrame(columns | dict(zip("abc", features, strict=True)))


@made
def ranked(scale):
    return _ranked(ROWS * scale // 2, 20)


@made
def short_lists(scale):
    return _ranked(ROWS * scale // 2, 2)


@made
def long_lists(scale):
    """The lists grow, and not their number."""
    return _ranked(ROWS * scale // 2, 500 * scale)


@made
def anchors(scale):
    return pl.DataFrame({"anchor": [f"Director {number}" for number in range(20 * scale)]})


def reply(prompt):
    """Stands in for a language model."""
    return [f"Film {number}" for number in np.random.default_rng(list(prompt.encode())).permutation(30)[:10]]
