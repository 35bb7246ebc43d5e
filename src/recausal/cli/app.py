"""Joins the commands, and turns what stops them into a message and an exit code."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from types import MappingProxyType
from typing import Annotated, Any

import typer

import recausal
from recausal.cli import (
    audit,
    audit_llm,
    benchmark,
    cirs,
    completion,
    dataset,
    demo,
    diagnose,
    discover,
    evaluate,
    explain,
    export,
    fairness,
    incentives,
    loop,
    methods,
    offpolicy,
    predict,
    recommend,
    show,
    simulate,
    split,
    suite,
    train,
    update,
)
from recausal.cli.help import Command, Group
from recausal.cli.output import tell
from recausal.errors import InputError


class _Jobs(Group):
    jobs = MappingProxyType(
        {
            "Start here": ("demo", "diagnose"),
            "Train and serve": ("train", "recommend", "predict", "update", "show", "export"),
            "Judge a model or a policy": ("evaluate", "offpolicy"),
            "Target offers": ("incentives",),
            "Understand and shape the lists": ("explain", "fairness", "cirs"),
            "Audit from outside": ("audit",),
            "Research": ("benchmark", "methods", "simulate", "discover"),
            "Data and set-up": ("dataset", "split", "completion"),
        }
    )


app = typer.Typer(
    cls=_Jobs,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Learn what users really like from a biased log, and say honestly how good a recommender is.

    `recausal COMMAND --help` gives a command's flags and an example.

    Example:
      recausal demo
      recausal train ratings.csv --out shop.model
      recausal recommend shop.model --for u42
    """
    if version or context.invoked_subcommand is None:
        print(f"recausal {recausal.__version__}" if version else context.get_help())
        raise typer.Exit


def _in_flags(message: str) -> str:
    """Messages spell an option for Python too, as in `kind= (--kind)`. Here the flag is enough."""
    return re.sub(r"""\b\w+=[\w"'-]* \((--[\w -]+)\)""", r"\1", message)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {_in_flags(str(message))}")
                command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has what it wanted. Python flushes once more on exit, which must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (InputError, OSError) as error:
            tell(f"Error: {_in_flags(str(error))}")
            raise typer.Exit(2) from None
        except MemoryError as error:
            detail = f"The memory ran out. {error}".rstrip(". ")
            tell(f"Error: {detail}. Keep fewer rows, columns or factors, or use a machine with more memory.")
            raise typer.Exit(2) from None

    return run


for _command in (
    demo.demo,
    diagnose.diagnose,
    train.train,
    update.update,
    recommend.recommend,
    predict.predict,
    evaluate.evaluate,
    offpolicy.offpolicy,
    explain.explain,
    fairness.fairness,
    cirs.cirs,
    discover.discover,
    show.show,
    export.export,
    benchmark.benchmark,
    methods.methods,
    split.split,
    dataset.dataset,
    completion.completion,
):
    app.command(cls=Command)(_guarded(_command))

_GROUPS: dict[str, tuple[str, Sequence[Callable[..., None]]]] = {
    "audit": (
        "Audit a ranker from its lists alone.\nExample: recausal audit fit pages.csv --list-id time "
        "--feature votes",
        (audit.fit, audit.change, audit.watch, audit.compare, audit.plan, audit_llm.llm),
    ),
    "incentives": (
        "Decide who should get a coupon.\n"
        "Example: recausal incentives fit campaign.csv --features age,spend --out my.policy\n"
        "recausal incentives allocate my.policy customers.csv --share 0.3 --out mail.csv",
        (
            incentives.fit,
            incentives.allocate,
            incentives.evaluate,
            incentives.measure,
            incentives.strata,
            incentives.uplift,
        ),
    ),
    "simulate": (
        "Make worlds with a known truth, and see which method wins there.\n"
        "Example: recausal simulate shop --out shop",
        (simulate.campaign, simulate.ranked_lists, simulate.shop, suite.suite, loop.loop),
    ),
}
for _name, (_help, _commands) in _GROUPS.items():
    _group = typer.Typer(cls=Group, help=_help, no_args_is_help=True, rich_markup_mode=None)
    for _command in _commands:
        _group.command(cls=Command)(_guarded(_command))
    app.add_typer(_group, name=_name)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An id that the terminal's encoding lacks must not cost the user their result.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(arguments, prog_name="recausal")
