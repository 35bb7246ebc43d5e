"""Speed beside the peers, on one machine in one run: python benchmarks/speed.py

Needs `pip install torch==2.13.0`, then `pip install implicit cornac lenskit`. Every fit starts from the same
Polars frame. Times are the best of `--repeats`, after a small fit that loads the compiled code.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import targets
from large_log import large_log
from targets import finish, race, target
from threadpoolctl import threadpool_limits

import recausal as rc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--only", nargs="*", default=["wmf", "cornac", "lenskit", "auto", "memory"])
arguments = parser.parse_args()

train, held_out = large_log()
validation, test = held_out.head(len(held_out) // 2), held_out.tail(len(held_out) // 2)
events = train.drop("rating")
WMF = {"method": "wmf", "tune": False, "factors": 64, "iterations": 10, "progress": False}


timed = partial(targets.timed, repeats=arguments.repeats)


def recall(lists, held):
    return len(held.join(lists, on=["user", "item"], how="semi")) / len(held)


def rmse(predict, held):
    return float(np.sqrt(np.mean((np.clip(predict(held), 1, 5) - held["rating"].to_numpy()) ** 2)))


def against_implicit():
    from implicit.als import AlternatingLeastSquares
    from scipy import sparse

    def fit(ridge):
        matrix = sparse.csr_matrix(
            (np.ones(len(events), np.float32), (events["user"].to_numpy(), events["item"].to_numpy()))
        )
        model = AlternatingLeastSquares(64, ridge, alpha=11, iterations=10, random_state=0)
        model.fit(matrix, show_progress=False)
        return model, matrix

    def top_ten(model, matrix):
        return model.recommend(np.arange(matrix.shape[0]), matrix, N=10)[0]

    def as_lists(items):
        return pl.DataFrame(
            {"user": np.repeat(np.arange(len(items)), 10), "item": items.ravel().astype(np.int64)}
        )

    with threadpool_limits(1, "blas"):  # as implicit asks; it runs its own threads
        ridge = max((30, 100, 300), key=lambda ridge: recall(as_lists(top_ten(*fit(ridge))), validation))
        their_fit, theirs = timed(lambda: fit(ridge))
    served = []
    for threads in (1, None):
        with threadpool_limits(threads, "blas"):
            served.append(timed(lambda: top_ten(*theirs)))
    their_serving, their_items = min(served, key=lambda run: run[0])
    our_serving, lists = timed(lambda: wmf.recommend(k=10))
    ours, their_recall = recall(lists, test), recall(as_lists(their_items), test)
    recalls, as_good = f"recall@10 {ours:.4f} against {their_recall:.4f}", ours >= their_recall - 0.001
    race("`wmf` on 5M events", wmf_time, "implicit", their_fit, 3, recalls, as_good=as_good)
    race("Top 10 for 100,000 users", our_serving, "implicit", their_serving, 4)


def cornac_runs():
    import cornac

    loading, data = timed(lambda: cornac.data.Dataset.from_uir(list(train.iter_rows())), repeats=1)

    def fit(epochs, rate, ridge):
        model = cornac.models.MF(k=14, max_iter=epochs, learning_rate=rate, lambda_reg=ridge).fit(data)

        def predict(pairs):
            user = np.array([data.uid_map[each] for each in pairs["user"]])
            item = np.array([data.iid_map[each] for each in pairs["item"]])
            dots = np.einsum("ij,ij->i", model.u_factors[user], model.i_factors[item])
            return model.global_mean + model.u_biases[user] + model.i_biases[item] + dots

        return predict

    grid = [
        (epochs, rate, ridge) for epochs in (10, 20, 40) for rate in (0.01, 0.02) for ridge in (0.02, 0.05)
    ]
    return loading, [timed(lambda each=each: fit(*each), repeats=1) for each in grid]


def lenskit_runs():
    from lenskit.als import BiasedMFScorer
    from lenskit.data import from_interactions_df

    frame = train.rename({"user": "user_id", "item": "item_id"})
    loading, data = timed(lambda: from_interactions_df(frame.to_pandas()), repeats=1)

    def fit(epochs, ridge):
        model = BiasedMFScorer(embedding_size=14, epochs=epochs, regularization=ridge)
        model.train(data)

        def predict(pairs):
            user, item = (
                model.users.numbers(pairs["user"].to_numpy()),
                model.items.numbers(pairs["item"].to_numpy()),
            )
            dots = np.einsum("ij,ij->i", model.user_embeddings[user], model.item_embeddings[item])
            return model.bias.global_bias + model.bias.user_biases[user] + model.bias.item_biases[item] + dots

        return predict

    return loading, [
        timed(lambda e=epochs, r=ridge: fit(e, r), repeats=1)
        for epochs in (5, 10, 20)
        for ridge in (0.05, 0.1)
    ]


@cache
def our_rating_runs():
    options = {
        "method": "naive",
        "tune": False,
        "factors": 14,
        "regularization_exponent": 1,
        "progress": False,
    }
    return [
        timed(
            lambda n=sweeps, r=ridge: rc.train(train, iterations=n, regularization=r, **options).predict,
            repeats=min(2, arguments.repeats),
        )
        for sweeps in (4, 5, 6, 8, 10)
        for ridge in (0.3, 0.45)
    ]


def against_rating_peer(name, runs, ratio):
    """Each side's quickest setting that comes within 0.002 of the peer's best validation RMSE."""
    ours, (loading, theirs) = our_rating_runs(), runs()
    goal = min(rmse(predict, validation) for _, predict in theirs) + 0.002
    (our_time, our_model), (their_fit, their_model) = (
        min((run for run in side if rmse(run[1], validation) <= goal), key=lambda run: run[0])
        for side in (ours, theirs)
    )
    detail = (
        f"RMSE {rmse(our_model, test):.4f} against {rmse(their_model, test):.4f}; "
        f"{loading:.2f} s of theirs is loading"
    )
    race(
        f"`naive` on 5M ratings, to the best RMSE of {name}",
        our_time,
        name,
        loading + their_fit,
        ratio,
        detail,
    )


def against_one_fit():
    jobs = {
        "dr": (3, lambda: rc.train(train, method="dr", tune=False, progress=False)),
        "dr with 64 factors": (
            3,
            lambda: rc.train(train, method="dr", tune=False, factors=64, progress=False),
        ),
        "auto on the ratings": (15, lambda: rc.train(train, progress=False)),
        "auto on the events": (15, lambda: rc.train(events, progress=False)),
    }
    for name, (most, job) in jobs.items():
        seconds, model = timed(job, repeats=min(2, arguments.repeats))
        if model.on_outcome_scale:
            quality = f"RMSE {rmse(model.predict, test):.4f}"
        else:
            quality = f"recall {recall(model.recommend(k=10), test):.4f}"
        measured = f"{seconds / wmf_time:.1f} ({seconds:.2f} s, {model.method}, {quality})"
        target(f"{name} at most {most} wmf fits", measured, seconds <= most * wmf_time)


def peak_memory():
    """Of a whole new process that loads the frame and fits it. Linux only."""
    with tempfile.TemporaryDirectory() as folder:
        events.write_parquet(path := Path(folder, "events.parquet"))
        program = (
            f"import polars, recausal; recausal.train(polars.read_parquet({str(path)!r}), **{WMF!r});"
            "import targets; print(targets.peak_megabytes())"
        )
        megabytes = float(subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent))
    target("wmf peak memory under 700 MB", f"{megabytes:.0f} MB", megabytes < 700)


rc.train(train.head(700_000), method="dr", tune=False, progress=False).recommend(k=10)
wmf_time, wmf = timed(lambda: rc.train(events, **WMF))
print(f"One wmf fit: {wmf_time:.2f} s")
PARTS = {
    "wmf": against_implicit,
    "cornac": partial(against_rating_peer, "Cornac MF", cornac_runs, 2),
    "lenskit": partial(against_rating_peer, "LensKit BiasedMF", lenskit_runs, 5),
    "auto": against_one_fit,
    "memory": peak_memory,
}
for part in arguments.only:
    PARTS[part]()
finish()
