"""Training in blocks on Ray: two one-core nodes against one, on loopback. Linux only.

    python benchmarks/ray_training.py FOLDER [--kind events] [--copies 6]

FOLDER keeps the generated logs, as for scale.py. Each cluster is started by a fresh process, and is warmed
by a short fit. The time is that of `train(tune=False)`, from the Parquet files to the model.
"""

import argparse
import json
import shutil
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
from nodes import one_core_nodes
from scale import cached_log
from targets import finish, target

STORE_BYTES = 4 << 30  # for each node
BILLION, USERS, CORES = 1e9, 20e6, 64


def memory(process):
    """Megabytes that are the process's own, and with the pages that it maps from the store and from files."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(status.split(f"{name}:")[1].split()[0]) * 1024 / 1e6 for name in ("RssAnon", "VmRSS")]


def cpu_seconds(processes):
    return [sum(process.cpu_times()[:2]) for process in processes]


def watched(job, processes):
    """The job's result, each process's peaks, and the peak of all shared memory."""
    peaks, shared, over = [memory(process) for process in processes], [0], threading.Event()

    def watch():
        while not over.wait(0.03):
            shared[0] = max(shared[0], shutil.disk_usage("/dev/shm").used)
            for number, process in enumerate(processes):
                with suppress(OSError, IndexError):
                    peaks[number] = list(map(max, peaks[number], memory(process)))

    threading.Thread(target=watch, daemon=True).start()
    result = job()
    over.set()
    return result, peaks, shared[0]


def measure(warming, parts, nodes):
    import recausal as rc

    shared_before = shutil.disk_usage("/dev/shm").used
    with one_core_nodes(nodes, STORE_BYTES) as address:
        options = {"ray": address, "tune": False, "threads": 1, "progress": False}
        rc.train(warming, iterations=1, **options)
        workers = [
            child
            for child in psutil.Process().children(recursive=True)
            if child.name().startswith("ray::") and "llvmlite" in Path(f"/proc/{child.pid}/maps").read_text()
        ]
        processes = [psutil.Process(), *workers]
        before, start = cpu_seconds(processes), time.perf_counter()
        model, peaks, shared = watched(lambda: rc.train(parts, **options), processes)
        seconds = time.perf_counter() - start
        spent = [after - used for after, used in zip(cpu_seconds(processes), before, strict=True)]
    return {
        "seconds": seconds,
        "cpu": spent,
        "peaks": peaks,
        "store": (shared - shared_before) / 1e6,
        "rows": model.record.rows,
        "users": model.record.users,
        "checksum": zlib.crc32(model.score_catalogue(list(range(0, model.record.users, 1000)))),
    }


def describe(nodes, run):
    print(f"{nodes} node(s): {run['seconds']:.1f} s; object stores {run['store']:,.0f} MB in all")
    names = ["driver", *(f"worker {number}" for number in range(1, len(run["cpu"])))]
    for name, seconds, (own, mapped) in zip(names, run["cpu"], run["peaks"], strict=True):
        print(f"  {name}: {seconds:.1f} CPU s; peak {own:,.0f} MB of its own, {mapped:,.0f} MB with mapped")


def estimate(one, two):
    """Workers' costs are charged to rows and the driver's to users, which holds at 50 rows a user."""
    per_row, per_user = sum(two["cpu"][1:]) / two["rows"], two["cpu"][0] / two["users"]
    stored = one["store"] * 1e6 / one["rows"]
    print(
        f"Workers {per_row * 1e6:.2f} CPU us a row; driver {per_user * 1e6:.1f} CPU us a user; "
        f"object store {stored:.0f} bytes a row.\n"
        f"ESTIMATE for {BILLION:,.0f} rows and {USERS:,.0f} users on {CORES} cores, without the network: "
        f"{per_row * BILLION / CORES:,.0f} s in workers + {per_user * USERS:,.0f} s in a one-thread driver; "
        f"{stored * BILLION / 1e9:,.0f} GB of object store."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", choices=["events", "ratings"], default="events")
    parser.add_argument("--copies", type=int, default=6)
    parser.add_argument("--nodes", type=int, help="Measure one cluster only, and print JSON.")
    asked = parser.parse_args()
    warming, parts = (cached_log(asked.folder, asked.kind, copies) for copies in (1, asked.copies))
    if asked.nodes:
        print(json.dumps(measure(warming, parts, asked.nodes)))
        return
    runs = []
    for nodes in (1, 2):
        command = [sys.executable, *sys.argv, "--nodes", str(nodes)]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        runs.append(json.loads(output.splitlines()[-1]))
        describe(nodes, runs[-1])
    one, two = runs
    row_bytes = pl.read_parquet(parts / "000.parquet", n_rows=1000).estimated_size() / 1000
    print(
        f"The log: {one['rows']:,} rows of {one['users']:,} users; {row_bytes * one['rows'] / 1e6:,.0f} MB "
        "as "
        f"a frame, {sum(part.stat().st_size for part in parts.iterdir()) / 1e6:,.0f} MB as Parquet."
    )
    estimate(one, two)
    speedup = one["seconds"] / two["seconds"]
    target("two nodes train at least 1.5x as fast as one", f"{speedup:.2f}x", speedup >= 1.5)
    same = one["checksum"] == two["checksum"]
    target("both clusters give the same scores, bit for bit", same, same)
    finish()


if __name__ == "__main__":
    main()
