"""`incentives` on simulated campaigns, against the truth and against EconML and CausalML.

python benchmarks/incentives.py PEER_PYTHON [strata tutorial coverage harm speed quick_speed]
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from targets import finish, paired, race, target, timed

import recausal as rc
from recausal.incentives.learners import METHODS
from recausal.incentives.strata import STRATA

SHARE, LOSS = 0.4, 0.4  # the paper's budget, and what an always buyer costs where a coupon buyer earns 1
COUPON = {"collected": "collected", "margin": 1 + LOSS, "cost": LOSS}
RUNS = 500


def peers(python, x, arm, y, new, *without):
    """Each peer's effects on the new rows, and its seconds. Features are standardised for the linear one."""
    mean, spread = x.mean(axis=0), x.std(axis=0)
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "data.npz"), Path(__file__).with_name("incentive_peers.py")
        np.savez(
            path, x=(x - mean) / spread, arm=arm.astype(int), y=y.astype(float), new=(new - mean) / spread
        )
        subprocess.run([python, script, path, *without], check=True, stdout=subprocess.DEVNULL)
        found = dict(np.load(path))
    return {name: (found[name], float(found[f"seconds {name}"])) for name in found if "seconds" not in name}


def top(score):
    return (score > max(np.quantile(score, 1 - SHARE), 0)).astype(float)


def rewards(world, cash=False):
    truth = world.truth
    return (truth["coupon_buyer"] - LOSS * (truth["always_buyer"] + cash * truth["coupon_taker"])).to_numpy()


def on_net(python, world, new, *without):
    """Peers learn the effect on a row's profit, so that they pursue the same reward as we do."""
    table = world.table
    net = table.select(pl.col("bought") * (1 + LOSS - LOSS * pl.col("collected"))).to_series().to_numpy()
    x, later = (each.table.select(world.features).to_numpy() for each in (world, new))
    return peers(python, x, table["offer"].to_numpy(), net, later, *without)


def strata(python):
    shares, errors = {}, {method: [] for method in METHODS}
    for number in range(10):
        world, new = (rc.simulate.campaign(50_000, world=number, seed=seed) for seed in (0, 1))
        gain = rewards(new)
        for method in METHODS:
            policy = rc.incentives.fit(world.table, world.features, method=method, **COUPON)
            treat = policy.allocate(new.table, share=SHARE)["treat"].to_numpy()
            shares.setdefault(method, []).append(treat @ gain / (top(gain) @ gain))
            found = policy.strata(world.table).mean() - world.truth.select(STRATA).mean()
            errors[method].append(np.abs(found.to_numpy()).max())
        for name, (effect, _) in on_net(python, world, new).items():
            shares.setdefault(name, []).append(top(effect[:, 0]) @ gain / (top(gain) @ gain))
    for name, found in shares.items():
        worst = f"; shares within {max(errors[name]):.4f}" if name in errors else ""
        print(f"{name:26} {np.mean(found):.1%} of the best reward, at worst {min(found):.1%}{worst}")
    target("each stratum's share within 0.02", f"{max(errors['cf-dr']):.4f}", max(errors["cf-dr"]) <= 0.02)
    target("90% of the best reward", f"{min(shares['cf-dr']):.1%}", min(shares["cf-dr"]) >= 0.9)
    for name in [name for name in shares if name not in METHODS]:
        lead = paired(shares["cf-dr"], shares[name])
        target(f"reward at least that of {name}", lead, lead.value >= 0)


def tutorial(_):
    """The paper's split, budget and rewards. Baselines are our own forecasts of buying and of uplift.

    Offers follow tastes, which ids reveal only in part, so the run is repeated with the true propensities.
    """
    for cash, propensity in product((False, True), (None, "p_offer")):
        totals = {}
        for seed in range(5):
            world = rc.simulate.pair_campaign(seed=seed)
            cut = int(0.7 * len(world.table))
            train, test, gain = (
                world.table.with_columns(world.truth["p_offer"])[:cut],
                world.table[cut:],
                rewards(world, cash)[cut:],
            )
            buying = rc.train(
                train.select("user", "item", "bought"), outcome="bought", kind="impressions", method="naive"
            )
            found = {"naive": top(buying.predict(test)), "best": top(gain)}
            found["uplift"] = top(
                rc.incentives.fit(train, propensity=propensity).uplift(test)["uplift"].fill_null(0).to_numpy()
            )
            for method in METHODS:
                policy = rc.incentives.fit(
                    train, method=method, reward="cash" if cash else "coupon", propensity=propensity, **COUPON
                )
                found[method] = policy.allocate(test, share=SHARE)["treat"].to_numpy()
            for name, treat in found.items():
                totals.setdefault(name, []).append(treat @ gain)
        for name, found in totals.items():
            bases = [base for base in ("naive", "uplift") if min(totals[base]) > 0]  # A loss has no ratio.
            over = (f"{paired(np.divide(found, totals[base]), 1):+.1%} on {base}" for base in bases)
            print(
                f"{'cash' if cash else 'coupon':6} {'known' if propensity else 'learned':7} {name:7} "
                f"{np.mean(found):7,.0f}",
                *over,
            )


