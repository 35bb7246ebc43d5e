import recausal as rc


def test_a_leaderboard_on_ray_equals_the_local_one_though_a_worker_is_killed(ray_cluster, kill_worker):
    shop = rc.simulate.shop(users=100, items=50, rows_per_user=12, random_rows=800)

    def board(**where):
        terms = {"methods": ["ips"], "seeds": 2, "trials": 2, "folds": 1, "progress": False}
        frame = rc.benchmark.run(shop.log, shop.random, **terms, **where).to_frame()
        return frame.drop("seconds", "fit_seconds", "cost", "megabytes")

    here, killed = board(threads=1), kill_worker(task=1)
    assert board(ray=ray_cluster).equals(here)
    assert len(killed) == 1
