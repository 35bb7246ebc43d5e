"""The methods that enter `benchmark`, `simulate suite` and `simulate loop`, from their flags."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result, tell
from recausal.errors import InputError


def contest_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The Python function's arguments. What was not given is None."""
    passed = options.passed_on(flags)
    settings = flags["settings"] and options.parse_settings(flags["settings"], passed.keys() - {"settings"})
    return passed | {
        "methods": flags["methods"] and [_entrant(name) for name in options.names(flags["methods"]) or ()],
        "backbones": options.names(flags["backbones"]),
        "settings": settings,
    }


def run_simulation(name: str, flags: dict[str, Any]) -> None:
    """Call that function of `benchmark`, and show its result."""
    check_outputs(flags["report"])
    from recausal import benchmark

    result = getattr(benchmark, name)(**contest_arguments(flags))
    if flags["out"] is not None:
        tell(f"Wrote {name}.csv, .json and .html to {flags['out']}")
    emit_result(result, flags["json"], flags["report"])


def _entrant(name: str) -> Any:
    """A name, or the class that MODULE:CLASS stands for.

    As with `python -m`, the current folder is searched.
    """
    module, colon, attribute = name.partition(":")
    if not colon:
        return name
    sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot load {name}: {error}. Write MODULE:CLASS, as in mine:ItemMean.") from None
