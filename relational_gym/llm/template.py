"""A chat as the text that a local model continues with its answer."""

import re
from typing import Any

import jinja2

from relational_gym.errors import InputError
from relational_gym.llm.interface import Chat, without_system_role

_OPEN_THINKING = re.compile(r"<([\w:]*(?:think|thought|reason)\w*)>\s*$", re.IGNORECASE)
_OTHER_OPEN_THINKING = re.compile(r"(?:\[|<\|(?:start_|begin_of_)?)(?:think|thought)\w*(?:\]|\|>)\s*$", re.IGNORECASE)


class ChatTemplate:
    """A tokenizer's template, made to work where it has no system role or starts the model thinking."""

    def __init__(self, tokenizer: Any, model: str) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"model {model} has no chat template; choose an instruction-tuned model")
        self._tokenizer, self._model = tokenizer, model
        markers = [token for token in tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        try:  # Some templates raise on a system message, and some drop it without a word.
            self._has_system_role = "Be brief." in self._rendered((("system", "Be brief."), ("user", "Hello.")))
        except jinja2.TemplateError:
            self._has_system_role = False

    def prompt(self, messages: Chat) -> str:
        """The text whose next token is the first of the answer."""
        try:
            text = self._rendered(messages if self._has_system_role else without_system_role(messages))
        except jinja2.TemplateError as error:
            raise InputError(f"the chat template of {self._model} refuses our prompts: {error}") from None
        if opened := _OPEN_THINKING.search(text):
            return f"{text}\n</{opened[1]}>\n\n"
        if _OTHER_OPEN_THINKING.search(text):
            raise thinks_first(self._model)
        return text

    def _rendered(self, messages: Chat) -> str:
        # A space inside each of the tokenizer's own markers keeps a message from ending its turn or starting another.
        chat = [
            {"role": role, "content": self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", content)}
            for role, content in messages
        ]
        return self._tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )


def thinks_first(model: str) -> InputError:
    return InputError(f"model {model} thinks before it answers, and cannot be stopped; serve it, and name it NAME@URL")
