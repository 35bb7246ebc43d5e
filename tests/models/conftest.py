import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def genres():
    """Even users love even items and hate odd ones, and the reverse. Features say which is which."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((80, 40)) < 0.4)
    log = pl.DataFrame({"user": user, "item": item, "rating": np.where((user + item) % 2, 1, 5)})
    users = pl.DataFrame({"user": range(80), "age": ["young", "old"] * 40})
    items = pl.DataFrame({"item": range(40), "genre": ["pop|dance", "jazz"] * 20})
    return log, users, items
