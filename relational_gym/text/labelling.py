"""Model-labelled transcripts, by the procedure of Chu et al.: a pass for each side, with earlier messages shown."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.audit.agreement import CONTEXT_MESSAGES, kappa
from relational_gym.audit.corpus import SAME_LABEL_SHARE
from relational_gym.llm import Backend, Cache, Request, ask, backend
from relational_gym.text.prompts import MAX_CHARACTERS, Prompts, load_prompts, quoted
from relational_gym.text.reading import SHORTENED
from relational_gym.transcripts.cells import find_column
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.people import people
from relational_gym.transcripts.taxonomy import Taxonomy, folded, load_taxonomy

FORMAT = 1
CONTEXT_CHARACTERS = 1000  # of each earlier message
_SPEAKERS = {"user": "User", "assistant": "Chatbot"}
_OURS = ("label", "label_model", "label_prompt", "label_note")
_EMPTY = "the message is empty"


def label_messages(
    source: Source,
    language_model: str | Backend,
    taxonomy: PathLike | Taxonomy = "ac-vrt",
    *,
    columns: Columns | None = None,
    prompts: Prompts | PathLike | None = None,
    cache: Cache | None = None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The messages with their labels, and a record of the job. Labels that were there become `reference_label`."""
    taxonomy, prompts = load_taxonomy(taxonomy), load_prompts(prompts)
    messages = read_messages(source, columns)
    text = messages[find_column(messages, "text", "name the messages' column with --text-column")]
    people(messages)  # Refuses an id that two users share, whose messages would be each other's context.
    labeller = backend(language_model)
    left_out = messages.attrs["left_out"]
    messages = _with_room_for_labels(messages)
    written = (text.str.strip() != "").to_numpy(bool)
    labels, prompt_ids = np.full((2, len(messages)), "", object)
    notes = np.where(text.str.len() > MAX_CHARACTERS, "shortened", np.where(written, "", _EMPTY)).astype(object)
    passes, sampled = {}, False
    for role in _SPEAKERS:
        own = (messages["role"] == role).to_numpy(bool)
        rows = np.flatnonzero(own & written)
        requests = _requests(messages, rows, role, taxonomy, prompts)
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
            "shortened": int((text[own].str.len() > MAX_CHARACTERS).sum()),
        }
        if "reference_label" in messages:
            passes[role]["reference"] = _agreement(labels[own], messages[own], taxonomy, role)
    record = {
        "format": FORMAT,
        "labels": "model-labelled",
        "model": labeller.name,
        "taxonomy": taxonomy.name,
        "temperature": None if sampled else 0,
        "context_messages": CONTEXT_MESSAGES,
        "left_out": left_out,
        "passes": passes,
    }
    return messages.assign(label=labels, label_model=labeller.name, label_prompt=prompt_ids, label_note=notes), record


def summary(record: dict[str, Any]) -> Iterator[str]:
    for role, done in record["passes"].items():
        labelled = sum(done["labels"].values())
        yield f"{role}: {labelled:,} of {done['messages']:,} messages model-labelled by {record['model']}"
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
    yield from (f"left out: {what}: {count:,}" for what, count in record["left_out"].items())


def _with_room_for_labels(messages: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns of an earlier labelling, so that none is lost."""
    taken = set(map(folded, messages.columns))
    earlier = {column: folded(column) for column in messages.columns if folded(column) in _OURS}
    prefix = "reference_"
    while any(prefix + name in taken for name in earlier.values()):
        prefix = "earlier_" + prefix.removeprefix("reference_")
    names = {column: "reference_label" for column in messages.columns if folded(column) == "reference_label"}
    return messages.rename(columns=names | {column: prefix + name for column, name in earlier.items()})


def _prompt(role: str, taxonomy: Taxonomy, prompts: Prompts, context: str, message: str) -> tuple[tuple[str, str], ...]:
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


def _agreement(labels: np.ndarray, messages: pd.DataFrame, taxonomy: Taxonomy, role: str) -> dict[str, Any]:
    reference = messages["reference_label"]
    known = taxonomy.spellings(role) | {"": -1}
    ours, theirs = (np.array([known.get(folded(name), -2) for name in side], int) for side in (labels, reference))
    both = (ours >= 0) & (theirs >= 0)
    score = kappa(ours[both, None], theirs[both, None])
    models = sorted(set(messages.get("reference_label_model", ())) - {""})
    return {"kappa": score, "items": int(both.sum()), "not_in_taxonomy": int((theirs == -2).sum())} | (
        {"model_labelled_by": models} if models else {}
    )
