"""The audit on three real logs, through the command line: python benchmarks/audit_real.py FOLDER

FOLDER holds hacker_news, amazon_brands and open_bandit. The reference figures come with those tables.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from targets import finish, target

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder


def audit(command, *arguments, features):
    flags = [word for feature in features for word in ("--feature", feature)]
    words = [sys.executable, "-m", "recausal", "audit", command, *map(str, arguments), *flags, "--json"]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def matches(name, result, reference, tolerance):
    found = [result["weights"][feature]["value"] for feature in reference]
    close = all(
        abs(ours - theirs) <= tolerance for ours, theirs in zip(found, reference.values(), strict=True)
    )
    target(name, f"{[round(each, 3) for each in found]}, reference {list(reference.values())}", close)


def says(name, result, verdict):
    target(
        name,
        f"{result['verdict']}, p = {result['p_value']:.2g} {result['changed']}",
        result["verdict"] == verdict,
    )


POINTS, AGE = "ln(points - 1)", "ln(age_hours_est + 2)"
PROMPT = ("--where", "age_hours_est - hours_since_first_seen <= 4")
sparse, dense = (folder / "hacker_news" / f"front_page_{name}.csv.gz" for name in ("3h", "dense_2022_03"))
for name, arguments, weights in (
    ("all", [sparse], (0.130, -0.440)),
    ("prompt", [sparse, *PROMPT], (0.624, -1.726)),
    ("prompt, dense", [dense, *PROMPT], (0.689, -1.847)),
):
    result = audit("fit", *arguments, features=[POINTS, AGE])
    matches(f"Hacker News, {name}", result, dict(zip((POINTS, AGE), weights, strict=True)), 0.002)
    errors = [(each["high"] - each["low"]) / 4 for each in result["weights"].values()]
    print(
        f"        standard errors {errors[0]:.3f}, {errors[1]:.3f}; agreement "
        f"{result['agreement']['linear']['value']:.3f}"
    )

reference = {"amazon_brand_c": 2.32, "sold_by_amazon_c": 0.64, "stars_c": -0.29, "reviews_c": 0.0}
reference |= {"shipped_by_amazon_c": -0.06, "top_clicked_c": 0.03, "noise_c": -0.02}
matches(
    "Amazon",
    audit("fit", folder / "amazon_brands" / "top2_pairs.csv.gz", features=reference),
    reference,
    0.01,
)

bandit = [
    folder / "open_bandit" / "impressions.csv.gz",
    "--catalogue",
    folder / "open_bandit" / "items.csv.gz",
]
features = ["item_feature_0", "item_feature_3"]
for campaign, weights in {"men": (0.021, -0.837), "women": (-0.019, -0.535)}.items():
    for policy, weight in zip(("random", "bts"), weights, strict=True):
        result = audit(
            "fit", *bandit, "--where", f"campaign = '{campaign}' and policy = '{policy}'", features=features
        )
        matches(
            f"Open Bandit, {campaign}, {policy} (all zero: p = {result['p_value']:.2g})",
            result,
            {features[0]: weight},
            0.002,
        )
    episodes = [*bandit, "--by", "policy", "--where", f"campaign = '{campaign}'"]
    says(
        f"Open Bandit, {campaign}, random against bts",
        audit("change", *episodes, features=features),
        "changed",
    )
    wald = audit(
        "change", *episodes, "--test", "wald", "--ridge", 0, "--cluster", "list_id", features=features
    )
    print(f"        Wald statistic {wald['statistic']:.0f}")
for policy, verdict in (("random", "no change found"), ("bts", "changed")):
    episodes = [*bandit, "--at", "2019-11-27", "--where", f"campaign = 'women' and policy = '{policy}'"]
    says(
        f"Open Bandit, women, {policy}, early against late",
        audit("change", *episodes, features=features),
        verdict,
    )

# Real stories, ranked again by the published formula. Afternoons differ from mornings in their stories.
stories = (
    pl.read_csv(dense)
    .filter(pl.col("points") > 1)
    .with_columns(afternoon=pl.col("time").str.slice(11, 2) >= "12")
)
with tempfile.TemporaryDirectory() as scratch:
    for name, gravity, verdict in (
        ("one formula", 1.8, "no change found"),
        ("gravity 1.8 to 1.9", 1.9, "changed"),
    ):
        exponent = pl.when("afternoon").then(gravity).otherwise(1.8)
        score = (pl.col("points") - 1) ** 0.8 / (pl.col("age_hours_est") + 2) ** exponent
        stories.with_columns(position=score.rank("ordinal", descending=True).over("time")).write_csv(
            path := Path(scratch, "lists.csv")
        )
        for spelling, features in (("logs", [POINTS, AGE]), ("raw", ["points", "age_hours_est"])):
            says(
                f"Hacker News re-ranked, {name}, {spelling}",
                audit("change", path, "--by", "afternoon", features=features),
                verdict,
            )
finish()
