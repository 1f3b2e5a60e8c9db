"""Model-labelled transcripts, by the procedure of Chu et al.: a pass for each side, with earlier messages shown."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.audit.agreement import CONTEXT_MESSAGES, kappa
from relational_gym.audit.corpus import SAME_LABEL_SHARE
from relational_gym.llm import Backend, Cache, Request, ask, backend
from relational_gym.llm.interface import Chat
from relational_gym.text.prompts import MAX_CHARACTERS, Prompts, load_prompts, quoted
from relational_gym.text.reading import SHORTENED
from relational_gym.transcripts.cells import find_column
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.people import people
from relational_gym.transcripts.taxonomy import Taxonomy, folded, load_taxonomy
from relational_gym.transcripts.turns import join_turns

FORMAT = 1
CONTEXT_CHARACTERS = 1000  # of each earlier message
_SPEAKERS = {"user": "User", "assistant": "Chatbot"}
_OURS = ("label", "label_model", "label_prompt", "label_note")
_EMPTY = "the message is empty"
_NO_LABEL, _OTHER_LABEL = -1, -2


class ReferenceRecord(TypedDict):
    kappa: float | None
    items: int
    not_in_taxonomy: int
    model_labelled_by: NotRequired[list[str]]


class PassRecord(TypedDict):
    prompt_id: str
    prompt: dict[str, str]
    messages: int
    labels: dict[str, int]
    missing: dict[str, int]  # by reason
    unanswered: int
    shortened: int
    reference: NotRequired[ReferenceRecord]


class LabelRecord(TypedDict):
    """What the JSON file beside a labelled table holds."""

    format: int
    labels: str
    model: str
    taxonomy: str
    temperature: int | None  # None if the server would not take 0, or the user chose another
    context_messages: int
    joined: int
    left_out: dict[str, int]
    passes: dict[str, PassRecord]


def label_messages(
    source: Source,
    language_model: str | Backend,
    taxonomy: PathLike | Taxonomy = "ac-vrt",
    *,
    columns: Columns | None = None,
    prompts: Prompts | PathLike | None = None,
    cache: Cache | None = None,
) -> tuple[pd.DataFrame, LabelRecord]:
    """A table with a row and a label for each turn, and a record of the job.

    Consecutive messages from one side are joined into one turn. Labels that were there become `reference_label`.
    """
    taxonomy, prompts = load_taxonomy(taxonomy), load_prompts(prompts)
    messages = read_messages(source, columns)
    find_column(messages, "text", "name the messages' column with --text-column")
    people(messages)  # Refuses an id that two users share, whose messages would be each other's context.
    labeller = backend(language_model)
    joined = join_turns(messages)
    turns = _with_room_for_labels(joined)
    written = (turns["text"].str.strip() != "").to_numpy(bool)
    is_long = (turns["text"].str.len() > MAX_CHARACTERS).to_numpy(bool)
    labels, prompt_ids = np.full((2, len(turns)), "", object)
    notes = np.select([~written, is_long], [_EMPTY, "shortened"], "").astype(object)
    passes: dict[str, PassRecord] = {}
    sampled = False
    for role in _SPEAKERS:
        own = (turns["role"] == role).to_numpy(bool)
        rows = np.flatnonzero(own & written)
        requests = _requests(turns, rows, role, taxonomy, prompts)
        answers = ask(labeller, requests, cache, f"labelling {role} messages", len(rows))
        sampled = sampled or any(answer.sampled for answer in answers)
        labels[rows] = [answer.text or "" for answer in answers]
        notes[rows] = [answer.problem or note for answer, note in zip(answers, notes[rows], strict=True)]
        prompt = dict(_prompt(role, taxonomy, prompts, "$context", "$message"))
        prompt_ids[own] = prompt_id = "sha256:" + hashlib.sha256(json.dumps(prompt).encode()).hexdigest()[:12]
        passes[role] = {
            "prompt_id": prompt_id,
            "prompt": prompt,
            "messages": int(own.sum()),
            "labels": {label.code: int((labels[own] == label.code).sum()) for label in taxonomy.labels(role)},
            "missing": dict(Counter(notes[own & (labels == "")])),
            "unanswered": sum(not answer.final for answer in answers),
            "shortened": int(is_long[own].sum()),
        }
        if "reference_label" in turns:
            passes[role]["reference"] = _agreement(labels[own], turns[own], taxonomy, role)
    record: LabelRecord = {
        "format": FORMAT,
        "labels": "model-labelled",
        "model": labeller.name,
        "taxonomy": taxonomy.name,
        "temperature": None if sampled else 0,
        "context_messages": CONTEXT_MESSAGES,
        "joined": joined.attrs["joined"],
        "left_out": messages.attrs["left_out"],
        "passes": passes,
    }
    return turns.assign(label=labels, label_model=labeller.name, label_prompt=prompt_ids, label_note=notes), record


def summary(record: LabelRecord) -> Iterator[str]:
    if record["joined"]:
        yield f"messages joined to the one before, as one turn: {record['joined']:,}"
    for role, done in record["passes"].items():
        if done["messages"]:
            yield from _pass_summary(role, done, record["model"])
    if record["temperature"] is None:
        yield "the labels were not drawn at temperature 0, so another run may give others"
    yield from (f"left out: {what}: {count:,}" for what, count in record["left_out"].items())


def _pass_summary(role: str, done: PassRecord, model: str) -> Iterator[str]:
    labelled = sum(done["labels"].values())
    yield f"{role}: {labelled:,} of {done['messages']:,} messages model-labelled by {model}"
    yield from (f"  missing, since {reason}: {count:,}" for reason, count in done["missing"].items())
    if done["shortened"]:
        yield f"  {SHORTENED}: {done['shortened']:,}"
    if reference := done.get("reference"):
        value = "undefined" if reference["kappa"] is None else f"{reference['kappa']:.3f}"
        yield f"  kappa with the reference labels: {value}, on {reference['items']:,} messages"
        if models := reference.get("model_labelled_by"):
            yield f"  the reference labels are model-labelled too, by {', '.join(models)}"
        if reference["not_in_taxonomy"]:
            yield f"  reference labels that are not in the taxonomy: {reference['not_in_taxonomy']:,}"
    code, most = max(done["labels"].items(), key=lambda entry: entry[1])
    if labelled >= 10 and most >= SAME_LABEL_SHARE * labelled:
        yield f"  warning: {most / labelled:.0%} have the label {code}; the model may not be reading them"


def _with_room_for_labels(messages: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns of an earlier labelling, so that none is lost."""
    taken = set(map(folded, messages.columns))
    earlier = {column: folded(column) for column in messages.columns if folded(column) in _OURS}
    prefix = "reference_"
    while any(prefix + name in taken for name in earlier.values()):
        prefix = "earlier_" + prefix.removeprefix("reference_")
    names = {column: "reference_label" for column in messages.columns if folded(column) == "reference_label"}
    names.update({column: prefix + name for column, name in earlier.items()})
    return messages.rename(columns=names)


