"""A chat model on any OpenAI-compatible server."""

import json
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from relational_gym.errors import InputError, number, whole_number
from relational_gym.llm.interface import UNREADABLE, Answer, Deliver, Request

MAX_FAILURES_IN_A_ROW = 16
_CHOICE_TOKENS = 1024  # leaves room for a model that reasons first
_HOPELESS = {
    401: "it wants a valid key (--key-env)",
    404: "check the model's name, and the address, which usually ends in /v1",
    405: "check the address, which usually ends in /v1",
}

# At debug level the client logs each request whole.
logging.getLogger("openai._base_client").addFilter(lambda record: record.levelno > logging.DEBUG)


class ServerBackend:
    """Text and the key go to `address` alone: redirects, proxies and OPENAI_* variables are not followed.

    A server's own error text is never shown, since it may repeat the key or a message.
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
    ) -> None:
        self.name, self.address = model, _checked(address)
        self.identity = f"{model}@{address}"
        self.concurrency = whole_number("concurrency", concurrency, 1, 256)
        key = (key or "none").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("the key holds a character that cannot be sent")
        self._client = openai.OpenAI(
            base_url=address,
            api_key=key,
            timeout=number("timeout", timeout, 0, 86_400, exclusive=True),
            max_retries=whole_number("retries", retries, 0, 100),
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
        )
        self._client.organization = self._client.project = None
        self._client._custom_headers = {}  # filled from OPENAI_CUSTOM_HEADERS, which is meant for another server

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
                failures = 0 if answer.final else failures + 1
                if failures >= MAX_FAILURES_IN_A_ROW:
                    # A sound server may refuse many messages in a row, as too long or against its rules.
                    if not self._ask(replace(requests[position], messages=(("user", "Hello."),))).final:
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
        body: dict[str, Any] = {
            "model": self.name,
            "messages": [{"role": role, "content": content} for role, content in request.messages],
            "temperature": 0 if request.choices else request.temperature,
            "max_tokens": _CHOICE_TOKENS if request.choices else request.max_tokens,
        }
        if request.choices:
            body["response_format"] = _response_format(request.choices)
        elif request.temperature:
            body["seed"] = request.seed % 2**31
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            status = error.status_code
            if hint := "it redirects; give the final address" if status < 400 else _HOPELESS.get(status):
                raise InputError(f"{self.address} answered with status {status}: {hint}") from None
            causes = " (a prompt too long or refused, or no structured output)" * (status in (400, 413, 422))
            return Answer(None, problem=f"the server answered with status {status}{causes}", final=False)
        except openai.APITimeoutError:
            return Answer(None, problem="the server timed out", final=False)
        except openai.APIConnectionError:
            return Answer(None, problem="the server could not be reached", final=False)
        return _read(response, request.choices)


def _checked(address: str) -> str:
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable()
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.query:
        raise InputError("a server's address looks like http://localhost:8080/v1, with no key in it (see --key-env)")
    return address


def _response_format(choices: Sequence[str]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(choices)}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def _read(response: bytes, choices: Sequence[str]) -> Answer:
    try:
        text = json.loads(response)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return Answer(None, problem="the server's response was not a chat completion", final=False)
    text = text.strip() if isinstance(text, str) else ""
    if choices and text not in choices:  # a server that ignores the schema may still give a bare label
        try:
            text = json.loads(text)["answer"]
        except (ValueError, LookupError, TypeError, RecursionError):
            text = ""
    if not text or (choices and text not in choices):
        return Answer(None, problem=UNREADABLE)
    return Answer(text.encode(errors="replace").decode())
