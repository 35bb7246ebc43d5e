"""Every command and its Python call, at a usual size and ten times it: python benchmarks/jobs.py [WORD...]

A job runs if its name holds one of the words. Its command is cold: a fresh process that reads files, with
compiled code cached. Its call is warm: repeated in one process, on frames and models in memory. Logs have
100,000 rows, 3,000 users and 1,000 items, and then ten times each. A job is flagged if its CPU time or its
process's peak memory grows over 1.6 times as fast as its work. Linux only.
"""

import argparse
import compileall
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import recausal as rc

SCALES = (1, 10)
SLACK = 1.6  # for sorting, and for data that outgrow the caches
NOISE = 0.1  # seconds; growth up to this says nothing
CELLS = 100  # the growth of work on every user and every item
HERE = Path(__file__).resolve()
ONCE = {"tune": False, "progress": False}
ABC = ["a", "b", "c"]
LISTS = "--feature a --feature b --feature c --list-id list_id --position position"
SESSIONS = {"list_id": "list_id", "position": "position", "cluster": "session"}
COUPON = {"collected": "collected", "id": "customer", "margin": 14, "cost": 4}
CUSTOMER = ["age", "visits", "spend", "recency", "member", "app"]
STUDY = {"seeds": 2, "trials": 1, "folds": 1, "progress": False}


@dataclass(frozen=True)
class Job:
    """Files in `command`, and the arguments of `call`, are named for inputs in `job_inputs.py`."""

    name: str
    command: str | None = None
    call: Callable | None = None
    work: float | None = 10  # how much it grows; None for a job of one size


def ask_a_language_model(anchors):
    from job_inputs import reply

    return rc.audit.llm(reply, anchors["anchor"].to_list(), {"age": ["young", "old"]}, k=10, progress=False)


