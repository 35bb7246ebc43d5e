from json import dumps

from recausal.cli import options


def methods(json: options.Json = False) -> None:
    """List the training methods and what each needs.

    Example: recausal methods --json
    """
    from recausal.methods.registry import list_methods
    from recausal.report.blocks import Grid
    from recausal.report.terminal import render_text

    table = list_methods()
    if json:
        print(dumps(table.to_dicts(), indent=2))
        return
    rows = [[", ".join(cell) if isinstance(cell, list) else cell for cell in row] for row in table.rows()]
    print(render_text([Grid(table.columns, rows)]))
