import os
import signal
from contextlib import nullcontext

import numpy as np
import pytest

import recausal as rc
from recausal.parallel.pool import Pool
from recausal.training import train as entry
from recausal.training.sharded import blocks


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1500)
    monkeypatch.setattr(blocks, "PIECE_ROWS", 1)
    (tmp_path / "log").mkdir()
    for number, part in enumerate(rc.simulate.shop(250, 60, rows_per_user=15).log.iter_slices(1000)):
        part.write_parquet(tmp_path / "log" / f"{number}.parquet")
    return tmp_path / "log"


def file_of(folder, ray, **options):
    path = folder.parent / "model"
    rc.train(folder, ray=ray, iterations=3, **options).save(path)
    return path.read_bytes()


def file_without_ray(folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entry, "open_pool", lambda _: nullcontext(Pool()))
        return file_of(folder, "local", **options)


def test_a_worker_is_killed_in_a_sweep_and_the_model_is_the_same(ray_cluster, kill_worker, folder):
    killed = kill_worker(task=12)
    options = {"method": "wmf", "tune": False}
    assert file_of(folder, ray_cluster, **options) == file_without_ray(folder, **options)
    assert killed
    ours, theirs = rc.load(folder.parent / "model"), rc.train(folder, iterations=3, **options)
    np.testing.assert_allclose(ours.recommend()["score"], theirs.recommend()["score"], atol=1e-3)


def test_a_worker_dies_in_the_shuffle_and_the_tuned_model_is_the_same(ray_cluster, folder, monkeypatch):
    expected, note = file_without_ray(folder, trials=2), folder.parent / "died"

    def dying_once(*arguments):
        if not note.exists():
            note.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        from recausal.training.sharded.blocks import _by_user

        return _by_user(*arguments)

    monkeypatch.setattr(blocks, "_by_user", dying_once)
    assert file_of(folder, ray_cluster, trials=2) == expected
    assert note.exists()


def test_a_bad_cell_on_a_worker_is_named_here(ray_cluster, folder):
    rc.simulate.shop(20, 20, rows_per_user=3).log.head(2).with_columns(rating=None).write_parquet(
        folder / "last.parquet"
    )
    with pytest.raises(rc.InputError, match=r"last\.parquet, row 1, column 'rating'"):
        rc.train(folder, ray=ray_cluster)