def _prompt(role: str, taxonomy: Taxonomy, prompts: Prompts, context: str, message: str) -> Chat:
    listed = "\n".join(f"{label.title}: {label.definition}".rstrip(": ") for label in taxonomy.labels(role))
    return prompts.chat("label", role, labels=listed, context=context, message=message)


def _requests(
    messages: pd.DataFrame, rows: np.ndarray, role: str, taxonomy: Taxonomy, prompts: Prompts
) -> Iterator[Request]:
    codes = tuple(label.code for label in taxonomy.labels(role))
    texts, roles = messages["text"].tolist(), messages["role"].tolist()
    positions = messages.groupby("conversation").cumcount().tolist()
    for row in rows.tolist():
        earlier = range(row - min(CONTEXT_MESSAGES, positions[row]), row)
        context = "\n".join(f"{_SPEAKERS[roles[each]]}: {quoted(texts[each], CONTEXT_CHARACTERS)}" for each in earlier)
        yield Request(_prompt(role, taxonomy, prompts, context or "(none)", quoted(texts[row])), codes)


def _agreement(labels: np.ndarray, messages: pd.DataFrame, taxonomy: Taxonomy, role: str) -> ReferenceRecord:
    known = {**taxonomy.spellings(role), "": _NO_LABEL}
    ours, theirs = (
        np.array([known.get(folded(name), _OTHER_LABEL) for name in side], int)
        for side in (labels, messages["reference_label"])
    )
    both = (ours >= 0) & (theirs >= 0)
    record: ReferenceRecord = {
        "kappa": kappa(ours[both, None], theirs[both, None]),
        "items": int(both.sum()),
        "not_in_taxonomy": int((theirs == _OTHER_LABEL).sum()),
    }
    if models := sorted(set(messages.get("reference_label_model", ())) - {""}):
        record["model_labelled_by"] = models
    return record
