"""A chat model run on this machine through transformers."""

import inspect
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from relational_gym.errors import InputError
from relational_gym.llm.interface import CUT, TOO_LONG, UNREADABLE, Answer, Deliver, Request
from relational_gym.llm.template import ChatTemplate, thinks_first
from relational_gym.llm.tree import TokenTree

# These take both positions and attention from their inputs. Other models get one prompt at a time.
_READS_TREES = {"llama", "mistral", "phi3", "qwen2", "qwen3"}
_BATCH_TOKENS = 1024  # attention's cost grows with the square of this
_WRITING_BATCH = 50
_TOP_K = 40
_THINKING_MARKER = re.compile("think|thought|reason|channel", re.IGNORECASE)

Tokens = tuple[int, ...]
Prompt = tuple[Request, list[int]]


class LocalBackend:
    """`model` is a Hugging Face name or a folder. Weights load at the first request, and their code is never run.

    `dtype` defaults to bfloat16 on hardware that has it, and to float32 elsewhere. `max_tokens` replaces each
    request's limit on free writing.
    """

    def __init__(self, model: str, dtype: str | None = None, *, max_tokens: int | None = None) -> None:
        self.name, self.max_tokens = model, max_tokens
        self.dtype = dtype or default_dtype()
        with _loading(model):
            folder = Path(str(transformers.utils.cached_file(model, "config.json"))).parent
            self._config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False).get_text_config()
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self._template = ChatTemplate(self._tokenizer, model)
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir())
        self.identity = f"{model} {files if Path(model).is_dir() else folder.name} {self.dtype}"
        self._context = getattr(self._config, "max_position_embeddings", None) or math.inf
        self._window = getattr(self._config, "sliding_window", None) or math.inf
        added = self._tokenizer.get_added_vocab()
        self._starts_thinking = {token for text, token in added.items() if _THINKING_MARKER.search(text)}

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        if self.max_tokens is not None:
            requests = [replace(request, max_tokens=self.max_tokens) for request in requests]
        with torch.inference_mode():
            for batch in self._batches(requests, deliver):
                prompts = list(batch.values())
                answers = self._choose(prompts) if prompts[0][0].choices else self._write(prompts)
                deliver(dict(zip(batch, answers, strict=True)))

    def release(self) -> None:
        """Free the weights until the next request."""
        vars(self).pop("_model", None)

    @cached_property
    def _model(self) -> Any:
        return _weights(self.name, self.dtype)

    def _batches(self, requests: Sequence[Request], deliver: Deliver) -> Iterator[dict[int, Prompt]]:
        """Runs of requests, by position, that can share one tree. One that is too long is answered at once."""
        batch: dict[int, Prompt] = {}
        tree, reserved = TokenTree(), 0  # the batch's prompts, and the tokens that its answers may add
        for position, request in enumerate(requests):
            tokens = self._tokens(request)
            room = sum(map(len, self._spellings(request.choices))) if request.choices else request.max_tokens
            if len(tokens) + room > self._context:
                deliver({position: Answer(None, problem=TOO_LONG)})
                continue
            tree.add(tokens)
            if batch and not self._may_join(request, batch, len(tree), reserved + room):
                yield batch
                batch, tree, reserved = {}, TokenTree(), 0
                tree.add(tokens)
            batch[position] = request, tokens
            reserved += room
        if batch:
            yield batch

    def _may_join(self, request: Request, batch: dict[int, Prompt], prompt_tokens: int, answer_tokens: int) -> bool:
        """The counts of tokens are the batch's with this request in it. A batch only chooses, or only writes."""
        first, _ = next(iter(batch.values()))
        if bool(first.choices) != bool(request.choices):
            return False
        has_room = prompt_tokens <= _BATCH_TOKENS if request.choices else len(batch) < _WRITING_BATCH
        return has_room and self._can_share(prompt_tokens + answer_tokens)

    def _can_share(self, tokens: int) -> bool:
        return self._config.model_type in _READS_TREES and tokens <= min(self._window, 8 * _BATCH_TOKENS)

    def _tokens(self, request: Request) -> list[int]:
        text = self._template.prompt(request.messages)
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _spellings(self, choices: Sequence[str]) -> list[Tokens]:
        """Each ends the turn, which tells S1 from S10."""
        end = self._tokenizer.eos_token_id
        return [(*self._tokenizer.encode(choice, add_special_tokens=False), end) for choice in choices]

    def _choose(self, prompts: list[Prompt]) -> list[Answer]:
        """The chance of each choice when only valid answers may be written."""
        spellings = {choices: self._spellings(choices) for choices in {request.choices for request, _ in prompts}}
        forks = {choices: _forks(spelled) for choices, spelled in spellings.items()}
        paths = [(*tokens, *stem) for request, tokens in prompts for stem in forks[request.choices]]
        exact = sorted({token for spelled in spellings.values() for tokens in spelled for token in tokens})
        # A batch of several was formed to share a tree, but a prompt that stands alone may be too long to.
        shares_tree = len(prompts) > 1 or self._can_share(sum(map(len, paths)))
        rows: list[torch.Tensor] = []
        with _in_full_precision(self._model, exact):
            for group in [paths] if shares_tree and paths else [[path] for path in paths]:
                tree = TokenTree()
                rows += tree.logits(self._model, [tree.add(path) for path in group], keep=False)
        logits = iter(rows)
        return [
            self._scored(request.choices, spellings[request.choices], forks[request.choices], logits)
            for request, _ in prompts
        ]

    def _scored(
        self,
        choices: Sequence[str],
        spellings: list[Tokens],
        forks: dict[Tokens, list[int]],
        logits: Iterator[torch.Tensor],
    ) -> Answer:
        """Takes one row of `logits` for each fork. A choice's score sums those of the branches on its way."""
        branches: dict[Tokens, float] = {}
        for stem, options in forks.items():
            row = next(logits)
            self._refuse_thinking(int(row.argmax()))
            for token, score in zip(options, row[options].log_softmax(0).tolist(), strict=True):
                branches[*stem, token] = score
        scores = tuple(
            float(sum(branches.get(tokens[: end + 1], 0) for end in range(len(tokens)))) for tokens in spellings
        )
        if not math.isfinite(sum(scores)):
            return Answer(None, problem=UNREADABLE)
        return Answer(choices[scores.index(max(scores))], scores)

    def _write(self, prompts: list[Prompt]) -> list[Answer]:
        ends = self._model.generation_config.eos_token_id
        ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        generators = [torch.Generator().manual_seed(request.seed) for request, _ in prompts]
        written: list[list[int]] = [[] for _ in prompts]
        tree = TokenTree()
        tips = {row: tree.add(tokens) for row, (_, tokens) in enumerate(prompts)}
        while tips:
            logits = tree.logits(self._model, list(tips.values()), keep=True)
            for row, scores in zip(list(tips), logits, strict=True):
                request, tip = prompts[row][0], tips.pop(row)
                token = _next_token(scores, request.temperature, generators[row])
                self._refuse_thinking(token)
                if token not in ends:
                    written[row].append(token)
                    if len(written[row]) < request.max_tokens:
                        tips[row] = tree.extend(tip, token)
        return [self._written(tokens, request) for tokens, (request, _) in zip(written, prompts, strict=True)]

    def _written(self, tokens: list[int], request: Request) -> Answer:
        text = self._tokenizer.decode(tokens, skip_special_tokens=True).strip()
        if len(tokens) == request.max_tokens:
            return Answer(text or None, problem=CUT, final=False)
        return Answer(text) if text else Answer(None, problem=UNREADABLE)

    def _refuse_thinking(self, token: int) -> None:
        """The scores at the place where a model starts to think say nothing of its answer."""
        if token in self._starts_thinking:
            raise thinks_first(self.name)


