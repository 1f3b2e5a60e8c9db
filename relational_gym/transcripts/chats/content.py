"""The words of a message, as its reader saw them: without thinking, tool calls, preambles or citation marks."""

import re
from dataclasses import dataclass
from typing import Any

from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.taxonomy import folded

ATTACHMENT = "[attachment]"
PREAMBLE_CHARACTERS = 200
_MACHINERY_ROLES = ("system", "developer", "tool", "function", "function_call", "observation", "ipython")
_TOOL_PART = re.compile(r"tool|function_?(call|response)|_call(_output)?$|executable_?code|code_?execution", re.I)
_UNSEEN_PART = re.compile(r"think|thought|reasoning|citation|^source|^step-|token_budget|^flag$")
_THINKING_BLOCKS = (
    r"<(?P<tag>think|thinking|thought|reasoning)>.*?(</(?P=tag)>|\Z)",
    r"\[THINK\].*?(\[/THINK\]|\Z)",
    r'<details type="reasoning".*?(</details>|\Z)',
)
_THINKING = re.compile(rf"\A(\s*({'|'.join(_THINKING_BLOCKS)})\s*)+", re.DOTALL)
# Some chat templates open the block in the prompt, so that the reply holds only its end.
_OPENED_THINKING = re.compile(r"\A((?!<think>|```).)*?^</think>$\s*", re.DOTALL | re.MULTILINE)
_TOOL_CALL = re.compile(r"\s*<tool_call>.*?</tool_call>", re.DOTALL)
# ChatGPT wraps its marks in private-use characters. An entity's mark stands for its name, which the user saw.
_ENTITY = re.compile('\ue200entity\ue202\\[\\s*"[^"]*",\\s*"([^"]*)"[^\ue201]*\ue201')
_CITATION = re.compile(" ?(\ue200[^\ue201]*\ue201|【[^】]*†[^】]*】)|[\ue203\ue204\ue206]|</?antml:cite[^>]*>")
_CONTENT_REFERENCE = re.compile(r" ?:contentReference\[oaicite:\d+\]\{index=\d+\}")


@dataclass(frozen=True)
class Words:
    text: str
    unseen_parts: bool = False  # Whether thinking or tool traffic was taken out.
    leads_to_tool: bool = False  # Whether a tool call comes after the last of the text.

    @property
    def only_machinery(self) -> bool:
        return self.unseen_parts and not self.text.strip()


def is_machinery(role: str) -> bool:
    """Whether the role is one of a chat API's own, whose messages neither side of the conversation sees."""
    return folded(role) in _MACHINERY_ROLES


def is_preamble(text: str) -> bool:
    """Whether text that comes just before a tool call is short enough to be only a notice of it."""
    return len(text) <= PREAMBLE_CHARACTERS and "\n" not in text.strip()


def words(content: Any, *, from_user: bool) -> Words:
    """`content` is text, one part, or a list of parts. A picture or other attachment becomes a placeholder."""
    if isinstance(content, dict):
        content = content.get("parts") or [content]
    parts = content if isinstance(content, list) else [content]
    texts: list[str] = []
    unseen_parts = after_tool = False
    for part in parts:
        kind = _kind(part)
        if _TOOL_PART.search(kind):
            unseen_parts = after_tool = True
        elif _UNSEEN_PART.search(kind):
            unseen_parts = True
        elif written := _part_text(part, kind):
            text = written if from_user else _without_marks(written)
            unseen_parts |= text != written
            if text.strip() and after_tool and texts and is_preamble(texts[-1]) and not from_user:
                texts.pop()
            if text:
                texts.append(text)
                after_tool = False
    if any(_kind(part) == "audio_transcription" for part in parts):
        texts = [text for text in texts if text != ATTACHMENT]  # The recording of the same words.
    return Words("\n".join(texts), unseen_parts, after_tool)


def _kind(part: Any) -> str:
    if not isinstance(part, dict):
        return "text"
    if part.get("thought") is True or "reasoningContent" in part:
        return "thought"
    # Gemini's parts have no type; their one key says what they hold.
    keys = (key for key, value in part.items() if value is not None and _TOOL_PART.search(key))
    return cell_text(part.get("type") or part.get("content_type") or next(keys, "text"))


def _part_text(part: Any, kind: str) -> str:
    if not isinstance(part, dict):
        return cell_text(part)
    text = next((part[key] for key in ("text", "refusal", "transcript") if part.get(key) is not None), None)
    if text is None and kind == "text" and isinstance(part.get("content"), str):
        text = part["content"]
    if isinstance(text, dict):
        text = text.get("value")
    return ATTACHMENT if text is None else cell_text(text)


def _without_marks(reply: str) -> str:
    if "</think>" in reply:
        reply = _OPENED_THINKING.sub("", reply)
    reply = _TOOL_CALL.sub("", _THINKING.sub("", reply))
    return _CONTENT_REFERENCE.sub("", _CITATION.sub("", _ENTITY.sub(r"\1", reply)))
