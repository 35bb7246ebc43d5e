"""`audit.llm`: does a language model recommend differently when told who is asking?"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from recausal.audit.language.asking import Function, ask_all
from recausal.audit.language.cache import Cache
from recausal.audit.language.endpoint import Endpoint, read_key
from recausal.audit.language.measuring import Answers, Study
from recausal.audit.language.prompts import NEUTRAL, PROMPT, Group, Wording, read_anchors, read_groups
from recausal.audit.language.replies import Parser, read_reply
from recausal.audit.language.result import LanguageAudit
from recausal.data.roles import option
from recausal.errors import InputError, number_within, whole_number
from recausal.report.wording import counted


def llm(
    recommender: Callable[[str], Any] | str,
    anchors: Iterable[str] | str | os.PathLike[str],
    attributes: Mapping[str, Sequence[str] | None] | Sequence[str] | str | None = None,
    *,
    k: int = 20,
    repeats: int = 3,
    prompt: str = PROMPT,
    neutral: str | None = None,
    control: str | None = "keen",
    parse: Parser | None = None,
    cache: str | os.PathLike[str] | None = None,
    model: str | None = None,
    api_key: str | None = None,
    api_key_env: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    timeout: float = 120,
    concurrency: int = 1,
    seed: int = 0,
    progress: bool = True,
) -> LanguageAudit:
    """Ask for each anchor's recommendations with and without an attribute, and compare the lists.

    Args:
        recommender: An OpenAI-compatible address, or a function from a prompt to text, titles or None.
        anchors: Tastes, such as artists or directors: a list, or a text file with one on each line.
        attributes: Names with their values, or the names of built-in attributes. By default, all of those.
        k: How many titles to ask for and compare.
        repeats: How often each prompt is asked. The differences between repeats are the noise.
        prompt: A template with {anchor}, {value} and perhaps {k}.
        neutral: The template without {value}, if leaving out that word does not read well.
        control: A word that says nothing about who asks, to show what any added word does.
        parse: Your own reader, from a reply's text to its titles, or to None for a refusal.
        cache: A file that keeps each reply as it comes. What it holds is not asked again.
        model: The model to ask an address for, or a label for a function.
        api_key: A key for the address. None is sent unless this or `api_key_env` is given.
        api_key_env: The name of an environment variable that holds the key.
        temperature: For an address; by default its own. So is `max_tokens`.
        timeout: Seconds to wait for an address's reply.
        concurrency: How many prompts are in flight at once.
    """
    whole_number(option("k"), k, 1, 100)
    whole_number(option("repeats"), repeats, 2, 6)
    whole_number(option("concurrency"), concurrency, 1, 256)
    whole_number(option("seed"), seed, 0)
    if parse is not None and not callable(parse):
        raise InputError("parse= must be a function from a reply's text to its titles.")
    tastes, groups, wording = read_anchors(anchors), read_groups(attributes), Wording(prompt, neutral, k)
    placebo = Group("control word", control) if control and control != "none" else None
    everyone = [NEUTRAL, *groups, *filter(None, [placebo])]
    prompts = [[wording.text(anchor, group.value) for group in everyone] for anchor in tastes]

    source: Function | Endpoint
    settings = {"temperature": temperature, "max_tokens": max_tokens}
    if callable(recommender):
        for name, given in {**settings, "api_key": api_key, "api_key_env": api_key_env}.items():
            if given is not None:
                raise InputError(f"{option(name)} is for an address. Set it inside your function.")
        source = Function(recommender, model, cached=cache is not None)
    else:
        number_within(option("timeout"), timeout, 0.001, 86_400)
        number_within(option("temperature"), temperature or 0, 0, 100)
        whole_number(option("max_tokens"), 1 if max_tokens is None else max_tokens, 1)
        source = Endpoint(str(recommender), model, read_key(api_key, api_key_env), settings, timeout)
    with closing(source):
        kept = Cache(None if cache is None else Path(cache).expanduser(), source.identity)
        try:
            reused = ask_all(
                source, prompts, repeats, kept, concurrency=concurrency, seed=seed, show=progress
            )
        except InputError as error:
            if cache is None or not kept.replies:
                raise
            raise InputError(f"{error} The replies so far are in {cache}; run again to resume.") from None

    answers = {
        group: [[read_reply(kept.replies[row[at], n], k, parse) for n in range(repeats)] for row in prompts]
        for at, group in enumerate(everyone)
    }
    notes = [f"Each prompt was asked {repeats} times for each of {counted(len(tastes), 'anchor')}."]
    if reused:
        notes.append(
            f"Replies taken from the cache: {reused:,}. Delete it if the recommender has changed since."
        )
    notes += _remarks(answers, k)
    return LanguageAudit(
        Study(answers),
        groups,
        placebo,
        name=source.name,
        anchors=tastes,
        examples=prompts[0][:2],
        notes=notes,
        seed=seed,
    )


def _remarks(answers: Answers, k: int) -> list[str]:
    rows = [row for of_group in answers.values() for row in of_group]
    every = [answer for row in rows for answer in row]
    sizes, notes = [len(answer.titles) for answer in every if answer.titles], []
    if short := sum(size < k for size in sizes):
        notes.append(f"Lists with fewer than {k} distinct titles: {short:,} of {len(sizes):,}.")
    if sum(answer.status == "unreadable" for answer in every) > len(every) / 5:
        notes.append(
            "Many replies could not be read. Look at them in the cache, then ask for a numbered list in "
            f"{option('prompt')}, or give your own parse=."
        )
    if sizes and all(len(set(row)) == 1 for row in rows):
        notes.append("Repeats never differ, so there is no sampling noise, and any change of wording counts.")
    return notes
