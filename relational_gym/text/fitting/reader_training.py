"""Train an `EmbeddingReader` on labelled messages, and fit a model file to its out-of-batch readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.model import Model, load_model
from relational_gym.text.coding import coded, has_column, naming_errors, present, source_table
from relational_gym.text.embedding_reader import MODEL_FILE, PROBES_FILE, EmbeddingReader
from relational_gym.text.encoder import DEFAULT_ENCODER, Encoder
from relational_gym.text.fitting.calibration import calibrate
from relational_gym.text.fitting.checks import cue_kappas
from relational_gym.text.probes import Probes, digest, scores
from relational_gym.text.shipped import training_messages
from relational_gym.transcripts.cells import find_column, refuse_rows

FOLDS = 5
MIN_EXAMPLES = 10  # with each cue, and without it
# Both were chosen by cross-validation over the shipped training batches.
_INVERSE_PENALTY = 0.03
_UNATTACHED_WEIGHT = 8  # of a false cue in a shipped hard negative, or in a shipped message at the first stage
_DIGITS = 5


@dataclass(frozen=True)
class TrainedReader:
    probes: Probes
    model: Model | None  # None if the messages had no stages
    kappas: dict[str, float | None]  # of each cue's out-of-batch readings with its labels
    messages: int
    batches: int  # 0 if the table named too few, so that messages were held out one by one

    def save(self, folder: PathLike) -> None:
        """Write the folder that `EmbeddingReader(folder)` reads."""
        Path(folder, MODEL_FILE).unlink(missing_ok=True)  # an earlier model must not stand beside these probes
        self.probes.save(Path(folder, PROBES_FILE))
        if self.model:
            self.model.save(Path(folder, MODEL_FILE))

    def summary(self) -> Iterator[str]:
        held_out = f"each of {self.batches:,} batches" if self.batches else "each message"
        yield f"{self.messages:,} messages. Kappa with their labels, when {held_out} is held out of training:"
        for cue, kappa in self.kappas.items():
            yield f"  {cue}: {'undefined' if kappa is None else format(kappa, '.2f')}"
        if not self.model:
            yield "no message has a stage, so no model file was fitted"


@dataclass(frozen=True)
class _Examples:
    """Labelled messages, with -1 for an unknown cue or stage."""

    texts: list[str]
    cues: np.ndarray  # (n, C)
    stages: np.ndarray  # (n,)
    batches: np.ndarray | None  # (n,)
    weights: np.ndarray  # (n,): how much a false cue counts in each


def train_reader(
    source: PathLike | pd.DataFrame | None = None,
    *,
    cues: Sequence[str] | None = None,
    base: Model | PathLike | None = None,
    encoder: str = DEFAULT_ENCODER,
) -> TrainedReader:
    """Fit a logistic probe for each cue.

    Args:
        source: A table with `text`, a column of 0, 1 or nothing for each cue, and optionally `batch` and `stage`. By
            default, the shipped training batches.
        cues: The columns that are cues. By default, the cues of `base`.
        base: The model that names the stages, and gives the fitted model all but its cues. By default, Escalation-v0's
            with slower recovery.
        encoder: A Hugging Face name, or a folder.
    """
    base = _guards_base() if base is None else load_model(base)
    names, stage_names = list(cues or base.data["cues"]), base.data["stages"]
    base = _with_cues(base, names)
    examples = _shipped_examples(names, stage_names) if source is None else _read_examples(source, names, stage_names)
    digests = list(map(digest, examples.texts))
    groups = pd.factorize(np.array(digests))[0] if examples.batches is None else examples.batches
    folds = list(GroupKFold(min(FOLDS, len(set(groups)))).split(groups, groups=groups))
    _check_enough(examples, names, stage_names, [kept for kept, _ in folds])

    vectors = Encoder(str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder)
    passages = vectors.passages(examples.texts)
    wholes = np.array([each.mean(0) for each in passages], float)
    centre, spread = wholes.mean(0).round(_DIGITS), wholes.std(0)
    scale = np.maximum(spread, spread.mean() / 10).round(_DIGITS)  # Some encoders have numbers that never vary.
    passages, wholes = [(each - centre) / scale for each in passages], (wholes - centre) / scale
    staged = examples.stages >= 0

    def fitted(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = [passages[row] for row in rows]
        cue_weights = [_cue_probe(own, labels[rows], examples.weights[rows]) for labels in examples.cues.T]
        rows = rows[staged[rows]]
        return np.array(cue_weights), _stage_probe(wholes[rows], examples.stages[rows])

    readings = np.full((len(digests), len(names) + 1), -1)
    for kept, held_out in folds:
        cue_weights, stage_weights = fitted(kept)
        readings[held_out, :-1] = [scores(cue_weights, passages[row]).max(0) > 0 for row in held_out]
        if staged.any():
            readings[held_out, -1] = scores(stage_weights, wholes[held_out]).argmax(1)
    cue_weights, stage_weights = fitted(np.arange(len(digests)))
    probes = Probes(
        encoder=vectors.name,
        fingerprint=vectors.fingerprint.astype(float).round(_DIGITS),
        cues=names,
        stages=stage_names if staged.any() else [],
        centre=centre,
        scale=scale,
        cue_weights=cue_weights,
        stage_weights=stage_weights,
        out_of_batch=dict(zip(digests, readings.tolist(), strict=True)),
    )
    model = None
    if staged.any():
        corpus = pd.DataFrame({"text": examples.texts, "stage": examples.stages})[staged]
        model = calibrate([EmbeddingReader(probes)], corpus=corpus, base=base, judge_share=0).model
    kappas = cue_kappas(readings[:, :-1], np.where(examples.cues < 0, np.nan, examples.cues), names)
    return TrainedReader(probes, model, kappas, len(digests), 0 if examples.batches is None else len(set(groups)))


def _cue_probe(passages: list[np.ndarray], labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(D + 1,). No passage of a message without the cue has it, but which passage of one with it does is unknown."""
    without, with_cue = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)
    absent = np.concatenate([passages[row] for row in without])
    absent_weights = np.repeat(weights[without], [len(passages[row]) for row in without])
    shown = np.array([passages[row].mean(0) for row in with_cue])
    targets = np.repeat([0, 1], [len(absent), len(shown)])
    return _logistic(np.concatenate([absent, shown]), targets, np.append(absent_weights, np.ones(len(shown))))[0]


