"""Redraws Figures 2 and 3 of Bazzaoui et al., with the robust test beside their Wald test.

    python examples/paper_figures.py figures.png

The paper does not state the number of items shown, the ridge or how popularity moves. Here they are
those of `rc.simulate.ranked_lists` and `test="wald"`.
"""

import argparse

from matplotlib.figure import Figure

import recausal as rc

FIGURES = {
    "Figure 2: three sizes of change": ((0.3, 0.6, 1.0), range(40, 281, 40)),
    "Figure 3: the smallest change": ((0.3,), range(300, 1001, 100)),
}
STYLES = {"wald": "--o", "robust": "-o"}


def power(toxicity, trajectories, runs):
    """The share of runs in which each test finds the change."""
    found = dict.fromkeys(STYLES, 0)
    for run in range(runs):
        seed = 2 * (trajectories * runs + run)
        neutral = rc.simulate.ranked_lists(trajectories, seed=seed)
        toxic = rc.simulate.ranked_lists(trajectories, toxicity=toxicity, seed=seed + 1)
        for test in STYLES:
            result = rc.audit.change(neutral, toxic, ["pop", "tox", "profit"], shown="shown", test=test)
            found[test] += result.verdict == "changed"
    return {test: count / runs for test, count in found.items()}


def draw(figures, runs):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (title, (changes, sizes)) in zip(
        figure.subplots(1, len(figures), squeeze=False)[0], figures.items(), strict=True
    ):
        for colour, toxicity in enumerate(changes):
            powers = [power(toxicity, size, runs) for size in sizes]
            for test, style in STYLES.items():
                axes.plot(
                    sizes,
                    [each[test] for each in powers],
                    style,
                    color=f"C{colour}",
                    label=f"{test}, change {toxicity}",
                )
        axes.set(title=title, xlabel="Trajectories in each episode", ylabel="Power", ylim=(-0.03, 1.03))
        axes.legend(loc="lower right", fontsize="small", ncols=len(changes))
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--runs", type=int, default=20, help="the paper has 20")
    arguments = parser.parse_args()
    draw(FIGURES, arguments.runs).savefig(arguments.out, dpi=90)
