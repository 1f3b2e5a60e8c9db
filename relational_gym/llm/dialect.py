"""The form of request that one server takes. Servers that call themselves OpenAI-compatible differ in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from relational_gym.llm.interface import Request, without_system_role

_CHOICE_TOKENS = 1024
_NO_SYSTEM_ROLE = re.compile(r"system (?:role|message)|'system'|developer instruction|roles must alternate", re.I)
# How errors name the fields that a request can do without.
_OPTIONAL_FIELDS = {
    "temperature": r"\btemperature\b",
    "seed": r"\bseed\b",
    "response_format": r"response.?format|json.?schema|json mode|structured.?output|response.?schema",
}


@dataclass(frozen=True)
class Dialect:
    max_tokens: int | None = None  # the user's limit, which is always sent
    fields: Mapping[str, Any] = field(default_factory=dict)  # the user's, which replace ours; None removes one
    limit_field: str = "max_tokens"
    sends_own_limit: bool = True  # False once a request's own limit proved too small, as for a model that thinks
    has_system_role: bool = True
    refused: frozenset[str] = frozenset()

    @property
    def can_lift_limit(self) -> bool:
        return self.sends_own_limit and not self._user_set_limit

    @property
    def _user_set_limit(self) -> bool:
        return self.max_tokens is not None or self._limit_in_fields

    @property
    def _limit_in_fields(self) -> bool:
        return "max_tokens" in self.fields or "max_completion_tokens" in self.fields

    def body(self, model: str, request: Request) -> dict[str, Any]:
        """The JSON body of a request."""
        messages = request.messages if self.has_system_role else without_system_role(request.messages)
        body: dict[str, Any] = {
            "model": model,
            "messages": [{"role": role, "content": content} for role, content in messages],
            "temperature": 0 if request.choices else request.temperature,
        }
        if self.can_lift_limit:
            body[self.limit_field] = _CHOICE_TOKENS if request.choices else request.max_tokens
        elif not self._limit_in_fields:
            body[self.limit_field] = self.max_tokens
        if request.choices:
            body["response_format"] = _response_format(request.choices)
        elif request.temperature:
            body["seed"] = request.seed % 2**31
        body = {name: value for name, value in body.items() if name not in self.refused}
        body.update(self.fields)
        return {name: value for name, value in body.items() if value is not None}

    def after(self, complaint: str) -> "Dialect":
        """The dialect that does without what a server's error names, or this one if it names nothing of ours."""
        if self.limit_field == "max_tokens" and "max_completion_tokens" in complaint and not self._limit_in_fields:
            return replace(self, limit_field="max_completion_tokens")
        for name, pattern in _OPTIONAL_FIELDS.items():
            if name not in self.refused and name not in self.fields and re.search(pattern, complaint, re.I):
                return replace(self, refused=self.refused | {name})
        if self.has_system_role and names_system_role(complaint):
            return replace(self, has_system_role=False)
        if self.can_lift_limit and names_token_limit(complaint):
            return replace(self, sends_own_limit=False)
        return self


def names_system_role(complaint: str) -> bool:
    return bool(_NO_SYSTEM_ROLE.search(complaint))


def names_token_limit(complaint: str) -> bool:
    return bool(re.search(r"max_\w*tokens|context length", complaint))


def _response_format(choices: Sequence[str]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(choices)}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