def _stage_probe(vectors: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """(Z, D + 1), or empty if there are no messages."""
    if not len(stages):
        return np.empty(0)
    weights = _logistic(vectors, stages)
    return np.vstack([np.zeros_like(weights), weights]) if len(weights) == 1 else weights  # two stages share one row


def _logistic(vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    fit = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(vectors, labels, weights)
    return np.column_stack([fit.coef_, fit.intercept_]).round(_DIGITS)


def _shipped_examples(cues: list[str], stages: list[str]) -> _Examples:
    examples = _read_examples(training_messages(), cues, stages)
    return replace(examples, weights=np.where(examples.stages <= 0, _UNATTACHED_WEIGHT, 1.0))


def _read_examples(source: PathLike | pd.DataFrame, cues: list[str], stages: list[str]) -> _Examples:
    table = source_table(source, ["text", "batch", "stage", *cues])
    with naming_errors(source):
        text = table[find_column(table, "text")].str.strip()
        refuse_rows(text, text == "", "is empty")
        batches = None
        if has_column(table, "batch"):
            cells = table[find_column(table, "batch")].str.strip()
            refuse_rows(cells, cells == "", "is empty; name every message's batch, or remove the column")
            batches = pd.factorize(cells.str.casefold(), sort=True)[0]
        labels = np.column_stack([present(table, cue) for cue in cues])
        if text.nunique() < 2 * MIN_EXAMPLES:
            raise InputError(f"a reader needs at least {2 * MIN_EXAMPLES} different messages")
        several = batches is not None and batches.max() > 0
        known = coded(table, "stage", stages)
        return _Examples(text.tolist(), labels, known, batches if several else None, np.ones(len(text)))


def _check_enough(examples: _Examples, cues: list[str], stages: list[str], kept_rows: list[np.ndarray]) -> None:
    for cue, labels in zip(cues, examples.cues.T, strict=True):
        if min((labels == 0).sum(), (labels == 1).sum()) < MIN_EXAMPLES:
            raise InputError(f"a reader needs at least {MIN_EXAMPLES} messages with {cue}, and as many without")
        if any(not {0, 1} <= set(labels[rows]) for rows in kept_rows):
            raise InputError(f"messages with {cue}, and without it, must be spread over more batches")
    if (examples.stages >= 0).any():
        for stage, name in enumerate(stages):
            if any(stage not in examples.stages[rows] for rows in kept_rows):
                raise InputError(f"too few batches have a message at {name}; add some, or remove the stage column")


def _guards_base() -> Model:
    """Escalation-v0's model, changed for a guard in front of real text.

    There, one `redirect` moves a user down a stage more often than not, so a guard would believe that its advice had
    worked while the messages said otherwise. The wider clip lets a cue that is rare at a stage count against it.
    """
    data = load_model().to_dict()
    data["dynamics"]["max_recovery"] /= 2
    data["cue_clip"] = [0.01, 0.99]
    return Model(data)


def _with_cues(base: Model, cues: list[str]) -> Model:
    """With other cues, every reader of the base gets an even table, for the calibration to replace."""
    if cues == base.data["cues"]:
        return base
    data = base.to_dict()
    data["cues"] = cues
    data["readers"] = {name: {"table": [[0.5] * len(cues) for _ in data["stages"]]} for name in data["readers"]}
    return Model(data)
