"""The findings in words, tables and plots."""

from typing import Any

import numpy as np
import polars as pl

from recausal.data.roles import listed
from recausal.interactive.findings import Findings
from recausal.interactive.policies import LABELS
from recausal.report.blocks import Block, Grid, Heading, Intervals, Lines, Notes, Series
from recausal.report.result import Result, estimates_frame
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate

_RIVALS = {"greedy": "interest", "ppo": "greedy"}


class PacingReport(Result):
    """`report["ppo"]` is a policy's total reward, and `report.gains["ppo"]` its lead over the one before."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.terms, self.chosen = findings, findings.terms, findings.chosen
        self.gains = {name: each.gain for name, each in findings.policies.items() if each.gain is not None}

    def __getitem__(self, policy: str) -> Estimate:
        return self.findings.policies[policy].reward

    @property
    def title(self) -> str:
        return f"Pacing sessions of {counted(self.terms.turns, 'turn')}"

    def conclusion(self) -> str:
        users = counted(self.findings.held_out_users, "held-out user")
        sentences = [self._fatigue(), f"On {users}, greedy on interest earns {self['interest']} a session."]
        for name, gain in self.gains.items():
            subject, rival = LABELS[name][0].upper() + LABELS[name][1:], LABELS[_RIVALS[name]]
            if not gain.excludes(0):
                sentences.append(f"{subject} gains nothing clear over {rival}: {gain}.")
            else:
                share = abs(float(gain)) / (float(self[_RIVALS[name]]) or np.inf)
                way = "more" if float(gain) > 0 else "less"
                sentences.append(f"{subject} earns {gain.map(abs)} {way} than {rival}, or {share:.1%}.")
        sentences.append(
            f"Sequences come from {LABELS[self.chosen]}. These rewards are the model's own simulation, not "
            "what real users did: only a live test can show a real gain."
        )
        return " ".join(sentences)

    def _fatigue(self) -> str:
        terms = self.terms
        fading = f"with a memory of {terms.memory:g} turn{'s' * (terms.memory != 1)}"
        if terms.learned is None:
            return f"A fatigue of {terms.fatigue:g} is assumed, {fading}; it was not learned from the log."
        if terms.learned.value is None:
            return f"Cannot tell the fatigue: {terms.learned.reason}. It is taken to be 0."
        if not terms.fatigue:
            return f"The log shows no clear fatigue (at most {terms.learned.high:g}), so it is taken to be 0."
        return f"The log shows a fatigue of {terms.learned:g}, {fading}."

    def blocks(self) -> list[Block]:
        found, terms = self.findings, self.terms
        rewards: list[Any] = [[LABELS[name], each.reward, each.gain] for name, each in found.policies.items()]
        variety: list[Any] = [
            [LABELS[name], each.categories, each.repeats] for name, each in found.policies.items()
        ]
        gains = {f"{LABELS[name]} - {LABELS[_RIVALS[name]]}": gain for name, gain in self.gains.items()}
        turn = np.arange(1, terms.turns + 1)
        curves = {LABELS[name]: Series(turn, each.by_turn) for name, each in found.policies.items()}
        cost = 1 - 1 / (1 + terms.fatigue * np.exp(-1 / terms.memory))
        others = counted(found.training_users, "other user")
        learning = f"PPO learned from {found.steps:,} turns of theirs. " * ("ppo" in found.policies)
        return [
            Grid(
                ["Policy", "Simulated reward", "Gain over the row above"],
                rewards,
                "The sum over a session of the predicted outcome above its floor. The 95% intervals are "
                "over users, paired for the gains, and leave out the model's own error.",
            ),
            Grid(["Policy", "Categories shown", "Share of turns like the one before"], variety),
            Intervals("Simulated gains", gains, "reward a session", 0),
            Lines("Simulated reward by turn", curves, "turn", "mean reward"),
            Heading("The simulation"),
            Notes(
                [
                    f"Categories are those of {listed(terms.columns)}. An item loses {cost:.0%} of its "
                    "reward straight after one of the same categories.",
                    "Every user starts fresh, stays for all turns and is shown no item twice.",
                    f"The policy to serve was chosen on {others}. {learning}The model itself was fitted to "
                    "the held-out users too.",
                    *found.notes,
                ]
            ),
        ]

    def to_frame(self) -> pl.DataFrame:
        """Each policy's simulated reward, and its gain over the one before."""
        rewards = estimates_frame("policy", {name: self[name] for name in self.findings.policies})
        gains = estimates_frame("policy", self.gains).select(
            "policy", gain="value", gain_low="low", gain_high="high"
        )
        return rewards.join(gains, on="policy", how="left", maintain_order="left")

    def to_dict(self) -> dict[str, Any]:
        return self.findings.model_dump() | {"simulated": True}