JOBS = [
    Job("help", "--help", work=None),
    Job("methods", "methods", lambda: rc.list_methods(), None),
    Job("demo", "demo --out demo", work=None),
    Job("split", "split ratings.csv --train a.csv --test b.csv", lambda ratings: rc.split(ratings)),
    Job("split, text ids by user", call=lambda text: rc.split(text, by="user")),
    Job("diagnose", "diagnose feed.csv", lambda feed: rc.diagnose(feed)),
    Job("diagnose, text ids", call=lambda text: rc.diagnose(text)),
    Job("diagnose, one heavy user", call=lambda heavy: rc.diagnose(heavy)),
    Job("train auto", "train ratings.csv --out out", lambda ratings: rc.train(ratings, progress=False)),
    Job(
        "train wmf, Parquet",
        "train events.parquet --method wmf --no-tune --out out",
        lambda events: rc.train(events, method="wmf", **ONCE),
    ),
    Job(
        "train dr, text ids, pandas",
        "train text.csv --method dr --no-tune --out out",
        lambda text_pandas: rc.train(text_pandas, method="dr", **ONCE),
    ),
    Job(
        "train naive, 200 features",
        call=lambda ratings, wide: rc.train(ratings, item_features=wide, method="naive", **ONCE),
    ),
    Job("train wmf, one heavy user", call=lambda heavy: rc.train(heavy, method="wmf", **ONCE)),
    Job("train bpr", call=lambda events: rc.train(events, method="bpr", iterations=2, **ONCE)),
    Job("update", "update model.model fresh.csv --out out", lambda model, fresh: rc.update(model, fresh)),
    Job(
        "update, one heavy user", call=lambda heavy_model, fresh: rc.update(heavy_model, fresh.drop("rating"))
    ),
    Job("show", "show model.model", lambda model: str(model)),
    Job("show, HTML", "show model.model --report out.html", lambda model: model.to_html("out.html")),
    Job("load, text ids", call=lambda text_model: rc.load("text_model.model")),
    Job("export", "export model.model --out vectors", lambda model: model.export("vectors")),
    Job("recommend, one user", "recommend model.model --for 7", lambda model: model.recommend(7)),
    Job(
        "recommend, one user, text ids",
        call=lambda text_model, text_test: text_model.recommend(text_test["user"][0]),
    ),
    Job("recommend, one heavy user", call=lambda heavy_model: heavy_model.recommend(0)),
    Job(
        "recommend, a new user",
        call=lambda model, test: model.recommend(history=test.head(20).with_columns(user=-1)),
    ),
    Job("recommend, all", "recommend model.model --out out.csv", lambda model: model.recommend(), CELLS),
    Job("recommend, lists of 200", call=lambda model: model.recommend(k=200), work=CELLS),
    Job("recommend, steered", call=lambda model: model.recommend(more_of="c0=a"), work=CELLS),
    Job(
        "predict",
        "predict model.model ratings.csv --out out.csv",
        lambda model, ratings: model.predict(ratings),
    ),
    Job("predict, one pair", call=lambda model, test: model.predict(test.head(1))),
    Job("predict, text ids, pandas", call=lambda text_model, text_pandas: text_model.predict(text_pandas)),
    Job(
        "evaluate ratings",
        "evaluate model.model test.csv --positive 4",
        lambda model, test: rc.evaluate(model, test, positive=4),
    ),
    Job(
        "evaluate in the catalogue",
        "evaluate event_model.model test.parquet --kind events",
        lambda event_model, test: rc.evaluate(event_model, test.drop("rating")),
        CELLS,
    ),
    Job("evaluate lists", call=lambda lists, test: rc.evaluate(lists, test.drop("rating"))),
    Job(
        "evaluate categories",
        call=lambda model, test: rc.evaluate(model, test, metrics="categories@10", positive=4),
        work=CELLS,
    ),
    Job(
        "evaluate, text ids, pandas",
        call=lambda text_model, text_test_pandas: rc.evaluate(text_model, text_test_pandas, positive=4),
    ),
    Job(
        "evaluate, one heavy user",
        call=lambda heavy_model, heavy_test: rc.evaluate(heavy_model, heavy_test, kind="ratings", positive=4),
    ),
    Job(
        "offpolicy",
        "offpolicy bandit.parquet --reward reward --propensity p_logged --target p_new",
        lambda bandit: rc.offpolicy(bandit, reward="reward", propensity="p_logged", target="p_new"),
    ),
    Job("explain", "explain model.model --for 7", lambda model: rc.explain.history(model, 7)),
    Job("explain by aspects", call=lambda model: rc.explain.aspects(model, range(20))),
    Job("explain, one heavy user", call=lambda heavy_model: rc.explain.history(heavy_model, 0)),
    Job(
        "fairness",
        "fairness model.model --sensitive group --test test.csv --positive 4",
        lambda model, test: rc.fairness.measure(model, test, sensitive="group", positive=4),
        CELLS,
    ),
    Job("cirs", "cirs tiring.model --steps 0", lambda tiring: rc.interactive.cirs(tiring, steps=0)),
    Job("discover", "discover feed.parquet", lambda feed: rc.discover(feed, progress=False)),
    Job(
        "incentives fit",
        f"incentives fit campaign.csv --features {','.join(CUSTOMER)} --collected collected --out out",
        lambda campaign: rc.incentives.fit(campaign, CUSTOMER, **COUPON),
    ),
    Job(
        "incentives fit, 100 features, pandas",
        call=lambda wide_campaign_pandas: rc.incentives.fit(
            wide_campaign_pandas, [*CUSTOMER, *wide_campaign_pandas.columns[-100:]], **COUPON
        ),
    ),
    Job(
        "incentives allocate",
        "incentives allocate policy.model later.csv --share 0.3 --out out.csv",
        lambda policy, later: policy.allocate(later, share=0.3),
    ),
    Job(
        "incentives evaluate",
        "incentives evaluate policy.model --share 0.3",
        lambda policy: policy.evaluate(share=0.3),
    ),
    Job(
        "incentives measure",
        "incentives measure policy.model mailed.csv",
        lambda policy, mailed: policy.measure(mailed),
    ),
    Job(
        "incentives strata",
        "incentives strata policy.model later.csv --out out.csv",
        lambda policy, later: policy.strata(later),
    ),
    Job(
        "incentives uplift",
        "incentives uplift policy.model later.csv --out out.csv",
        lambda policy, later: policy.uplift(later),
    ),
    Job(
        "audit fit",
        f"audit fit ranked.csv {LISTS} --cluster session",
        lambda ranked: str(rc.audit.fit(ranked, ABC, **SESSIONS)),
    ),
    Job("audit fit, lists of 2", call=lambda short_lists: rc.audit.fit(short_lists, ABC, **SESSIONS)),
    Job("audit fit, long lists", call=lambda long_lists: rc.audit.fit(long_lists, ABC, **SESSIONS)),
    Job(
        "audit change",
        f"audit change ranked.parquet --by arm {LISTS} --cluster session",
        lambda ranked: rc.audit.change(ranked, features=ABC, by="arm", **SESSIONS),
    ),
    Job(
        "audit watch",
        f"audit watch ranked.parquet {LISTS} --cluster session",
        lambda ranked: rc.audit.watch(ranked, ABC, **SESSIONS),
    ),
    Job(
        "audit compare",
        f"audit compare ranked.parquet {LISTS} --arm arm --account session",
        lambda ranked: rc.audit.compare(ranked, ABC, arm="arm", account="session"),
    ),
    Job("audit plan", "audit plan --change 0.5 --runs 30", lambda: rc.audit.plan(change=0.5, runs=30), None),
    Job(
        "audit llm",
        f"audit llm {shlex.quote(str(HERE.with_name('job_inputs.py')))}:reply --anchors anchors.csv "
        "--attribute age=young,old -k 10",
        ask_a_language_model,
    ),
    Job(
        "simulate shop",
        "simulate shop --users {scale}000 --out shop",
        lambda scale: rc.simulate.shop(1000 * scale),
    ),
    Job(
        "simulate campaign",
        "simulate campaign --rows {scale}0000 --out out.csv",
        lambda scale: rc.simulate.campaign(10_000 * scale),
    ),
    Job(
        "simulate ranked-lists",
        "simulate ranked-lists --trajectories {scale}00 --out out.csv",
        lambda scale: rc.simulate.ranked_lists(100 * scale),
    ),
    Job(
        "simulate suite",
        "simulate suite --dial duration --level 1 --method d2q --seeds 2 --trials 1 --folds 1",
        lambda: rc.benchmark.suite("duration", levels=[1], methods=["d2q"], threads=1, **STUDY),
        None,
    ),
    Job(
        "simulate loop",
        "simulate loop --method popular --rounds 2 --users {scale}00 --seeds 2 --trials 1 --folds 1",
        lambda scale: rc.benchmark.loop(["popular"], rounds=2, users=100 * scale, threads=1, **STUDY),
    ),
    Job(
        "benchmark",
        "benchmark test.csv --method ips --seeds 2 --trials 1 --folds 1",
        lambda test: rc.benchmark.run(test, methods=["ips"], threads=1, **STUDY),
    ),
]


