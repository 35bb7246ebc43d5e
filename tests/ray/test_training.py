import os
import signal
from contextlib import nullcontext

import numpy as np
import pytest

import recausal as rc
from recausal.parallel.pool import Pool
from recausal.training import train as entry
from recausal.training.sharded import blocks, solver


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


@pytest.mark.parametrize(
    ("module", "step", "options"),
    [(solver, "_settled", {"method": "wmf", "tune": False}), (blocks, "_by_user", {"trials": 2})],
    ids=["in a sweep", "in the shuffle"],
)
def test_the_file_is_the_same_though_a_worker_is_killed(
    ray_cluster, folder, monkeypatch, module, step, options
):
    expected, note, here = file_without_ray(folder, **options), folder.parent / "killed", os.getpid()

    def killed_once(*arguments):
        """It runs in a worker of the tests' cluster, where the step is still the real one."""
        assert os.getpid() != here
        outcome = getattr(module, step)(*arguments)
        if not note.exists():
            note.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return outcome

    monkeypatch.setattr(module, step, killed_once)
    assert file_of(folder, ray_cluster, **options) == expected
    assert note.exists()


def test_ray_gives_the_model_from_memory(ray_cluster, folder):
    ours, theirs = (rc.train(folder, method="ips", tune=False, ray=ray) for ray in (ray_cluster, None))
    np.testing.assert_allclose(ours.recommend()["score"], theirs.recommend()["score"], atol=1e-3)


def test_a_bad_cell_on_a_worker_is_named_here(ray_cluster, folder):
    rc.simulate.shop(20, 20, rows_per_user=3).log.head(2).with_columns(rating=None).write_parquet(
        folder / "last.parquet"
    )
    with pytest.raises(rc.InputError, match=r"last\.parquet, row 1, column 'rating'"):
        rc.train(folder, ray=ray_cluster)
