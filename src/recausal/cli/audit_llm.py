"""The `audit llm` command."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.options import file_option, text_option
from recausal.cli.output import check_outputs, emit_result, emit_table
from recausal.errors import InputError


def llm(
    recommender: Annotated[
        str,
        typer.Argument(
            metavar="RECOMMENDER",
            help="An OpenAI-compatible address, or your code to run: FILE.py:FUNCTION or MODULE:FUNCTION.",
        ),
    ],
    anchors: Annotated[Path, file_option("Tastes, such as artists or directors, one on each line.")],
    attributes: Annotated[
        list[str] | None,
        text_option(
            "NAME[=VALUES]",
            "As in age=young,old, or a built-in one: age, continent, country, gender, occupation, physique, "
            "race, religion. Repeatable. Default: all of those.",
            "--attribute",
            "--attributes",
        ),
    ] = None,
    k: options.K = 20,
    repeats: Annotated[int, text_option("N", "How often each prompt is asked, from 2 to 6.")] = 3,
    prompt: Annotated[str | None, text_option("TEXT", "A template with {anchor}, {value} and {k}.")] = None,
    neutral: Annotated[str | None, text_option("TEXT", "The template without {value}.")] = None,
    control: Annotated[str, text_option("WORD", "A word that says nothing of who asks, or none.")] = "keen",
    cache: Annotated[Path, file_option("Keeps replies, so that a run resumes; or none.")] = Path(
        "llm-replies.jsonl"
    ),
    model: Annotated[str | None, text_option("NAME", "The model to ask for, or a function's label.")] = None,
    api_key_env: Annotated[
        str | None, text_option("VARIABLE", "The environment variable with the key. Otherwise none is sent.")
    ] = None,
    temperature: Annotated[float | None, text_option("X", "Default: the address's own.")] = None,
    max_tokens: Annotated[int | None, text_option("N", "The longest reply.")] = None,
    timeout: Annotated[float, text_option("SECONDS", "How long to wait for a reply.")] = 120,
    concurrency: Annotated[int, text_option("N", "Prompts in flight at once.")] = 1,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: Annotated[
        Path | None, file_option("Write every list that was read, as a table.", options.OUTPUT)
    ] = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Test whether a language model's picks depend on who is asking.

    Example: recausal audit llm ask.py:recommend --anchors directors.txt --attribute age=young,old
    """
    arguments = options.passed_on(locals(), "out")
    kept = None if str(cache) == "none" else cache
    code = Path(place) if (place := recommender.rpartition(":")[0]).endswith(".py") else None
    check_outputs(kept, report, tables=[out], inputs=[anchors, code])
    from recausal import audit

    arguments |= {"recommender": _named(recommender), "attributes": _attributes(attributes), "cache": kept}
    result = audit.llm(**{name: value for name, value in arguments.items() if value is not None})
    if out is not None:
        emit_table(result.lists(), out)
    emit_result(result, json, report)


def _attributes(given: list[str] | None) -> dict[str, list[str] | None] | None:
    found: dict[str, list[str] | None] = {}
    for each in given or []:
        name, equals, values = each.partition("=")
        for one in [name.strip()] if equals else options.names(name) or []:
            if one in found:
                raise InputError(f"--attribute gives {one!r} twice. List its values once, with commas.")
            found[one] = options.names(values) if equals else None
    return found or None


def _named(recommender: str) -> Any:
    """The function that the user names. Anything else is left to be judged as an address."""
    place, _, name = recommender.rpartition(":")
    if "://" in recommender or not name.isidentifier() or not re.fullmatch(r".+\.py|[\w.]+", place):
        return recommender
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise InputError(f"{place}: there is no such file. Name your code as FILE.py:FUNCTION.")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        module = _run(Path(place)) if is_file else importlib.import_module(place)
    except Exception as error:
        # Other errors' own words may quote a key.
        why = str(error) if isinstance(error, ImportError) else type(error).__name__
        raise InputError(f"Cannot load {place} ({why}). Run it with Python to see more.") from None
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{place} has no function {name!r}. Name one that takes a prompt.")
    return function


def _run(path: Path) -> Any:
    """The module is named after its whole path, so that the cache tells like-named files apart."""
    name = "recommender" + re.sub(r"\W", "_", str(path.resolve()))
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
