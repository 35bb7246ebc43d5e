"""Recall@20 over the whole catalogue less each user's training items, for the popularity benchmarks."""

import polars as pl


def recalls(model, test):
    """One for each test user, in order of id. A user whom the model does not know gets its fallback."""
    lists = model.recommend(test["user"].unique().sort(), k=20)
    found = test.select("user", "item").unique().join(lists, on=["user", "item"], how="left")
    return found.group_by("user").agg(pl.col("score").is_not_null().mean()).sort("user")["score"].to_numpy()


def clicks_in(path):
    """From lines of a user and then their items."""
    lines = [list(map(int, line.split())) for line in path.read_text().strip().splitlines()]
    return pl.DataFrame(
        [(user, item) for user, *items in lines for item in items], ["user", "item"], orient="row"
    )
