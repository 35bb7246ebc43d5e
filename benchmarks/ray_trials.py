"""Tuning on Ray, two one-core nodes against one, on loopback: python benchmarks/ray_trials.py

The time is that of `auto`'s whole choice on 500,000 ratings: dividing the rows, every trial, and the check.
A short search warms each cluster first. Fewer trials come in smaller waves, and gain less.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from large_log import large_log
from nodes import one_core_nodes
from targets import finish, target, timed

from recausal.parallel.local import workers
from recausal.parallel.pool import open_pool
from recausal.report.progress import Progress
from recausal.training.job import read_job
from recausal.training.request import read_request


def measure(nodes, trials):
    log = large_log(users=20_000, items=4000, rows=500_000, held_out=0)[0]
    request = read_request("auto", None, "auto", None, {}, {})
    warming, job = (read_job(request, rows, {}, {}, {}) for rows in (log.head(70_000), log))
    with workers(1), one_core_nodes(nodes, 300 << 20) as address, open_pool(ray=address) as pool:
        warming.choose(2, Progress(1), pool=pool)
        start = time.process_time()
        seconds, choice = timed(lambda: job.choose(trials, Progress(1), pool=pool), repeats=1)
        own = time.process_time() - start
    count = sum(each.trials for each in choice.tuning.candidates)
    print(f"{nodes} node(s): {count} trials in {seconds:.1f} s; the driver used {own:.1f} CPU s", flush=True)
    return seconds, choice


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    trials = parser.parse_args().trials
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        (one, first), (two, second) = fresh.map(measure, (1, 2), (trials, trials))
    target("two nodes tune at least 1.7x as fast as one", f"{one / two:.2f}x", one / two >= 1.7)
    target("both clusters make the same choice, bit for bit", first == second, first == second)
    finish()


if __name__ == "__main__":
    main()
