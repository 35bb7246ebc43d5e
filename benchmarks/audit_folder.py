"""`audit fit` on a folder against the same rows in one table: memory, CPU time and agreement.

python benchmarks/audit_folder.py [MILLIONS_OF_ROWS ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from targets import finish, peak_megabytes, target

import recausal as rc

LENGTH, PART_ROWS, WEIGHTS = 50, 333_333, [1.0, -0.5, 0.25, 0.0, 0.1, -1.0]
FEATURES = [f"x{number}" for number in range(len(WEIGHTS))]


def write_lists(folder, rows):
    """Files end in the middle of lists, and every account is in all of them."""
    rng, page = np.random.default_rng(0), np.arange(rows) // LENGTH
    design = rng.normal(size=(rows, len(WEIGHTS)))
    score = (design @ WEIGHTS + rng.gumbel(size=rows)).reshape(-1, LENGTH)
    position = (-score).argsort(axis=1).argsort(axis=1).ravel()
    table = pl.DataFrame(design, FEATURES).with_columns(list_id=page, account=page % 200, position=position)
    for number, part in enumerate(table.iter_slices(PART_ROWS)):
        part.write_parquet(Path(folder, f"{number:04}.parquet"))


def measure(how, folder):
    start = time.process_time()
    fit = rc.audit.fit(folder if how == "folder" else pl.read_parquet(folder), FEATURES)
    ends = fit.to_frame().select("weight", "low", "high").rows()
    print(json.dumps({"seconds": time.process_time() - start, "peak": peak_megabytes(), "ends": ends}))


def main(millions):
    for size in millions:
        with tempfile.TemporaryDirectory() as folder:
            write_lists(folder, int(size * 1e6))
            pieces, whole = (
                json.loads(subprocess.check_output([sys.executable, __file__, how, folder]))
                for how in ("folder", "table")
            )
        for name, run in (("folder", pieces), ("table", whole)):
            print(f"{size:g}M rows as a {name}: {run['peak']:,.0f} MB, {run['seconds']:.1f} s of CPU")
        gap = np.abs(np.subtract(pieces["ends"], whole["ends"])).max()
        target("weights and intervals are the table's", f"largest difference {gap:.1g}", gap < 1e-6)
    finish()


if sys.argv[1:2] in (["folder"], ["table"]):
    measure(*sys.argv[1:])
else:
    main([float(size) for size in sys.argv[1:]] or [2, 10])