def by_store(seed):
    """Stores that sell more make more offers, and offers do nothing."""
    rng = np.random.default_rng(seed)
    store = rng.integers(60, size=5000)
    chance = 1 / (1 + np.exp(rng.normal(0, 1.5, 60)))[store]
    offer, bought = rng.random((2, 5000)) < chance
    table = pl.DataFrame(
        {"store_id": store, "offer": offer, "collected": offer & (rng.random(5000) < 0.5), "bought": bought}
    )
    truth = pl.DataFrame(
        {"coupon_buyer": 0 * chance, "always_buyer": chance / 2, "coupon_taker": (1 - chance) / 2}
    )
    return rc.simulate.Campaign(table, truth, ["store_id"])


def coverage(_):
    """The truth is that of the allocation that `allocate` makes on the same rows."""
    worlds = {"confounded": {}, "randomised": {"confounding": 0}, "nothing to target": {"variety": 0}}
    worlds |= {"lognormal amounts": {}, "a confounder with 60 levels": {}}
    for name, settings in worlds.items():
        covered, claims = {}, 0
        for seed in range(RUNS):
            world = rc.simulate.campaign(5000, world=seed % 20, seed=seed, **settings)
            if name == "lognormal amounts":  # Their mean is 1.
                amounts = np.random.default_rng(seed).lognormal(-0.5, 1, 5000)
                world = replace(world, table=world.table.with_columns(pl.col("bought") * amounts))
            elif "levels" in name:
                world = by_store(seed)
            policy, gain = rc.incentives.fit(world.table, world.features, **COUPON), rewards(world)
            treat = policy.allocate(world.table, share=SHARE)["treat"].to_numpy()
            value = policy.evaluate(share=SHARE)
            claims += value.beats_random
            for against, other in (("nobody", 0), ("everybody", 1), ("random", treat.mean())):
                covered.setdefault(against, []).append(
                    not value[against].excludes(np.mean((treat - other) * gain))
                )
        rates = {against: np.mean(hits) for against, hits in covered.items()}
        shown = ", ".join(f"{rate:.1%} against {against}" for against, rate in rates.items())
        target(
            f"coverage, {name}", f"{shown}; beats random in {claims / RUNS:.1%}", min(rates.values()) >= 0.93
        )


def harm(_, limit=0.02):
    """The worlds are the worst that each bound allows. New customers are as many again."""
    for bound, correlation in (("any", -1.0), ("correlated", 0.0)):
        harmed = []
        for seed in range(RUNS):
            worlds = [
                rc.simulate.risky_campaign(
                    10_000, correlation=correlation, world=seed % 20, seed=2 * seed + new
                )
                for new in (0, 1)
            ]
            policy = rc.incentives.fit(worlds[0].table, worlds[0].features)
            treats = [policy.allocate(world.table, max_harm=limit, harm=bound)["treat"] for world in worlds]
            harmed.append(
                [(treat * world.truth["harm"]).mean() for treat, world in zip(treats, worlds, strict=True)]
            )
        for who, found in zip(("fitted", "new"), np.transpose(harmed), strict=True):
            held = np.mean(found <= limit)
            target(
                f"limit of {limit}, {bound}, {who} customers",
                f"holds in {held:.1%}; mean harm {found.mean():.4f}",
                held >= 0.95,
            )


def speed(python, quick=False):
    """Our allocation of fitted rows is out of fold, and the peers' is not; so new customers are tried too."""
    for number, who in ((20, "fitted rows"), (21, "new customers"))[quick:]:
        world = rc.simulate.campaign(1_000_000, world=number)
        later = world if who == "fitted rows" else rc.simulate.campaign(1_000_000, world=number, seed=1)
        gain = rewards(later)

        def job(world=world, later=later):
            return rc.incentives.fit(world.table, world.features, **COUPON).allocate(later.table, share=SHARE)

        job(*[rc.simulate.campaign(5000)] * 2)  # loads the compiled code
        seconds, rows = timed(job, 1 if quick else 2)
        ours = rows["treat"].to_numpy() @ gain / (top(gain) @ gain)
        print(f"{'recausal':26} {seconds:5.1f} s, {ours:.1%} of the best reward")
        rivals = []
        for name, (effect, theirs) in on_net(python, world, later, *["default"] * quick).items():
            reward = top(effect[:, 0]) @ gain / (top(gain) @ gain)
            print(f"{name:26} {theirs:5.1f} s, {reward:.1%}")
            rivals += [(theirs, reward, name)] * bool(reward >= ours - 0.05)
        fastest, reward, name = min(rivals)
        race(f"Incentives on 1M rows, fit and allocate to {who}", seconds, name, fastest, 2)
        target("at its reward", f"{ours:.2%} against {reward:.2%}", ours >= reward)


def quick_speed(python):
    """Once, on new customers, and without the peers' default trees, which are slower than their small
    ones."""
    speed(python, quick=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (strata, tutorial, coverage, harm, speed)}
    for name in sys.argv[2:] or parts:
        (parts | {"quick_speed": quick_speed})[name](sys.argv[1])
    finish()
