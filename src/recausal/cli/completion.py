"""Completion scripts. They hold every command, flag and name, so that a Tab never waits for Python."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from recausal.cli.help import summary
from recausal.errors import InputError, suggestion

SHELLS = ("bash", "zsh", "fish")
_PATHS = re.compile(r"FILE|DIR|FOLDER|PATH|LOG|MODEL|TABLE|LISTS|POLICY|PAIRS|TEST|DATA|BEFORE|AFTER|SOURCE")


@dataclass(frozen=True)
class Values:
    words: list[str]
    files: bool


@dataclass(frozen=True)
class Flag:
    """`values` is None for a switch."""

    name: str
    about: str
    values: Values | None


@dataclass(frozen=True)
class Place:
    """What may follow a command, whose `path` is as in /audit/fit."""

    path: str
    commands: dict[str, str]
    flags: list[Flag]
    arguments: Values


def completion(
    context: typer.Context,
    shell: Annotated[str, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print a script for Tab completion in your shell.

    Save it, and again after an upgrade. For bash and zsh, `source` the file in ~/.bashrc or ~/.zshrc.

    Example:
      recausal completion bash > ~/.recausal.bash
      recausal completion zsh > ~/.recausal.zsh
      recausal completion fish > ~/.config/fish/completions/recausal.fish
    """
    if shell not in SHELLS:
        raise InputError(f"There is no completion for {shell!r}. {suggestion(shell, SHELLS)}")
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("recausal.cli"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(quoted=shlex.quote, escaped=lambda text: re.sub(r"[][:]", r"\\\g<0>", text))
    places = list(_places(context.find_root().command, "", _known_names()))
    print(environment.get_template(f"{shell}.jinja").render(places=places))


def _known_names() -> dict[str, Iterable[str]]:
    """Values by a flag's or an argument's name. One after a command's path holds for that command alone."""
    from recausal.benchmark.entrants import AUTO, GROUPS
    from recausal.benchmark.protocols import PROTOCOLS
    from recausal.benchmark.worlds import DIALS
    from recausal.data.datasets import DATASETS
    from recausal.evaluation import estimators, metrics
    from recausal.evaluation.correction.exposure import MODELS
    from recausal.evaluation.policies.result import ESTIMATORS
    from recausal.incentives.learners import METHODS
    from recausal.methods.registry import list_methods
    from recausal.models.backbones.catalogue import BACKBONES
    from recausal.simulate.rankers import RANKERS
    from recausal.training.request import PROBLEMS

    methods = list(list_methods()["name"])
    return {
        "--method": [AUTO, *GROUPS, *methods],
        "--backbone": BACKBONES,
        "--correct": PROBLEMS,
        "--metric": metrics.spellings("10"),
        "--protocol": PROTOCOLS,
        "--dial": DIALS,
        "--ranker": RANKERS,
        "--ray": ["local"],
        "--propensity-model": [AUTO, "logged", *MODELS],
        "/train --method": [AUTO, *methods],
        "/methods name": methods,
        "/dataset name": DATASETS,
        "/benchmark data": DATASETS,
        "/completion shell": SHELLS,
        "/evaluate --estimator": estimators.ESTIMATORS,
        "/evaluate --exposure": [*MODELS, "none"],
        "/offpolicy --estimators": ESTIMATORS,
        "/offpolicy --target": ["uniform"],
        "/offpolicy --propensity": ["uniform", "estimate"],
        "/incentives/fit --method": METHODS,
    }


def _places(command: Any, path: str, known: Mapping[str, Iterable[str]]) -> Iterator[Place]:
    flags, arguments = [Flag("--help", "Show the help.", None)], []
    for each in command.params:
        values = _values(each, path, known)
        if each.param_type_name == "argument":
            arguments.append(values)
        else:
            about = each.help.split(". ")[0].rstrip(".")
            names = [*each.opts, *each.secondary_opts]
            flags += [Flag(name, about, None if each.is_flag else values) for name in names]
    below = getattr(command, "commands", {})
    either = Values([word for each in arguments for word in each.words], any(e.files for e in arguments))
    yield Place(path, {name: summary(each) for name, each in below.items()}, flags, either)
    for name, each in below.items():
        yield from _places(each, f"{path}/{name}", known)


def _values(parameter: Any, path: str, known: Mapping[str, Iterable[str]]) -> Values:
    """The help's placeholder, such as FILE or test|all, says what a value may be."""
    placeholder, name = parameter.metavar or "", parameter.opts[0]
    words = [word for word in placeholder.split("|") if word.islower()]
    words = words or list(known.get(f"{path} {name}", known.get(name, ())))
    return Values(words, bool(_PATHS.search(placeholder)) or placeholder == "RECOMMENDER")
