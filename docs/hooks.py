"""What MkDocs does to the pages, which are written to be read as plain Markdown too."""

import inspect
import re
from collections.abc import Iterator
from html import escape
from pkgutil import resolve_name
from typing import Any, get_args

import recausal as rc

_LETTER, _GAP, _BOX, _ARC = 7.2, 26, 26, 14  # pixels


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = re.sub(r"\[([^\]]+)\]\(\.\./[^)]+\)", r"\1", markdown)  # the site holds no source files
    markdown = re.sub(r"```mermaid\n(.*?)```", lambda found: drawing(found[1]), markdown, flags=re.DOTALL)
    return re.sub(r"<!-- reference: (\S+) -->", lambda found: reference(found[1]), markdown)


def _lineage(node: str, edges: list[tuple[str, str]]) -> Iterator[str]:
    for cause, effect in edges:
        if effect == node:
            yield from _lineage(cause, edges)
    yield node


def drawing(mermaid: str) -> str:
    """Mermaid would be fetched from another host. Causes go left of effects, and long arrows arch over."""
    edges = re.findall(r'\["(.*?)"\] --> \w+\["(.*?)"\]', mermaid)
    nodes = list(dict.fromkeys(node for _, effect in edges for node in _lineage(effect, edges)))
    top = _ARC * max(nodes.index(effect) - nodes.index(cause) for cause, effect in edges)
    shapes, spans, x = [], {}, 1.0
    for node in nodes:
        width = _LETTER * len(node) + 16
        spans[node] = x, x + width
        shapes.append(f'<rect x="{x:.0f}" y="{top}" width="{width:.0f}" height="{_BOX}" rx="4"/>')
        shapes.append(f'<text x="{x + width / 2:.0f}" y="{top + 17}">{escape(node)}</text>')
        x += width + _GAP
    for cause, effect in edges:
        reach = nodes.index(effect) - nodes.index(cause)
        start, end = spans[cause][1], spans[effect][0]
        path = f"M{start:.0f},{top + _BOX // 2} H{end:.0f}"
        if reach > 1:
            start, end, peak = start - 8 * reach + 8, end + 10 * reach - 12, top - 1.25 * _ARC * reach
            path = f"M{start:.0f},{top} C{start:.0f},{peak} {end:.0f},{peak} {end:.0f},{top}"
        shapes.append(f'<path class="arrow" d="{path}" marker-end="url(#tip)"/>')
    tip = '<marker id="tip" markerWidth="8" markerHeight="8" refX="7" refY="4" orient="auto">'
    label = escape("; ".join(f"{cause} causes {effect}" for cause, effect in edges))
    return (
        f'<div class="graph"><svg width="{x - _GAP + 1:.0f}" height="{top + _BOX + 1}" role="img" '
        f'aria-label="{label}">{tip}<path d="M0,1 L7,4 L0,7"/></marker>{"".join(shapes)}</svg></div>'
    )


def public(package: str) -> dict[str, Any]:
    """The functions and classes of `rc` or `rc.audit`, by the names that users type."""
    module = rc if package == "rc" else getattr(rc, package.removeprefix("rc."))
    found = {f"{package}.{name}": getattr(module, name) for name in module.__all__}
    return {name: each for name, each in found.items() if not inspect.ismodule(each)}


def _returned(function: Any) -> Iterator[type]:
    returns = inspect.signature(function).return_annotation
    if isinstance(returns, str):
        returns = function.__globals__.get(returns)
    for each in get_args(returns) or [returns]:
        if inspect.isclass(each) and each.__module__.startswith("recausal."):
            yield each


def documented(package: str) -> dict[str, Any]:
    """The public names, functions first; then the classes that they return, which have no public name."""
    if package.startswith("recausal."):  # one class that no signature names
        return {package.rpartition(".")[2]: resolve_name(package)}
    named = dict(sorted(public(package).items(), key=lambda pair: inspect.isclass(pair[1])))
    shown = {*named.values(), *public("rc").values(), rc.extend.Method}
    returned = (each for one in named.values() if inspect.isfunction(one) for each in _returned(one))
    return named | {each.__name__: each for each in returned if each not in shown}


def reference(package: str) -> str:
    """The package root is lazy, so each entry points at the module that defines it."""
    return "\n".join(
        f"::: {each.__module__}.{each.__name__}\n"
        f"    options:\n      heading: {name}\n      toc_label: {name}\n"
        f"      merge_init_into_class: {package == 'rc.extend'}\n"  # users build only those classes
        for name, each in documented(package).items()
        if name != "rc.extend.register"  # which is `rc.register`
    )
