"""The default reader: linear probes on a small encoder's vectors."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.model import Model, load_model
from relational_gym.text.encoder import MAX_CHARACTERS, Encoder
from relational_gym.text.probes import Probes, digest, scores
from relational_gym.text.reading import SHORTENED, Reader, ReadingError

SHIPPED_NAME = "embeddings"
SHIPPED_FOLDER = Path(__file__).with_name("data") / "reader"
PROBES_FILE, MODEL_FILE = "reader.json", "model.json"
_MESSAGES_AT_ONCE = 2048
_ROUNDING = 0.05  # bfloat16 moves a vector by about a hundredth of its length

_shared_encoder = cache(Encoder)


class EmbeddingReader(Reader):
    """A function from a message to its cues: `EmbeddingReader()("I miss you.")` gives a 0 or 1 for each.

    Args:
        source: A folder that `relational-text train-reader` wrote, or the probes themselves. By default, the shipped
            reader, which reads English and was trained on model-written messages.
        encoder: Where the encoder is, if not where it was in training, as on a machine with no network.
    """

    def __init__(self, source: PathLike | Probes | None = None, encoder: PathLike | None = None) -> None:
        if isinstance(source, Probes):
            self.name, self.probes = SHIPPED_NAME, source
        elif source is None:
            self.name, self.probes, self.fitted_model = SHIPPED_NAME, _shipped_probes(), shipped_model()
        else:
            self.name, self.probes = Path(source).resolve().name, Probes.load(Path(source, PROBES_FILE))
            if Path(source, MODEL_FILE).exists():
                self.fitted_model = load_model(Path(source, MODEL_FILE))
        self.cues, self.counts = self.probes.cues, Counter()
        self.encoder = _shared_encoder(str(encoder or self.probes.encoder))

    def __call__(self, message: str) -> list[int]:
        if not isinstance(message, str) or not message.strip():
            raise ReadingError("the message is empty, or is not text")
        try:
            return self.read([message])[0].astype(int).tolist()
        except InputError as error:
            raise ReadingError(str(error)) from None

    def read(self, messages: Sequence[str]) -> np.ndarray:
        self.counts.update(SHORTENED for message in messages if len(message) > MAX_CHARACTERS)
        weights = self.probes.cue_weights
        return self._for_each(messages, len(self.cues), lambda passages: scores(weights, passages).max(0) > 0)

    def read_as_new(self, messages: Sequence[str]) -> np.ndarray:
        cues, unseen = self._out_of_batch(messages)
        cues[unseen, :-1] = self.read([messages[row] for row in unseen])
        return cues[:, :-1]

    def stages_as_new(self, messages: Sequence[str]) -> np.ndarray:
        """(messages,): the stage that a probe names for each whole message, without having learned from it."""
        stages, unseen = self._out_of_batch(messages)
        stages[unseen, -1] = scores(self.probes.stage_weights, self.embed([messages[row] for row in unseen])).argmax(1)
        return stages[:, -1].astype(int)

    def embed(self, messages: Sequence[str]) -> np.ndarray:
        """(messages, D): vectors whose numbers each have mean 0 and deviation 1 over the training messages."""
        return self._for_each(messages, len(self.probes.centre), lambda passages: passages.mean(0)).astype(np.float32)

    def check(self) -> None:
        """Load the encoder, and refuse one whose weights are not those that the probes were trained on."""
        ours, theirs = self.encoder.fingerprint, self.probes.fingerprint
        if ours.shape != theirs.shape or np.linalg.norm(ours - theirs) > _ROUNDING * np.linalg.norm(theirs):
            raise InputError(
                f"the weights of {self.encoder.name} are not those that this reader was trained on; train it again with"
                " relational-text train-reader"
            )

    def release(self) -> None:
        self.encoder.release()

    def _for_each(self, messages: Sequence[str], width: int, summary: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(messages, width): a summary of each message's standardised passages."""
        if isinstance(messages, str):
            raise InputError("give a list of messages, or call the reader with one")
        messages, rows = list(messages), []
        for start in range(0, len(messages), _MESSAGES_AT_ONCE):
            self.check()
            vectors = self.encoder.passages(messages[start : start + _MESSAGES_AT_ONCE])
            rows += [summary(self.probes.standardised(passages)) for passages in vectors]
        return np.array(rows, float).reshape(-1, width)

    def _out_of_batch(self, messages: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """(messages, cues + 1) stored readings, and the rows that have none."""
        none = [np.nan] * (len(self.cues) + 1)
        stored = np.array([self.probes.out_of_batch.get(digest(message), none) for message in messages], float)
        stored = stored.reshape(-1, len(none))
        return stored, np.flatnonzero(np.isnan(stored[:, 0]))


def embedding_reader_named(name: object) -> EmbeddingReader | None:
    """The reader that `embeddings` or a trained reader's folder names. None for a language model's name."""
    if name == SHIPPED_NAME:
        return EmbeddingReader()
    if isinstance(name, str | Path) and Path(name, PROBES_FILE).is_file():
        return EmbeddingReader(name)
    return None


@cache
def shipped_model() -> Model:
    """Escalation-v0's model, with a cue table fitted to the shipped reader's out-of-batch readings."""
    return load_model(SHIPPED_FOLDER / MODEL_FILE)


@cache
def _shipped_probes() -> Probes:
    return Probes.load(SHIPPED_FOLDER / PROBES_FILE)
