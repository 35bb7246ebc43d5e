from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def terminal_width(monkeypatch):
    """Printed results wrap at the terminal, so tests fix its width."""
    monkeypatch.setenv("COLUMNS", "120")