def time_call(job, scales):
    """Prints CPU seconds, wall seconds and peak megabytes for each scale.

    Quick calls give their best of many.
    """
    from job_inputs import arguments_of
    from targets import peak_megabytes

    warnings.simplefilter("ignore")
    for scale in scales:
        with chdir(str(scale)):
            arguments, runs = arguments_of(job.call, scale), []
            if scale == scales[0]:
                job.call(*arguments)
            while sum(wall for _, wall in runs) < NOISE:
                cpu, wall = time.process_time(), time.perf_counter()
                job.call(*arguments)
                runs.append((time.process_time() - cpu, time.perf_counter() - wall))
        print(json.dumps([*map(min, zip(*runs, strict=True)), peak_megabytes()]), flush=True)


def prepare(jobs, scales):
    from job_inputs import arguments_of, write

    warnings.simplefilter("ignore")
    compileall.compile_dir(Path(rc.__file__).parent, quiet=2)  # as installing does
    for scale in scales:
        Path(str(scale)).mkdir(exist_ok=True)
        with chdir(str(scale)):
            for job in jobs:
                write(shlex.split(job.command or ""), scale)
                arguments_of(job.call or (lambda: None), scale)


def run(arguments, folder, **environment):
    """A process's output, and its CPU seconds, wall seconds and peak megabytes."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=out, stderr=errors, env=os.environ | environment
        )
        _, status, used = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0), errors.seek(0)
        if process.returncode:
            raise ChildProcessError(errors.read().strip().rpartition("\n")[2] or process.returncode)
        return out.read(), [used.ru_utime + used.ru_stime, wall, used.ru_maxrss * 1024 / 1e6]


def cold(job, folder, scales, **environment):
    for scale in scales:
        command = shlex.split(job.command.replace("{scale}", str(scale)))
        yield run(["-m", "recausal", *command], folder / str(scale), **environment)[1]


def warm(job, folder, scales):
    out, _ = run([HERE, "--call", job.name, "--scales", *map(str, scales)], folder)
    return map(json.loads, out.splitlines())


def first(job, folder, scales):
    """As `cold`, on a fresh install, where Numba has yet to compile."""
    with tempfile.TemporaryDirectory() as empty:
        return list(cold(job, folder, scales[:1], NUMBA_CACHE_DIR=empty))


def show(job, way, folder, scales):
    """Prints a row, and returns whether the job ran and grew no faster than its work."""
    row, steep = f"{job.name:38}{way.__name__:6}", False
    try:
        sizes = list(way(job, folder, scales if job.work else scales[:1]))
    except ChildProcessError as error:
        print(f"{row}FAILED: {error}", flush=True)
        return False
    row += "".join(f"{cpu:10.4f}{wall:8.3f}{megabytes:6.0f}" for cpu, wall, megabytes in sizes)
    if len(sizes) == 2:
        cpu, _, memory = (large / small for small, large in zip(*sizes, strict=True))
        steep = (cpu > SLACK * job.work and sizes[1][0] > NOISE) or memory > SLACK * min(job.work, 10)
        row += f"{cpu:9.1f}{memory:7.1f}{job.work:6}" + "  TOO STEEP" * steep
    print(row, flush=True)
    return not steep


def main():
    ways = {way.__name__: way for way in (cold, warm, first)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--ways", nargs="+", choices=ways, default=["cold", "warm"], help=first.__doc__)
    parser.add_argument("--scales", nargs="+", type=int, choices=SCALES, default=SCALES)
    parser.add_argument("--folder", type=Path, help="keeps the inputs for the next run")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    parser.add_argument("--prepare", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    jobs = [job for job in JOBS if any(word in job.name for word in asked.words or [""])]
    if asked.call:
        return time_call(next(job for job in JOBS if job.name == asked.call), asked.scales)
    if asked.prepare:
        return prepare(jobs, asked.scales)
    if not jobs:
        parser.error(f"No job has such a name. They are: {'; '.join(job.name for job in JOBS)}")
    # This process stays small, as a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        run([HERE, *sys.argv[1:], "--prepare"], folder)
        print(f"{'':44}{'usual size':>24}{'ten times':>24}{'growth':>22}")
        print(f"{'':44}" + f"{'CPU s':>10}{'wall s':>8}{'MB':>6}" * 2 + f"{'CPU':>9}{'memory':>7}{'work':>6}")
        fine = [
            show(job, ways[way], folder, asked.scales)
            for job in jobs
            for way in asked.ways
            if (job.call if way == "warm" else job.command)
        ]
    print(f"{fine.count(False)} of {len(fine)} rows failed or grew too steeply.")
    return 0 if all(fine) else 1


if __name__ == "__main__":
    sys.exit(main())
