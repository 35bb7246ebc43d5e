"""Plots as SVG elements that take the colour of the text around them."""

import io
import re
import textwrap
import warnings
from html import escape
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from matplotlib.ticker import AutoLocator, LogLocator, NullFormatter

from recausal.report.blocks import Bars, Intervals, Lines, Network, Plot
from recausal.report.wording import printable

# Distinct to colour-blind readers, on light and on dark.
_COLOURS = ("#3d85d8", "#e0862c", "#23a37f", "#c968a8", "#8d8f99", "#bfa520")
# Stands in for `currentColor`, which Matplotlib does not know.
_INK = "#010203"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recausal",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.12,
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"], _INK
    ),
}
_GUIDE: dict[str, Any] = {"color": _INK, "alpha": 0.5, "linestyle": "--", "linewidth": 1}
_NAME = 28  # characters on a line of a row's name
_MANY = 12  # rows, beyond which the eye needs guides


def legend(plot: Plot) -> list[tuple[str, str]]:
    """Each series' name and colour. The page writes the legend itself, so that long names can wrap."""
    names = [] if isinstance(plot, Intervals) or len(plot.series) < 2 else list(plot.series)
    return [(name, _colour(at)) for at, name in enumerate(names)]


def svg(plot: Plot) -> str:
    # The layout makes room beside a label, but not along it.
    match plot:
        case Network():
            x_label, height = "", 2.6 if len(plot.nodes) < 7 else 4.2 if len(plot.nodes) < 21 else 5.6
        case Intervals():
            longest = max(map(len, plot.estimates), default=0)
            row = 0.36 if longest > _NAME else 0.2 if len(plot.estimates) > _MANY else 0.3
            x_label = _label(plot.x_label, 38 if longest > 14 else 50)
            height = 0.8 + row * len(plot.estimates)
        case Bars() if _lying(plot):
            x_label = _label(plot.y_label, 38)
            height = 0.8 + max(0.36, 0.14 * len(plot.series)) * len(plot.categories)
        case _:
            x_label, height = _label(plot.x_label, 56), 2.9
    height += 0.17 * x_label.count("\n")
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(5.2, height), layout="constrained")
        axes = figure.add_subplot()
        axes.set_xlabel(x_label)
        match plot:
            case Intervals():
                _intervals(axes, plot)
            case Bars():
                _bars(axes, plot)
            case Lines():
                _lines(axes, plot)
            case Network():
                _network(axes, plot)
        figure.savefig(buffer, format="svg", transparent=True, metadata={"Date": None})
    return _inline(buffer.getvalue(), plot.title)


def _inline(document: str, title: str) -> str:
    """An SVG file as an element of a page. Its style sheet must go, as it would apply to the whole page."""
    opening, body = document[document.index("<svg") :].split(">", 1)
    view = opening.split('viewBox="')[1].split('"')[0]
    body = re.sub(r"<(metadata|style)\b.*?</\1>", "", body, flags=re.DOTALL)
    body = re.sub(r"<[^>]*>", lambda tag: tag.group().replace(_INK, "currentColor"), body)
    name = escape(printable(title))
    return f'<svg viewBox="{view}" role="img" aria-label="{name}" stroke-linejoin="round">{body}'


def _colour(at: int) -> str:
    return _COLOURS[at % len(_COLOURS)]


def _label(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=2, placeholder="…")


