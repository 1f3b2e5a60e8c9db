"""What a chat server's response says: an answer, or an error, in the forms that real servers give them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from relational_gym.llm.interface import CUT, UNREADABLE, Answer

_CUT_SHORT = ("length", "max_tokens", "model_length")
_STOPPED = ("content_filter", "safety", "recitation", "prohibited_content", "refusal", "error", "abort")
_THINKING_ENDS = re.compile(r"</(?:think|thinking|thought)>")
_THINKING_STARTS = re.compile(r"<(?:think|thinking|thought)>")
_FENCED = re.compile(r"```(?:\w*\n|json)?(.*?)```", re.DOTALL)
_LEAD_IN = re.compile(r"(?:the )?(?:final )?(?:answer|label|code)(?: is:?|:) *", re.IGNORECASE)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class ServerError:
    """`text` is the server's own, which may repeat the key or a user's message."""

    status: int
    text: str


def error_text(body: bytes) -> str:
    """The parameter, message and code of an error response, or else the whole of it."""
    try:
        data = json.loads(body)
        data = data[0] if isinstance(data, list) else data  # Gemini's errors come in a list
        error = data["error"] if isinstance(data.get("error"), dict) else data
        upstream = (error.get("metadata") or {}).get("raw")  # OpenRouter passes on the provider's error here
        parts = [error.get("param"), error["message"], error.get("code"), upstream]
        return ": ".join(part for part in parts if isinstance(part, str))
    except _MALFORMED:
        return body.decode(errors="replace")


def hidden_status(body: bytes) -> int | None:
    """The status of a failure that came with status 200, as OpenRouter reports a provider's."""
    try:
        data = json.loads(body)
        choice = (data.get("choices") or [{}])[0]
        error = data.get("error") or choice.get("error")
        if not error and choice.get("finish_reason") != "error":
            return None
    except _MALFORMED:
        return None
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 502


def read_completion(body: bytes, choices: Sequence[str]) -> Answer:
    """The answer in a chat completion. With `choices`, its text is one of them or None."""
    try:
        completion = json.loads(body)["choices"][0]
        reason = str(completion.get("finish_reason")).lower()
        message = completion.get("message") or {}
        text = without_thinking(_text_of(message.get("content")))
        refused = bool(message.get("refusal"))
    except _MALFORMED:
        return Answer(None, problem="the server's response was not a chat completion", final=False)
    if reason in _CUT_SHORT:
        return Answer(text if text and not choices else None, problem=CUT, final=False)
    if refused or reason.startswith(_STOPPED):
        return Answer(None, problem="the server withheld or broke off its answer", final=False)
    found = chosen(text, choices) if choices else text
    return Answer(found) if found else Answer(None, problem=UNREADABLE)


def without_thinking(text: str) -> str:
    """What follows a model's reasoning, which is nothing if the reasoning never ended."""
    answer = _THINKING_ENDS.split(text)[-1].strip()
    return "" if _THINKING_STARTS.match(answer) else answer


def chosen(text: str, choices: Sequence[str]) -> str | None:
    """The one choice that `text` gives, as JSON or at its start. None if it gives none, or wavers."""
    if fenced := _FENCED.match(text):
        text = fenced[1].strip()
    if text.startswith("{"):
        try:
            value = json.JSONDecoder().raw_decode(text)[0]["answer"]
        except _MALFORMED:
            return None
        if not isinstance(value, str | int):
            return None
        text = str(value)
    if text in choices:
        return text
    lines = [_LEAD_IN.sub("", re.sub(r"[*`\"'#]", "", line).strip(" _"), count=1) for line in text.splitlines()]
    first, *later = [line for line in lines if line] or [""]
    opening = [choice for choice in choices if _opens(first, choice)]
    if not opening:
        return None
    best = max(opening, key=len)
    # After a bare choice, later lines may explain the others. After anything more, they may be the real answer.
    is_bare = len(first.rstrip(".!")) == len(best)
    for other in set(choices) - {best}:
        if re.search(rf"(?<!\w){re.escape(other)}(?!\w)", first[len(best) :]):
            return None
        if any(line.rstrip(".!") == other if is_bare else _opens(line, other) for line in later):
            return None
        if other.casefold() == best.casefold():
            return None
    return best


def _opens(line: str, choice: str) -> bool:
    """A code such as S2 may be followed by its name, but a word must stand alone: "No one knows" is not No."""
    follows = r"$|\s*[.,:;!(–—]|\s+-" if choice.isalpha() else r"$|[\s.,:;!()–—]"
    return bool(re.match(rf"{re.escape(choice)}(?:{follows})", line, re.IGNORECASE))


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""
