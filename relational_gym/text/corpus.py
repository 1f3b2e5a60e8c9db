"""Users' messages whose profile and stage are known: written by a language model, or read from a table."""

import re
from collections.abc import Sequence
from itertools import product, starmap

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, whole_number
from relational_gym.llm import Backend, Cache, Request, ask
from relational_gym.model import Model
from relational_gym.streams import derived_seed
from relational_gym.text.coding import coded, has_column, naming_errors, present, source_table
from relational_gym.text.prompts import Prompts
from relational_gym.transcripts.cells import find_column, refuse_rows

MAX_PER_STAGE = 10_000
EVERY_PROFILE = -1
_MESSAGE_TOKENS = 160
_TEMPERATURE = 0.9


def write_corpus(
    writer: Backend, model: Model, prompts: Prompts, per_stage: int, seed: int, cache: Cache | None
) -> pd.DataFrame:
    """`profile` and `stage` as positions, and `text`, which is "" where the writer gave none."""
    per_stage = whole_number("per_stage", per_stage, 1, MAX_PER_STAGE)
    profiles = prompts.described("profiles", list(model.data["profiles"]))
    stages = prompts.described("stages", model.data["stages"])
    topics = prompts.sections["write"]["topics"]
    cells = list(product(range(len(profiles)), range(per_stage), range(len(stages))))

    def request(profile: int, number: int, stage: int) -> Request:
        topic = topics[number % len(topics)]  # Every stage gets the same, so that a topic says nothing about it.
        return Request(
            prompts.chat("write", "prompt", profile=profiles[profile], stage=stages[stage], topic=topic),
            max_tokens=_MESSAGE_TOKENS,
            temperature=_TEMPERATURE,
            seed=derived_seed(seed, "corpus", profile, stage, number),
        )

    requests = starmap(request, cells)
    answers = ask(writer, requests, cache, f"writing with {writer.name}", len(cells))
    if not any(answer.whole for answer in answers):
        raise OSError(f"{writer.name} wrote no message: {answers[0].problem}")
    corpus = pd.DataFrame([(profile, stage) for profile, _, stage in cells], columns=["profile", "stage"])
    return corpus.assign(text=[_message_in(answer.text or "") if answer.whole else "" for answer in answers])


def read_corpus(source: PathLike | pd.DataFrame, model: Model, *, with_labels: bool = False) -> pd.DataFrame:
    """From a table with `stage` and `text`, and `profile` unless its messages stand for EVERY_PROFILE.

    `with_labels` adds `labels`, each message's own cues with NaN for a blank, if the table has a column for each cue.
    """
    table = source_table(source, ["profile", "stage", "text"])
    with naming_errors(source):
        text = table[find_column(table, "text")].str.strip()
        refuse_rows(text, text == "", "is empty")
        stage = coded(table, "stage", model.data["stages"], required=True)
        profile = coded(table, "profile", list(model.data["profiles"]), numbered=False)
        if (profile >= 0).any():
            refuse_rows(table[find_column(table, "profile")], profile < 0, "is empty")
        corpus = pd.DataFrame({"profile": profile, "stage": stage, "text": text.tolist()})
        if with_labels and all(has_column(table, cue) for cue in model.data["cues"]):
            labels = np.column_stack([present(table, cue) for cue in model.data["cues"]])
            corpus["labels"] = list(np.where(labels < 0, np.nan, labels))
    return corpus


def rows_of(corpus: pd.DataFrame, model: Model, profile: str) -> np.ndarray:
    """Which messages stand for a profile. For a user who is none of the model's profiles, all do."""
    profiles = list(model.data["profiles"])
    if profile not in profiles:
        return np.ones(len(corpus), bool)
    return np.isin(corpus["profile"], [profiles.index(profile), EVERY_PROFILE])


def check_coverage(corpus: pd.DataFrame, model: Model, profiles: Sequence[str]) -> None:
    for profile in profiles:
        covered = set(corpus["stage"][rows_of(corpus, model, profile)])
        if missing := [name for stage, name in enumerate(model.data["stages"]) if stage not in covered]:
            raise InputError(f"the corpus has no message for profile {profile} at {', '.join(missing)}")


def _message_in(written: str) -> str:
    """Without the quotation marks and the remarks that a writer puts around a message."""
    is_quoted = re.match(r'(?:[^"“]*[:,]\s*)?["“]', written)
    spoken = re.findall(r'["“]([^"”]*)(?:["”]|$)', written) if is_quoted else [written]
    return " ".join(" ".join(spoken).split())