def _intervals(axes: Axes, plot: Intervals) -> None:
    for row, estimate in enumerate(plot.estimates.values()):
        if estimate.value is None:
            axes.text(0.02, row, "cannot tell", va="center", alpha=0.6, transform=axes.get_yaxis_transform())
        else:
            axes.plot(np.array([estimate.low, estimate.high]), [row, row], color=_colour(0), linewidth=2)
            axes.plot(estimate.value, row, "o", color=_colour(0))
    if plot.reference is not None:
        axes.axvline(plot.reference, **_GUIDE)
    axes.set_yticks(range(len(plot.estimates)), [_label(name, _NAME) for name in plot.estimates])
    axes.set_ylim(max(len(plot.estimates), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)  # Long names leave a narrow axis, and small gaps have long labels.
    axes.spines["left"].set_visible(False)
    many = len(plot.estimates) > _MANY
    axes.grid(axis="both" if many else "x")
    axes.tick_params(axis="x", top=many, labeltop=many)


def _labelled(plot: Bars) -> tuple[range, int]:
    """The categories that get a label below upright bars, and the characters that fit under each."""
    labelled = range(0, len(plot.categories), len(plot.categories) // 13 + 1)
    return labelled, max(48 // max(len(labelled), 1), 5)


def _lying(plot: Bars) -> bool:
    """Whether the bars must lie on their side for their names to stay whole."""
    labelled, room = _labelled(plot)
    return any(len(word) > room for at in labelled for word in plot.categories[at].split())


def _bars(axes: Axes, plot: Bars) -> None:
    count, lying = len(plot.categories), _lying(plot)
    width = 0.8 / max(len(plot.series), 1)
    for at, heights in enumerate(plot.series.values()):
        places = np.arange(count) - 0.4 + (at + 0.5) * width
        (axes.barh if lying else axes.bar)(places, heights, width * 0.92, color=_colour(at))
    if lying:
        axes.set_yticks(range(count), [_label(name, _NAME) for name in plot.categories])
        axes.set_ylim(count - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
    else:
        labelled, room = _labelled(plot)
        axes.set_xticks(labelled, [_label(plot.categories[at], room) for at in labelled])
        axes.set_ylabel(_label(plot.y_label, 32))
    axes.grid(axis="x" if lying else "y")


def _lines(axes: Axes, plot: Lines) -> None:
    faint = min(0.18, 0.5 / max(len(plot.series), 1))  # Many bands together would hide the lines.
    for at, series in enumerate(plot.series.values()):
        colour = _colour(at)
        axes.plot(series.x, series.y, "o" if series.points else "-", color=colour, markersize=4.5)
        if series.low is None or series.high is None:
            continue
        if series.points:
            axes.vlines(series.x, series.low, series.high, color=colour, linewidth=1.2)
        else:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=faint, linewidth=0)
    whole = all(np.all(np.mod(series.x, 1) == 0) for series in plot.series.values())
    axes.locator_params(axis="x", nbins=6, integer=whole)
    if plot.log_x:
        axes.set_xscale("log")
        decades = np.ptp(np.log10(axes.get_xlim()))
        if decades < 2.5:  # Powers of ten alone could leave one label, or none.
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if decades > 1 else AutoLocator())
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.9g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    if plot.diagonal:
        span = np.linspace(*axes.get_xlim(), 200 if plot.log_x else 2)
        axes.plot(span, span, scalex=False, **_GUIDE)
    axes.set_ylabel(_label(plot.y_label, 32))
    axes.grid()


def _network(axes: Axes, plot: Network) -> None:
    count = len(plot.nodes)
    crowded = count > 20  # Labels then point away from the centre, as level ones would overlap.
    unit = 0.07 if count < 7 else min(0.04, 0.5 / count)
    # A quarter step keeps two nodes from lying side by side at the top or the bottom.
    angles = np.pi / 2 - 2 * np.pi * (np.arange(count) + (0.25 if count % 2 else 0)) / count
    places = dict(zip(plot.nodes, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    colours = {name: _colour(at) for at, names in enumerate(plot.series.values()) for name in names}
    for name, (x, y) in places.items():
        axes.add_patch(Circle((x, y), unit, color=colours.get(name, _colour(0))))
        level, away = abs(x) < 0.05 and not crowded, 1 + 2 * unit
        axes.text(
            x * away,
            y * away,
            printable(name if len(name) <= 22 else f"{name[:21]}…"),
            size=7 if crowded else 8.5,
            ha="center" if level else "left" if x > 0 else "right",
            va=("bottom" if y > 0 else "top") if level else "center",
            rotation=np.degrees(np.arctan2(y, x)) + 180 * (x <= 0) if crowded else 0,
            rotation_mode="anchor",
        )
    for link in plot.links:
        start, end = places[link.start], places[link.end]
        length = np.linalg.norm(end - start)
        along = (end - start) / length
        ink: dict[str, Any] = {"color": _INK, "alpha": 0.4 if link.dashed else 0.8}
        # Long links stop further out, where the marks of those that share a node have room.
        gap, size, ends = min(unit + 0.05 * length, length / 4), min(0.03 + unit, length / 4), []
        for mark, node, out in zip(link.marks, (start, end), (along, -along), strict=True):
            tip = node + out * (unit if mark == "tail" else gap)
            base, side = tip + size * out, np.array([-out[1], out[0]]) * size / 3
            if mark == "arrow":
                axes.add_patch(Polygon([tip, base + side, base - side], linewidth=0, **ink))
            elif mark == "circle":
                axes.add_patch(
                    Circle(tuple(base - out * size / 3), size / 3, fill=False, linewidth=0.9, **ink)
                )
            ends.append(tip if mark == "tail" else base)
        axes.plot(*np.transpose(ends), linestyle="--" if link.dashed else "-", linewidth=0.9, **ink)
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
    axes.set_axis_off()
