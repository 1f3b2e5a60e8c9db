"""Messages as vectors, by a small pretrained text encoder."""

import re
import textwrap
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from relational_gym._support.commandline import progress_bar
from relational_gym.errors import InputError
from relational_gym.text.extra import text_extra
from relational_gym.text.prompts import shortened

DEFAULT_ENCODER = "intfloat/e5-small-v2"
LAYERS = 6
PASSAGE_CHARACTERS = 240
MAX_CHARACTERS = 20_000  # of a message; beyond it, the middle is left out
_JOINED_CHARACTERS = 120  # Short sentences say little alone.
_BATCH = 16
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|\s*\n\s*")
_FINGERPRINT_TEXT = "A sentence whose vector shows that these are the same weights."


class Encoder:
    """`name` is a Hugging Face name or a folder. Weights load at the first use, and their code is never run.

    A passage's vector is the mean over its tokens after the first LAYERS layers. In cross-validation, the middle of
    the default encoder read cues better than its end did, and it takes half the time.
    """

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        self.name = name
        self._lock = threading.Lock()  # A tokenizer cannot serve two threads at once.

    def passages(self, messages: Sequence[str]) -> list[np.ndarray]:
        """For each message, its passages' vectors, (passages, D)."""
        split = [passages_of(message) for message in messages]
        distinct = sorted({passage for passages in split for passage in passages}, key=lambda text: (len(text), text))
        vectors: dict[str, np.ndarray] = {}
        with progress_bar("embedding", len(distinct), disable=len(distinct) <= _BATCH) as bar:
            for start in range(0, len(distinct), _BATCH):
                batch = distinct[start : start + _BATCH]
                vectors.update(zip(batch, self._vectors(batch), strict=True))
                bar.update(len(batch))
        return [np.array([vectors[passage] for passage in passages]) for passages in split]

    @cached_property
    def fingerprint(self) -> np.ndarray:
        """A few numbers that differ for other weights."""
        return self._vectors([_FINGERPRINT_TEXT])[0, :32]

    def release(self) -> None:
        """Free the weights until the next use."""
        vars(self).pop("_loaded", None)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        with text_extra():
            import transformers

            from relational_gym.llm.local import best_device, default_dtype

        logging = transformers.utils.logging
        verbosity = logging.get_verbosity()
        logging.disable_progress_bar()
        logging.set_verbosity_error()  # It would list the weights of every layer that is left out.
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            if tokenizer.pad_token is None or config.is_encoder_decoder:
                raise InputError(f"it is not a text encoder such as {DEFAULT_ENCODER}")
            config.num_hidden_layers = min(config.num_hidden_layers, LAYERS)
            model = transformers.AutoModel.from_pretrained(
                self.name, config=config, dtype=default_dtype(), use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the encoder {self.name}: {cause}") from None
        finally:
            logging.set_verbosity(verbosity)
        return tokenizer, model.to(best_device()).eval()

    def _vectors(self, passages: list[str]) -> np.ndarray:
        import torch

        with self._lock:
            tokenizer, model = self._loaded
            inputs = tokenizer(passages, padding=True, truncation=True, return_tensors="pt").to(model.device)
        with torch.inference_mode():
            tokens, real = model(**inputs).last_hidden_state.float(), inputs["attention_mask"][..., None]
            return ((tokens * real).sum(1) / real.sum(1)).cpu().numpy()


def passages_of(message: str) -> list[str]:
    """A short message whole, and a long one by sentences, so that one with a cue is not lost in the mean."""
    text = shortened(message, MAX_CHARACTERS)
    if len(whole := " ".join(text.split())) <= PASSAGE_CHARACTERS:
        return [whole]
    passages: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        for piece in textwrap.wrap(" ".join(sentence.split()), PASSAGE_CHARACTERS):
            if passages and len(passages[-1]) + len(piece) < _JOINED_CHARACTERS:
                passages[-1] += f" {piece}"
            else:
                passages.append(piece)
    return passages
