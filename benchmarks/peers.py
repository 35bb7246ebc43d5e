"""Every speed comparison with a peer, and one table of them: python benchmarks/peers.py [--quick]

Each runs as its own script, in turn. One whose peer is missing is skipped, with a note on how to install it.
Use idle cores, and leave OMP_NUM_THREADS unset. Install PyTorch for the CPU before LensKit or obp.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from targets import RACES

# The peers of `speed.py`, which share its log and our fits, and their parts in it.
FITTERS = {"implicit": "wmf", "cornac": "cornac", "lenskit": "lenskit"}
HOW_TO_GET = {
    "obp": "pip install --no-deps --ignore-requires-python obp, then pip install seaborn scikit-learn",
    "econml": "pip install econml causalml lightgbm in an environment of their own, and give --econml PYTHON",
    "recbole": "see recbole_peer.py, and give --recbole PYTHON",
}
HOW_TO_GET |= dict.fromkeys(["causalml", "lightgbm"], HOW_TO_GET["econml"])


@dataclass(frozen=True)
class Script:
    name: str
    peers: list[str]
    arguments: list[str]
    quickly: str  # further arguments
    python: str = sys.executable  # that must have the peers


def lacking(peers, python=sys.executable):
    program = (
        "import importlib.util, sys; print(*(n for n in sys.argv[1:] if not importlib.util.find_spec(n)))"
    )
    return subprocess.check_output([python, "-c", program, *peers], text=True).split()


def skip(what, missing):
    notes = dict.fromkeys(HOW_TO_GET.get(name, f"pip install {name}") for name in missing)
    return f"Skipped {what}, for want of {', '.join(missing)}: {'; '.join(notes)}."


def table(races):
    """For each job, the peer that was fastest."""
    lines = ["| Job | recausal | Fastest peer | Its time | Ratio | Target |", "|---" * 6 + "|"]
    for job in dict.fromkeys(race["job"] for race in races):
        race = min((race for race in races if race["job"] == job), key=lambda race: race["theirs"])
        lines.append(
            f"| {job} | {race['ours']:.3g} s | {race['peer']} | {race['theirs']:.3g} s | "
            f"{race['theirs'] / race['ours']:.1f}x | {race['least']}x, {'met' if race['met'] else 'MISSED'} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the scripts whose names start with one of these")
    parser.add_argument(
        "--quick", action="store_true", help="fewer repeats and side checks, on the same inputs"
    )
    parser.add_argument("--econml", default=sys.executable, metavar="PYTHON", help="has EconML and CausalML")
    parser.add_argument("--recbole", default=sys.executable, metavar="PYTHON", help="has RecBole")
    asked = parser.parse_args()
    absent = lacking(FITTERS)
    parts = [part for peer, part in FITTERS.items() if peer not in absent]
    cores = len(os.sched_getaffinity(0))
    scripts = [
        Script("speed.py", [] if parts else absent, ["--only", *parts], "--repeats 1"),
        Script("audit_speed.py", ["pyfixest", "statsmodels"], ["--ranked-rows=100000"], "--quick"),
        Script("evaluation_ranx.py", ["ranx"], [], ""),
        Script("offpolicy_speed.py", ["obp"], [], "--quick"),
        Script(
            "incentives.py",
            ["econml", "causalml", "lightgbm"],
            [asked.econml, "quick_speed" if asked.quick else "speed"],
            "",
            asked.econml,
        ),
        Script(
            "neural_speed.py",
            ["recbole"],
            [asked.recbole, f"--threads={cores}"],
            "--models mf",
            asked.recbole,
        ),
    ]
    notes, failed = [skip("part of speed.py", absent)] * bool(parts and absent), False
    with tempfile.NamedTemporaryFile("r") as races:
        for script in (each for each in scripts if each.name.startswith(tuple(asked.words or [""]))):
            if missing := lacking(script.peers, script.python):
                notes.append(skip(script.name, missing))
                continue
            arguments = script.arguments + script.quickly.split() * asked.quick
            print("\n#", script.name, *arguments, flush=True)
            command = [sys.executable, Path(__file__).with_name(script.name), *arguments]
            if subprocess.run(command, env=os.environ | {RACES: races.name}, check=False).returncode:
                failed = True
                notes.append(f"{script.name} missed a target or failed: see above.")
        print("", table([*map(json.loads, races)]), *notes, sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(main())
