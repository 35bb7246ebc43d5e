import polars as pl
from polars.testing import assert_frame_equal

import recausal as rc


def test_recommendations_survive_a_killed_worker(ray_cluster, kill_worker, tmp_path):
    model = rc.train(rc.simulate.shop(users=60, items=40, rows_per_user=10).log, method="naive", tune=False)
    killed = kill_worker(task=1)
    assert model.recommend_to(tmp_path / "out", k=3, deny=[0], users_per_part=20, ray=ray_cluster) == 180
    assert killed
    assert len(list((tmp_path / "out").iterdir())) == 3
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), model.recommend(k=3, deny=[0]), check_exact=True)


def test_an_audit_survives_a_killed_worker(ray_cluster, kill_worker, tmp_path, monkeypatch):
    lists = rc.simulate.ranked_lists(12, noise=1.0)
    size = len(lists) // 3 + 1
    monkeypatch.setattr("recausal.audit.folder.shards.SHARD_ROWS", size)
    for number, part in enumerate(lists.iter_slices(size)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    killed = kill_worker(task=16)  # in the second pass of Newton's method
    on_ray, here, whole = (
        rc.audit.fit(source, ["pop", "tox"], ray=ray).to_frame()
        for source, ray in ((tmp_path, ray_cluster), (tmp_path, None), (lists, None))
    )
    assert killed
    assert_frame_equal(on_ray, here, check_exact=True)
    assert_frame_equal(on_ray, whole, rel_tol=1e-8)
