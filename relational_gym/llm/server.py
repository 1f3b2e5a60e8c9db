"""A chat model on any OpenAI-compatible server."""

import json
import logging
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from relational_gym.errors import InputError, number, whole_number
from relational_gym.llm.completions import ServerError, error_text, hidden_status, read_completion
from relational_gym.llm.dialect import Dialect, names_system_role, names_token_limit
from relational_gym.llm.interface import CUT, Answer, Deliver, Request

MAX_FAILURES_IN_A_ROW = 16
_REFUSALS = (400, 403, 413, 422)  # of one message, or of every request: only a trial request tells which
_OURS_ALONE = ("model", "messages", "stream")
_UNREACHED = "the server could not be reached"
_WANTS_KEY = "it wants a valid key (--key-env)"
_NO_CREDIT = "the account has no credit left"
_HOPELESS = {
    401: _WANTS_KEY,
    402: _NO_CREDIT,
    404: "check the model's name, and the address, which usually ends in /v1",
    405: "check the address, which usually ends in /v1",
}

# At debug level the client logs each request whole.
logging.getLogger("openai._base_client").addFilter(lambda record: record.levelno > logging.DEBUG)


class ServerBackend:
    """Text and the key go to `address` alone: redirects, proxies and OPENAI_* variables are not followed.

    When the server refuses a request, a trial request that holds no user's text shows whether it would refuse them
    all, and which field to do without. Only a trial's error is ever shown, since another may repeat a message.
    `max_tokens` limits every answer, thinking included, and `fields` are added to every request.
    """

    def __init__(
        self,
        model: str,
        address: str,
        *,
        key: str | None = None,
        concurrency: int = 4,
        timeout: float = 120,
        retries: int = 4,
        max_tokens: int | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        base_url, query = _split(address)
        fields = dict(fields or {})
        if reserved := [name for name in _OURS_ALONE if name in fields]:
            raise InputError(f"the request field {reserved[0]} cannot be set")
        self.name, self.address = model, address
        self.identity = f"{model}@{address} {json.dumps(fields, sort_keys=True)}" if fields else f"{model}@{address}"
        self.concurrency = whole_number("concurrency", concurrency, 1, 256)
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the key holds a character that cannot be sent")
        self._dialect = Dialect(max_tokens, fields)
        self._accepted: set[tuple[bool, bool]] = set()  # the kinds of request that the server has taken
        self._trial_lock = threading.Lock()
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            default_query=query,
            timeout=number("timeout", timeout, 0, 86_400, exclusive=True),
            max_retries=whole_number("retries", retries, 0, 100),
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=False, event_hooks={"response": [_reveal_failure]}
            ),
        )
        self._client.organization = self._client.project = None
        # This replaces the headers of OPENAI_CUSTOM_HEADERS, which are meant for another server.
        self._client._custom_headers = {"api-key": self._key} if query and self._key else {}

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        failures = 0
        stopped = threading.Event()

        def work(position: int) -> None:
            nonlocal failures
            if stopped.is_set():
                return
            try:
                answer = self._ask(requests[position])
                deliver({position: answer})
                failures = failures + 1 if answer.text is None else 0
                if failures >= MAX_FAILURES_IN_A_ROW:
                    # A sound server may refuse many messages in a row, as too long or against its rules.
                    with self._trial_lock:
                        trial = self._trial(requests[position])
                    if trial.text is None:
                        raise OSError(f"{self.address} keeps failing ({answer.problem}); run again to go on from here")
                    failures = 0
            except BaseException:
                stopped.set()
                raise

        # Leaving the block waits for the requests under way, so even after Ctrl-C their answers are kept.
        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                list(pool.map(work, range(len(requests))))
            finally:
                stopped.set()

    def _ask(self, request: Request) -> Answer:
        dialect = self._dialect
        result = self._send(request, dialect)
        if _may_meet_every_request(result):
            with self._trial_lock:
                if _kind(request) not in self._accepted:
                    self._trial(request)
            if self._dialect != dialect:
                dialect = self._dialect
                result = self._send(request, dialect)
        if dialect.can_lift_limit and _needs_more_tokens(result):
            result = self._send(request, replace(dialect, sends_own_limit=False))
            if isinstance(result, Answer) and result.whole:
                with self._trial_lock:
                    self._dialect = replace(self._dialect, sends_own_limit=False)
        if isinstance(result, ServerError):
            return _missing(result)
        if result.whole:
            self._accepted.add(_kind(request))
        return result

    def _trial(self, like: Request) -> Answer:
        """Settle the dialect on a harmless request of the same kind, or raise why no request can be answered."""
        wanted = like.choices[0] if like.choices else "OK"
        request = replace(like, messages=(("system", "Be brief."), ("user", f"Reply with exactly this: {wanted}")))
        while True:
            result = self._send(request, self._dialect)
            if not _may_meet_every_request(result):
                break
            if isinstance(result, ServerError):
                adapted = self._dialect.after(result.text)
                if adapted == self._dialect:
                    cause = f"status {result.status}: {self._without_key(result.text)}"
                    raise InputError(f"{self.address} refuses every request, with {cause}")
                self._dialect = adapted
            elif result.problem == _UNREACHED:
                raise OSError(f"{self.address} could not be reached; check the address, and that the server is running")
            elif self._dialect.can_lift_limit:
                self._dialect = replace(self._dialect, sends_own_limit=False)
            else:
                raise InputError(f"{self.name} reaches the token limit before it answers anything; raise --max-tokens")
        if isinstance(result, ServerError):
            return _missing(result)
        if result.final:
            self._accepted.add(_kind(like))
        return result

    def _send(self, request: Request, dialect: Dialect) -> Answer | ServerError:
        body = dialect.body(self.name, request)
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            failure = ServerError(error.status_code, error_text(error.response.content))
            if hint := _hopeless(failure):
                raise InputError(f"{self.address} answered with status {failure.status}: {hint}") from None
            return failure
        except openai.APITimeoutError:
            return Answer(None, problem="the server timed out", final=False)
        except openai.APIConnectionError:
            return Answer(None, problem=_UNREACHED, final=False)
        sampled = bool(request.choices) and body.get("temperature") != 0
        return replace(read_completion(response, request.choices), sampled=sampled)

    def _without_key(self, text: str) -> str:
        if self._key:
            text = text.replace(self._key, "[key]")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


