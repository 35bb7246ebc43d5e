"""One fair comparison of methods: on a dataset, along simulated biases, and in a feedback loop."""

from recausal.benchmark.leaderboard import Leaderboard
from recausal.benchmark.loop_run import loop
from recausal.benchmark.outside import Data, Model
from recausal.benchmark.running import run
from recausal.benchmark.suite_run import suite

__all__ = ["Data", "Leaderboard", "Model", "loop", "run", "suite"]
