"""Popularity bias on Adressa's published split: python benchmarks/adressa.py FOLDER

The test has four clicks for every item. SETTINGS are each method's best of a small grid, on a hold-out of the
training file in which all items count the same. That hold-out also sets the knobs. Intervals are over users.
"""

import argparse
from pathlib import Path

from recalls import clicks_in, recalls
from targets import finish, paired, target

import recausal as rc

PUBLISHED = {"mf": 0.109, "lightgcn": 0.127}
COMMON = {"factors": 64, "trials": 1}
BROAD = {"negatives": 32, "regularization_exponent": 0.2}
SETTINGS = {
    ("macr", "mf"): {
        "iterations": 20,
        "learning_rate": 0.02,
        "regularization": 0.1,
        "item_weight": 0.1,
        "regularization_exponent": 0.7,
    },
    ("bpr", "mf"): BROAD
    | {
        "iterations": 80,
        "learning_rate": 0.02,
        "regularization": 0.2,
        "regularization_exponent": 0,
        "loss": "softmax",
    },
    ("macr", "lightgcn"): BROAD
    | {"iterations": 60, "learning_rate": 0.05, "regularization": 0.1, "item_weight": 0.1},
    ("bpr", "lightgcn"): BROAD
    | {"iterations": 20, "learning_rate": 0.05, "regularization": 0.02, "loss": "softmax"},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder


def trained(**options):
    return rc.train(train, correct="popularity", progress=False, **options)


def beside(ours, name, theirs):
    return f"{name} {theirs.mean():.4f}, gain {paired(ours, theirs):+.4f}"


train, test = clicks_in(folder / "train.txt"), clicks_in(folder / "test.txt")
for backbone, published in PUBLISHED.items():
    model, plain = (
        trained(method=name, backbone=backbone, **COMMON, **SETTINGS[name, backbone])
        for name in ("macr", "bpr")
    )
    ours = recalls(model, test)
    target(
        f"macr on {backbone} reaches {published}",
        f"{ours.mean():.4f} at subtract={model.knob:g}; {beside(ours, 'bpr', recalls(plain, test))}; "
        f"{beside(ours, 'subtracting nothing', recalls(model.turned(0), test))}",
        ours.mean() >= published,
    )

model = trained()
ours = recalls(model, test)
rivals = "; ".join(beside(ours, name, recalls(trained(method=name), test)) for name in ("wmf", "ease"))
target(
    'correct="popularity" reaches 0.18',
    f"{ours.mean():.4f} by {model.method} on {model.backbone}, knob {model.knob}; {rivals}",
    ours.mean() >= 0.18,
)
finish()
