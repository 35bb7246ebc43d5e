"""Per-user AUC on KuaiRand's impressions: python benchmarks/kuairand.py FOLDER

The baseline is each video's click rate, with its smoothing chosen on a part of the training rows.
"""

import argparse

import polars as pl
from targets import finish, target

import recausal as rc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
data = rc.read_dataset("kuairand", parser.parse_args().folder)
log = data.log.rename({"user_id": "user", "video_id": "item", "is_click": "click"}, strict=False)


def click_rates(train, test, prior_rows):
    mean = train["click"].mean()
    rates = train.group_by("item").agg(
        score=(pl.col("click").sum() + prior_rows * mean) / (pl.len() + prior_rows)
    )
    return test.select("user", "item").unique().join(rates, on="item", how="left").fill_null(mean)


def user_auc(model, test):
    return rc.evaluate(model, test, metrics=["uauc"])["uauc"]


for by in ("time", "random"):
    train, test = rc.split(log, test=0.2, by=by)
    early, late = rc.split(train, test=0.2, by=by)
    prior_rows = max(
        (2, 5, 10, 20, 50, 100), key=lambda rows: user_auc(click_rates(early, late, rows), late).value
    )
    baseline = user_auc(click_rates(train, test, prior_rows), test)
    print(f"\nSplit by {by}. Click rate, smoothed with {prior_rows} rows: {baseline:.4f}")
    print(f"tuned naive: {user_auc(rc.train(train, method='naive', progress=False), test):.4f}")
    for name, features in {
        "auto": (),
        "auto with features": (data.user_features, data.item_features),
    }.items():
        model = rc.train(train, None, *features, progress=False)
        score = user_auc(model, test)
        target(
            f"{name} ({model.method}) at least the click rate", f"{score:.4f}", score.value >= baseline.value
        )
finish()