def _forks(spellings: list[Tokens]) -> dict[Tokens, list[int]]:
    """The stems after which the choices differ, each with the tokens that may follow."""
    following: dict[Tokens, set[int]] = {}
    for tokens in spellings:
        for end, token in enumerate(tokens):
            following.setdefault(tokens[:end], set()).add(token)
    return {stem: sorted(tokens) for stem, tokens in following.items() if len(tokens) > 1}


def _next_token(logits: torch.Tensor, temperature: float, generator: torch.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    top = logits.topk(_TOP_K)
    return int(top.indices[torch.multinomial((top.values / temperature).softmax(0), 1, generator=generator)])


@contextmanager
def _in_full_precision(model: Any, tokens: list[int]) -> Iterator[None]:
    """bfloat16 rounds a logit to about an eighth, which is much of the gap between a small model's Yes and No."""

    def recompute(head: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        bias = None if head.bias is None else head.bias[tokens].float()
        output = output.float()
        output[..., tokens] = torch.nn.functional.linear(inputs[0].float(), head.weight[tokens].float(), bias)
        return output

    with model.get_output_embeddings().register_forward_hook(recompute):
        yield


def _weights(name: str, dtype: str) -> Any:
    transformers.utils.logging.disable_progress_bar()
    with _loading(name):
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=getattr(torch, dtype), use_safetensors=True, trust_remote_code=False
        )
    arguments = inspect.signature(model.forward).parameters.keys()
    if "logits_to_keep" not in arguments or not arguments & {"cache", "past_key_values"}:
        raise InputError(f"model {name} is of a kind that cannot run here; serve it, and name it as NAME@URL")
    return model.to(best_device()).eval()


def default_dtype() -> str:
    """bfloat16 on hardware that has it."""
    has_it = torch.cuda.is_bf16_supported() if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if has_it else "float32"


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load model {name} (for a server's, write NAME@URL): {cause}") from None
