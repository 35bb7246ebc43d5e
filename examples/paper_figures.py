"""Redraws Figures 2 and 3 of Bazzaoui et al., with the robust test beside their Wald test.

    python examples/paper_figures.py figures.png

The paper does not state the number of items shown, the ridge or how popularity moves. Here they are
those of `rc.simulate.ranked_lists` and `test="wald"`.
"""

import argparse

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import recausal as rc

FIGURES = {
    "Figure 2: three sizes of change": ((0.3, 0.6, 1.0), range(40, 281, 40)),
    "Figure 3: the smallest change": ((0.3,), range(300, 1001, 100)),
}
STYLES = {
    "wald": {"linestyle": "--", "marker": "s", "markerfacecolor": "white"},
    "robust": {"linestyle": "-", "marker": "o"},
}
NAMES = {"wald": "the paper's Wald test", "robust": "the robust test"}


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
    figure = Figure(figsize=(10, 4.1), layout="constrained")
    colours = {}
    for axes, (title, (changes, sizes)) in zip(
        figure.subplots(1, len(figures), squeeze=False)[0], figures.items(), strict=True
    ):
        for toxicity in changes:
            colour = colours.setdefault(toxicity, f"C{len(colours)}")
            powers = [power(toxicity, size, runs) for size in sizes]
            for test, style in STYLES.items():
                axes.plot(sizes, [each[test] for each in powers], color=colour, **style)
        axes.set(title=title, xlabel="Trajectories in each episode", ylabel="Power", ylim=(-0.03, 1.03))
    keys = [Line2D([], [], color="black", label=NAMES[test], **style) for test, style in STYLES.items()]
    keys += [Line2D([], [], color=c, linewidth=6, label=f"change {size}") for size, c in colours.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), handlelength=3.5, frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--runs", type=int, default=20, help="the paper has 20")
    arguments = parser.parse_args()
    draw(FIGURES, arguments.runs).savefig(arguments.out, dpi=90)
