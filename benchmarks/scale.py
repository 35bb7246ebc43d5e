"""One machine: from Parquet to a saved model and the top 10 for all, at 50M rows against 5M.

    python benchmarks/scale.py FOLDER [--tuned] [--kinds events ratings] [--copies 10]

FOLDER keeps the generated logs. Each run is a fresh process, with the kernels already compiled.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from large_log import large_log
from targets import finish, peak_megabytes, target

PART_ROWS = 2_500_000


def cached_log(folder, kind, copies):
    """A folder of parts with 5M rows and 100,000 users for each copy, over the same 20,000 items.

    Every copy is the shared large log under new user ids, so only the size differs. Each part has rows of
    nearly all users, in no order.
    """
    parts, base = Path(folder, f"{kind}-{copies}"), Path(folder, "base.parquet")
    if (parts / "_SUCCESS").exists():
        return parts
    parts.mkdir(parents=True, exist_ok=True)
    if not base.exists():
        large_log()[0].write_parquet(base)
    log = pl.read_parquet(base).drop(["rating"] if kind == "events" else [])
    for number, rows in enumerate(log.iter_slices(PART_ROWS // copies)):
        part = pl.concat(rows.with_columns(user=pl.col("user") + 100_000 * copy) for copy in range(copies))
        part.sample(fraction=1.0, shuffle=True, seed=number).write_parquet(parts / f"{number:03}.parquet")
    (parts / "_SUCCESS").touch()
    return parts


def measure(parts, tuned):
    import recausal as rc

    rc.train(pl.read_parquet(parts / "000.parquet", n_rows=20_000), tune=False, progress=False)
    start = time.perf_counter()
    model = rc.train(parts, tune=tuned, progress=False)
    fitted, fit_peak = time.perf_counter(), peak_megabytes()
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, "model"))
        lists = model.recommend(k=10)
        lists.write_parquet(Path(scratch, "lists.parquet"))
    assert len(lists) == 10 * model.record.users
    return {
        "rows": model.record.rows,
        "users": model.record.users,
        "model": f"{model.method} with {model.settings['factors']} factors",
        "fit": fitted - start,
        "serve": time.perf_counter() - fitted,
        "fit_peak": fit_peak,
        "peak": peak_megabytes(),
    }


def in_fresh_process(parts, tuned):
    command = [sys.executable, __file__, str(parts), "--measure", *["--tuned"] * tuned]
    run = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"{run['rows']:>12,} rows, {run['users']:,} users, {run['model']}: read and fit {run['fit']:.1f} s "
        f"({run['fit_peak']:,.0f} MB), save and top 10 {run['serve']:.1f} s ({run['peak']:,.0f} MB)",
        flush=True,
    )
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--kinds", nargs="+", choices=["events", "ratings"], default=["events", "ratings"])
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.measure:
        print(json.dumps(measure(asked.folder, asked.tuned)))
        return
    for kind in asked.kinds:
        small, large = (
            in_fresh_process(cached_log(asked.folder, kind, copies), asked.tuned)
            for copies in (1, asked.copies)
        )
        name = f"{kind}, {'tuned' if asked.tuned else 'untuned'}, {large['rows']:,} rows"
        ratio = large["fit"] / large["rows"] / (small["fit"] / small["rows"])
        target(f"{name}, peak under 6 GB", f"{large['peak'] / 1000:.2f} GB", large["peak"] < 6000)
        target(f"{name}, fit time per row at most 1.3x that at 5M", f"{ratio:.2f}x", ratio <= 1.3)
    finish()


if __name__ == "__main__":
    main()
