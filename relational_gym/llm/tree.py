"""Many prompts as one tree of tokens, so that a model reads whatever they share only once."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

ROOT = -1


class TokenTree:
    """Each token attends to its ancestors alone, at the position that it has in its own prompt."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}  # (parent, token): node
        self._unread: list[tuple[int, int]] = []
        self._size = 0
        self._sees = np.zeros((0, 0), bool)
        self._past: Any = None

    def __len__(self) -> int:
        return self._size

    def add(self, tokens: Iterable[int]) -> int:
        """Add a prompt, and return its last node."""
        node = ROOT
        for token in tokens:
            if (node, token) not in self._nodes:
                self._nodes[node, token] = self.extend(node, token)
            node = self._nodes[node, token]
        return node

    def extend(self, node: int, token: int) -> int:
        """A new node, even if a prompt has the same token there."""
        self._unread.append((node, token))
        self._size += 1
        return self._size - 1

    def logits(self, model: Any, nodes: Sequence[int], *, keep: bool) -> torch.Tensor:
        """(nodes, vocabulary), for nodes added since the last call. `keep` lets the tree grow afterwards."""
        first = len(self) - len(self._unread)
        if len(self) > len(self._sees):
            spare = 256 if keep else 0  # so that a growing tree is not copied at every token
            self._sees = np.pad(self._sees, (0, len(self) - len(self._sees) + spare))
        for node, (parent, _) in enumerate(self._unread, first):
            if parent != ROOT:
                self._sees[node] = self._sees[parent]
            self._sees[node, node] = True
        sees = torch.from_numpy(self._sees[first : len(self), : len(self)]).to(model.device)
        inputs = {"input_ids": torch.tensor([[token for _, token in self._unread]], device=model.device)}
        if not sees[-1].all():  # a single path needs no mask, so it suits every kind of model
            mask = torch.zeros(sees.shape, dtype=model.dtype, device=model.device)
            inputs["attention_mask"] = mask.masked_fill(~sees, torch.finfo(model.dtype).min)[None, None]
            inputs["position_ids"] = sees.sum(1)[None] - 1
        wanted = torch.tensor(nodes, device=model.device) - first
        # transformers 5 renamed this argument and its output.
        past = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        output = model(**inputs, **{past: self._past}, use_cache=keep, logits_to_keep=wanted)
        self._past = output[past] if keep else None
        self._unread = []
        return output.logits[0].float().cpu()
