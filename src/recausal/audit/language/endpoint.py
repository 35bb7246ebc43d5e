"""An OpenAI-compatible address as a function from prompt to reply.

Nothing but the prompt, the settings and a key that the user asked for is sent, and only to that address.
"""

import ipaddress
import os
import warnings
from typing import Any
from urllib.parse import SplitResult, urlsplit

from recausal.audit.language.replies import Reply
from recausal.data.roles import option
from recausal.errors import InputError

_RETRIES = 4
_SECONDS_TO_CONNECT = 10
_TELLING = 8  # characters of a key in a row
_FILTERED = ("content_filter", "content_policy_violation")


class Endpoint:
    def __init__(
        self, address: str, model: str | None, key: str | None, settings: dict[str, Any], timeout: float
    ) -> None:
        parts = _checked(address)
        if not model:
            raise InputError(f"Name the model that the address serves with {option('model')}.")
        try:
            import openai
        except ImportError:
            raise InputError(
                'Asking an address needs the openai client. Install the `llm` extra: pip install ".[llm]".'
            ) from None
        local = _is_local(parts.hostname or "")
        if key and parts.scheme == "http" and not local:
            warnings.warn("The key travels unencrypted, as the address is not https.", stacklevel=2)
        self._key, self._host = key, parts.netloc
        self._request = {"model": model, **{name: x for name, x in settings.items() if x is not None}}
        base = address.rstrip("/").removesuffix("/chat/completions")
        # Gateways may keep a token in the path, so only the host is ever shown.
        self.name = self._scrubbed(f"{model} at {self._host}")
        self.identity = [base, self._request]
        self._client = openai.OpenAI(
            base_url=base,
            api_key="unused",  # or the client would take one from the environment
            timeout=openai.Timeout(timeout, connect=min(timeout, _SECONDS_TO_CONNECT)),
            max_retries=_RETRIES,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not local, event_hooks={"request": [self._own_headers]}
            ),
        )

    def _own_headers(self, request: Any) -> None:
        """The client adds an organisation, a project and any other headers that the environment names."""
        request.headers.clear()
        request.headers.update(
            {
                "Host": request.url.netloc.decode(),
                "Content-Length": str(len(request.content)),
                "Content-Type": "application/json",
                "Accept": "application/json",
                "User-Agent": "recausal",
                **({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            }
        )

    def __call__(self, prompt: str) -> Reply:
        import openai

        try:
            messages: Any = [{"role": "user", "content": prompt}]
            return self._reply(self._client.chat.completions.create(messages=messages, **self._request))
        except openai.APIStatusError as error:
            if error.code in _FILTERED:
                return None
            problem = self._complaint(error.status_code, error.code, error.body)
        except openai.APIConnectionError as error:
            problem = _silence(error, isinstance(error, openai.APITimeoutError))
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            problem = "did not answer with a chat completion. Check the address, which usually ends in /v1."
        # Raised out here, so that it does not carry the client's error, which holds the request and its key.
        raise InputError(f"{self._scrubbed(self._host)} {problem}")

    def close(self) -> None:
        self._client.close()

    def _reply(self, completion: Any) -> Reply:
        choice = completion.choices[0]
        text = choice.message.content or ""
        if choice.finish_reason in _FILTERED or getattr(choice.message, "refusal", None):
            return None
        if choice.finish_reason == "length":  # half a title would count as another title
            text = text.rpartition("\n")[0] or text
        if not isinstance(text, str):
            raise TypeError
        return self._scrubbed(text)

    def _complaint(self, status: int, code: object, body: object) -> str:
        if status in (401, 403):  # Their text often quotes a part of the key.
            advice = (
                "Check the key." if self._key else f"No key was sent: give one by {option('api_key_env')}."
            )
            return f"denied access (status {status}). {advice}"
        if 300 <= status < 400:
            return f"redirects elsewhere (status {status}), which is not followed. Give the final address."
        said = self._scrubbed(str(body.get("message", "") if isinstance(body, dict) else body or ""))[:200]
        if code == "insufficient_quota":  # which comes with status 429, like too many requests
            advice = "The account has no credit left."
        elif status == 429:
            advice = f"Lower {option('concurrency')}."
        else:
            advice = "Check the address and the model."
        return f"answered with status {status}{f' ({said})' if said else ''}. {advice}"

    def _scrubbed(self, text: str) -> str:
        """Servers also echo a key cut short, or with its middle masked."""
        # Local servers take a word such as "x" or "none" for a key, and titles may hold that.
        if not self._key or len(self._key) <= 5:
            return text
        size = min(_TELLING, len(self._key))
        runs = {self._key[at : at + size] for at in range(len(self._key) - size + 1)}
        kept, end = [], 0
        for at in range(len(text) - size + 1):
            if text[at : at + size] in runs:
                if at >= end:
                    kept += [text[end:at], "[key]"]
                end = at + size
        return "".join(kept) + text[end:]


def _silence(error: BaseException, timed_out: bool) -> str:
    """Why no answer came. The transport's errors go by name, as the client has had two transports."""
    if timed_out and type(error.__cause__).__name__ != "ConnectTimeout":
        return f"did not answer in time. Raise {option('timeout')}."
    if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
        return (
            "has a certificate that is not trusted. Check the address, or install its issuer's certificate."
        )
    return "cannot be reached. Check the address, and that the server runs."


def read_key(key: str | None, variable: str | None) -> str | None:
    """No message repeats either argument, since a key is easily given in place of a variable's name."""
    if key is not None and variable is not None:
        raise InputError("Give api_key or api_key_env, not both.")
    if variable is not None and not (key := os.environ.get(str(variable))):
        raise InputError(
            f"The variable named by {option('api_key_env')} is not set. Give its name, not the key itself."
        )
    if key is None:
        return None
    if not (isinstance(key, str) and key.strip() and all("!" <= sign <= "~" for sign in key.strip())):
        raise InputError(
            "The key is empty, or holds a space or a character that is not ASCII. Copy it again."
        )
    return key.strip()


def _checked(address: str) -> SplitResult:
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not address.isprintable() or " " in address:
        raise InputError(
            "The recommender must be a function, or an address that starts with http:// or https://."
        )
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"The address may not hold a password or a query. Give a key by {option('api_key_env')}."
        )
    return parts


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
