import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def cells():
    """Every pair of a world where liked and visible items are logged more, and scores run too high."""
    rng = np.random.default_rng(0)
    user, item = np.indices((600, 30)).reshape(2, -1)
    quality, visibility = rng.normal(size=(2, 30))
    liking = 0.6 * quality[item] + 0.8 * rng.normal(size=len(user))
    rating = np.clip(np.round(2.6 + liking + 0.6 * rng.normal(size=len(user))), 1, 5)
    exposure = np.clip(0.3 * np.exp(0.45 * (rating - 3) + 0.3 * visibility[item]), 0.05, 0.9)
    score = 3.2 + 0.7 * liking + 0.4 * rng.normal(size=len(user))
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating, "score": score, "exposure": exposure})
    return frame.with_columns(logged=rng.random(len(user)) < exposure, draw=rng.random(len(user)))


@pytest.fixture(scope="session")
def scores(cells):
    return cells.select("user", "item", "score")


@pytest.fixture(scope="session")
def logged(cells):
    return cells.filter("logged").select("user", "item", "rating", "exposure")
