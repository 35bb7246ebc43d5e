"""The random policy's click rate from Thompson logs: python benchmarks/offpolicy_real.py FOLDER

FOLDER holds the Open Bandit sample, as {bts,random}/CAMPAIGN/CAMPAIGN.csv.gz.
"""

import argparse
from pathlib import Path

from targets import finish, target

import recausal as rc

CONTEXT = [f"user_feature_{number}" for number in range(4)]
MAX_MEAN = 0.05  # about ten times these campaigns' click rates

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder

for campaign in ("all", "men", "women"):
    thompson, random = (folder / policy / campaign / f"{campaign}.csv.gz" for policy in ("bts", "random"))
    measured = rc.offpolicy(random, target="uniform", estimators="snips").logged
    result = rc.offpolicy(thompson, target="uniform", context=CONTEXT)
    print(f"{campaign}: measured {measured:.4f}; effective sample {result.overlap.effective_rows:.0f}")
    if campaign == "women":
        target("women, cannot tell", result.best, all(result[name].value is None for name in result))
        continue
    capped = rc.offpolicy(thompson, target="uniform", context=CONTEXT, max_mean=MAX_MEAN)
    print("        " + ", ".join(f"{name} {result[name].value:.4f}" for name in result if result[name].value))
    for name, found in ((campaign, result), (f"{campaign} with max_mean={MAX_MEAN}", capped)):
        holds = found.best.value is not None and not found.best.excludes(measured.value)
        target(f"{name}, holds the measured rate", f"{found.recommended} {found.best:.4f}", holds)
finish()
