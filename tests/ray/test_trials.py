import recausal as rc
from recausal.parallel.local import workers
from recausal.parallel.pool import open_pool
from recausal.report.progress import Progress
from recausal.training.job import read_job
from recausal.training.request import read_request


def test_tuning_on_ray_equals_tuning_here_though_a_worker_is_killed(ray_cluster, kill_worker):
    shop = rc.simulate.shop(150, 60, rows_per_user=15, random_rows=150)
    job = read_job(
        read_request("auto", None, "auto", None, {}, {}), shop.log, {"random": shop.random}, {}, {}
    )
    killed = kill_worker(task=4)
    with workers(1), open_pool(ray=ray_cluster) as pool:
        # With one fold, the check takes the trials' own models here, and fits them again after Ray.
        here, there = (job.choose(6, Progress(1), folds=1, pool=each) for each in (None, pool))
    assert killed
    assert here.tuning.comparisons
    assert here == there
