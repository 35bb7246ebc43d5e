"""Puts every prompt to the recommender."""

import threading
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from recausal.audit.language.cache import Cache, is_reply
from recausal.audit.language.replies import Reply
from recausal.errors import InputError
from recausal.report.progress import progress


class Function:
    """The user's own function. `model` labels it in the report and the cache."""

    def __init__(self, function: Callable[[str], Any], model: str | None, cached: bool) -> None:
        name = getattr(function, "__qualname__", "<object>")
        if cached and not model and ("<" in name or "." in name):
            raise InputError(
                "The cache cannot tell this function from others of its kind. Label it with model= (--model)."
            )
        self._function = function
        self.name = model or ("the function" if "<" in name else name)
        self.identity = [getattr(function, "__module__", ""), name, model]

    def __call__(self, prompt: str) -> Reply:
        try:
            reply = self._function(prompt)
            if isinstance(reply, Iterable) and not isinstance(reply, str | Mapping | Set):
                reply = list(reply)
        except Exception as error:
            # Its own words may quote a key that only the function knows.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The recommender raised {type(error).__name__} at {Path(frame.filename).name}, line "
                f"{frame.lineno}. To see why, call it with {prompt!r}."
            ) from None
        if not is_reply(reply):
            raise InputError(
                f"The recommender returned a {type(reply).__name__} that is neither text nor titles in "
                "order. Return a str, a list of str, or None for a refusal."
            )
        return reply

    def close(self) -> None:
        """There is nothing to release."""


def ask_all(
    ask: Callable[[str], Reply],
    prompts: Sequence[Sequence[str]],
    repeats: int,
    cache: Cache,
    *,
    concurrency: int,
    seed: int,
    show: bool,
) -> int:
    """Fill `cache` with the replies to each anchor's prompts, and say how many it already had.

    An anchor's requests go in random order, so that a recommender that drifts treats no group differently.
    """
    rng, wanted = np.random.default_rng(seed), []
    for of_anchor in prompts:
        requests = [(prompt, repeat) for prompt in dict.fromkeys(of_anchor) for repeat in range(repeats)]
        wanted += [requests[at] for at in rng.permutation(len(requests))]
    missing = [request for request in wanted if request not in cache.replies]
    stop = threading.Event()

    def fetch(request: tuple[str, int]) -> None:
        if stop.is_set():
            return
        try:
            cache.add(*request, ask(request[0]))
        except BaseException:
            stop.set()
            raise

    with progress(len(missing), show) as state, ThreadPoolExecutor(concurrency) as pool:
        state.stage("Asking the recommender")
        try:
            for _ in (pool.map if concurrency > 1 else map)(fetch, missing):
                state.advance()
        finally:
            stop.set()
    return len(wanted) - len(missing)