def _reveal_failure(response: Any) -> None:
    """Give a failure that came with status 200 its true status, so that it is retried or refused like any other."""
    if response.status_code == 200:
        response.status_code = hidden_status(response.read()) or 200


def _kind(request: Request) -> tuple[bool, bool]:
    """Requests of one kind have the same fields."""
    return bool(request.choices), bool(request.temperature)


def _may_meet_every_request(result: Answer | ServerError) -> bool:
    if isinstance(result, ServerError):
        # llama.cpp reports a chat template's refusal with status 500.
        return result.status in _REFUSALS or names_system_role(result.text)
    return result.text is None and result.problem in (CUT, _UNREACHED)


def _needs_more_tokens(result: Answer | ServerError) -> bool:
    """vLLM refuses a limit that does not fit beside a long prompt, and with none it uses the room that is left."""
    return names_token_limit(result.text) if isinstance(result, ServerError) else result.problem == CUT


def _hopeless(error: ServerError) -> str | None:
    if error.status < 400:
        return "it redirects; give the final address"
    if error.status == 429 and "insufficient_quota" in error.text:
        return _NO_CREDIT
    if error.status == 400 and re.match(r"API key (not valid|expired)|Please pass a valid API key", error.text):
        return _WANTS_KEY  # Gemini's status for a wrong key
    return _HOPELESS.get(error.status)


def _missing(error: ServerError) -> Answer:
    problem = f"the server answered with status {error.status}"
    if error.status in _REFUSALS:
        problem += " (the message is too long for it, or against its rules)"
    return Answer(None, problem=problem, final=False)


def _split(address: str) -> tuple[str, dict[str, str]]:
    """The base of the address, and its query, which may only be Azure's `api-version`."""
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable()
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise InputError("a server's address looks like http://localhost:8080/v1, with no key in it (see --key-env)")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path}", dict(parse_qsl(parts.query))
