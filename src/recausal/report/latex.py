"""A table for a paper."""

from recausal.report.blocks import Grid
from recausal.report.wording import cell_text, is_numeric, printable

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
)


def render_latex(grid: Grid, title: str) -> str:
    """It needs the `booktabs` package. Every cell is plain text."""

    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_ESCAPES) for cell in cells) + r" \\"

    columns = range(len(grid.columns))
    sides = "".join("r" if is_numeric([row[at] for row in grid.rows]) else "l" for at in columns)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{printable(f'{title}. {grid.caption}').translate(_ESCAPES)}}}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\toprule",
            line([printable(name) for name in grid.columns]),
            r"\midrule",
            *(line([cell_text(cell, grid.decimals) for cell in row]) for row in grid.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )
