from types import SimpleNamespace

import numpy as np
import pytest

from recausal.evaluation import catalogue
from recausal.evaluation.metrics import Metric
from recausal.models.seen import Seen
from tests.evaluation.per_user import per_user_metrics

METRICS = ["ndcg@5", "recall@3", "precision@100", "uauc"]


@pytest.mark.parametrize("compiled_from", [0, 1000])
@pytest.mark.parametrize("repeat", [False, True])
def test_blocks_agree_with_ranking_every_cell(monkeypatch, repeat, compiled_from):
    rng = np.random.default_rng(0)
    # The last user and the last item stand for unknown ones, which is where row -1 lands.
    scores = rng.integers(6, size=(21, 16)).astype(np.float32)
    seen, relevant = rng.random((2, 21, 16)) < 0.2
    seen[-1] = seen[:, -1] = relevant[3] = False
    asked = []
    model = SimpleNamespace(
        items=range(15),
        seen=Seen.of(*np.nonzero(seen), 20),
        score_catalogue=lambda rows: asked.append(len(rows)) or scores[rows, :-1],
    )
    monkeypatch.setattr(catalogue, "BLOCK_CELLS", 60)
    monkeypatch.setattr(catalogue, "_COMPILED_FROM", compiled_from)
    user, item = np.nonzero(relevant)
    placement = catalogue.place_in_catalogue(
        model, np.append(np.arange(20), -1), user, np.where(item == 15, -1, item), repeat=repeat
    )

    left_out = (seen & (not repeat)) | (np.arange(16) == 15)
    cells = np.nonzero(relevant | ~left_out)
    expected = per_user_metrics(
        cells[0], np.where(left_out, -np.inf, scores)[cells], relevant[cells], METRICS
    )
    for name in METRICS:
        np.testing.assert_allclose(placement.per_user(Metric.parse(name)), expected[name])
    guessed = per_user_metrics(cells[0], np.where(left_out, -np.inf, 0)[cells], relevant[cells], METRICS)
    for name in METRICS:
        np.testing.assert_allclose(placement.shuffled().per_user(Metric.parse(name)), guessed[name])
    assert max(asked) == 4
