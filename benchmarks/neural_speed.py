"""The gradient solver beside RecBole, on one machine in one run: python benchmarks/neural_speed.py PYTHON

PYTHON is that of RecBole's environment; see `recbole_peer.py`. Both sides' settings were tuned on seed 0.
The common level is 97% of the best nDCG@10 that RecBole reaches within its budget. Our time is a whole
`rc.train` with the fewest epochs that reach it, after a small fit that loads the compiled code.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from neural_log import ndcg, neural_log
from targets import finish, race, timed

import recausal as rc

LEVEL, RATIO, MOST_EPOCHS = 0.97, 3, 6
PAIRWISE = {"loss": "pairwise", "learning_rate": 0.05}
GRAPH = {"loss": "softmax", "negatives": 32, "learning_rate": 0.1}
SEQUENCE = {"loss": "softmax", "negatives": 256, "regularization": 0.05, "dropout": 0, "max_length": 20}
# RecBole's model, its seconds of training, the seconds between its evaluations, and our settings.
MODELS = {
    "mf": ("BPR", 25, 1, PAIRWISE),
    "lightgcn": ("LightGCN", 45, 2, GRAPH),
    "sasrec": ("SASRec", 105, 7, SEQUENCE | {"layers": 1}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python", help="the interpreter that has RecBole")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
arguments = parser.parse_args()
train, valid = neural_log(arguments.seed)


def recbole(name, budget, every):
    """The common level, and RecBole's seconds of preparing and of training up to it."""
    with tempfile.TemporaryDirectory() as folder:
        train.write_csv(Path(folder, "train.csv"))
        valid.write_csv(Path(folder, "valid.csv"))
        command = [arguments.python, Path(__file__).with_name("recbole_peer.py"), folder, name]
        command += [f"--threads={arguments.threads}", f"--budget={budget}", f"--every={every}"]
        output = subprocess.check_output(
            command, env=os.environ | {"OMP_NUM_THREADS": str(arguments.threads)}
        )
    first, *curve = map(json.loads, output.splitlines())
    level = LEVEL * max(point["ndcg"] for point in curve)
    reached = next(point for point in curve if point["ndcg"] >= level)
    return level, first["prepare_seconds"], reached["train_seconds"]


def ours(level, **settings):
    """The epochs, seconds and nDCG of the shortest fit that reaches `level`, or of the longest tried."""
    options = {"method": "bpr", "tune": False, "threads": arguments.threads, "progress": False} | settings
    rc.train(train.head(20_000), iterations=1, **options)
    for epochs in range(1, MOST_EPOCHS + 1):
        seconds, model = timed(lambda n=epochs: rc.train(train, iterations=n, **options), repeats=1)
        if (quality := ndcg(model.recommend(k=10), valid)) >= level:
            break
    return epochs, seconds, quality


for backbone in arguments.models:
    name, budget, every, settings = MODELS[backbone]
    level, preparing, training = recbole(name, budget, every)
    epochs, seconds, quality = ours(level, backbone=backbone, **settings)
    race(
        f"`bpr` ({settings['loss']}) on `{backbone}`, to nDCG {level:.4f}",
        seconds,
        f"RecBole's {name}",
        training,
        RATIO,
        f"{epochs} epochs, nDCG {quality:.4f}; RecBole first prepares for {preparing:.1f} s",
        as_good=quality >= level,
    )
finish()
