"""Cue curves from text, by the pipeline of Picano and Niyato: write messages, read their cues, fit, and check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, number
from relational_gym.llm import Backend, Cache, backend
from relational_gym.llm.interface import HoldsWeights
from relational_gym.model import Model, load_model
from relational_gym.streams import stream
from relational_gym.text.corpus import EVERY_PROFILE, check_coverage, read_corpus, rows_of, write_corpus
from relational_gym.text.embedding_reader import SHIPPED_NAME, EmbeddingReader, embedding_reader_named
from relational_gym.text.fitting import checks
from relational_gym.text.fitting.curves import CueTable, CurveRecord, cue_counts, fit_table
from relational_gym.text.prompts import Prompts, load_prompts
from relational_gym.text.reading import CueReader, Reader, judge
from relational_gym.text.shipped import training_messages

FORMAT = 1
LABELS = "the corpus's labels"
_PROMPTS_USED = ("stages", "profiles", "write", "read", "cues", "anchors", "judge")


class CalibrationRecord(TypedDict):
    """What `calibration.json` holds."""

    format: int
    labels: str
    writer: str | None
    readers: list[str]
    held_out: str | None
    seed: int
    messages: int
    unwritten: int
    counts: dict[str, dict[str, int]]  # by reader
    checks: checks.Checks
    curves: dict[str, dict[str, dict[str, CurveRecord]]]  # by reader, profile and cue
    prompts: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Calibration:
    model: Model
    report: CalibrationRecord
    corpus: pd.DataFrame  # each message's profile, stage and text, and every reader's cues


def calibrate(
    readers: Sequence[str | Backend | Reader] = (SHIPPED_NAME,),
    held_out: str | Backend | Reader | None = None,
    *,
    writer: str | Backend | None = None,
    corpus: PathLike | pd.DataFrame | None = None,
    judge_model: str | Backend | None = None,
    per_stage: int = 100,
    judge_share: float = 0.3,
    seed: int = 0,
    base: Model | PathLike | None = None,
    prompts: Prompts | PathLike | None = None,
    cache: Cache | None = None,
) -> Calibration:
    """`base` with fitted cue tables: the `readers`' in the set, nominal first, and `held_out`'s for the true user.

    With no held-out reader, the true user gets the nominal one's. The messages are the `writer`'s, those of a `corpus`
    table, or else the shipped training batches. The judge defaults to the last reader, held-out one included.
    """
    base, prompts, rng = load_model(base), load_prompts(prompts), stream(seed, "calibration checks")
    judge_share = number("judge_share", judge_share, 0, 1)
    if writer is not None and corpus is not None:
        raise InputError("give a writer or a corpus, not both")
    stage_names, profiles, cues = base.data["stages"], list(base.data["profiles"]), base.data["cues"]
    everyone = _readers(readers, held_out, base, prompts, cache)
    referee = _referee(judge_model, everyone[-1])
    if not isinstance(referee, Reader):
        prompts.described("stages", stage_names)  # A missing description is refused before the slow work.

    author = None if writer is None else backend(writer)
    if author:
        given = write_corpus(author, base, prompts, per_stage, seed, cache)
    else:
        source = training_messages().dropna(subset="stage") if corpus is None else corpus
        given = read_corpus(source, base, with_labels=True)
    if isinstance(author, HoldsWeights):
        author.release()
    messages = given[given["text"] != ""]
    check_coverage(messages, base, profiles)
    texts, stages = messages["text"].tolist(), messages["stage"].to_numpy()
    readings, curves = {}, {}
    for reader in everyone:
        readings[reader.name] = reader.read_as_new(texts)
        reader.release()
        curves[reader.name] = _curves(reader, readings[reader.name], messages, base)

    sample = np.sort(rng.permutation(len(texts))[: math.ceil(judge_share * len(texts))])
    clip = np.clip(base.data.get("cue_clip") or load_model().data["cue_clip"], 1e-4, 1 - 1e-4)
    labels = {LABELS: np.array(messages["labels"].tolist())} if "labels" in messages else {}
    report: CalibrationRecord = {
        "format": FORMAT,
        "labels": "model-labelled",
        "writer": author.name if author else None,
        "readers": [reader.name for reader in everyone[: len(readers)]],
        "held_out": None if held_out is None else everyone[-1].name,
        "seed": seed,
        "messages": len(texts),
        "unwritten": len(given) - len(texts),
        "counts": {reader.name: dict(reader.counts) for reader in everyone},
        "checks": {
            "judge": _judge_check(referee, messages.iloc[sample], stage_names, prompts, cache),
            "kappa": checks.kappa_check({**readings, **labels}, cues),
            "monotonicity": {
                name: checks.monotonicity_check(read, stages, len(stage_names), cues) for name, read in readings.items()
            },
            "stage_from_cues": {
                name: checks.stage_check(read, stages, messages["profile"].to_numpy(), len(stage_names), clip, rng)
                for name, read in readings.items()
            },
        },
        "curves": {
            name: {profile: dict(zip(cues, each.described, strict=True)) for profile, each in by_profile.items()}
            for name, by_profile in curves.items()
        },
        "prompts": {section: prompts.sections[section] for section in _PROMPTS_USED},
    }
    by_profile = bool((messages["profile"] != EVERY_PROFILE).any())
    tables = {name: _table(fitted, clip, by_profile) for name, fitted in curves.items()}
    return Calibration(_with_readers(base, tables, report), report, _corpus_table(messages, readings, base))


def _readers(
    readers: Sequence[str | Backend | Reader],
    held_out: str | Backend | Reader | None,
    base: Model,
    prompts: Prompts,
    cache: Cache | None,
) -> list[Reader]:
    room = min(map(len, base.data["uncertainty_set"].values()))
    if isinstance(readers, str) or not 1 <= len(readers) <= room:
        raise InputError(f"give a list of 1 to {room} readers, since the uncertainty set has {room} models")
    everyone = [
        given if isinstance(given, Reader) else embedding_reader_named(given) or CueReader(given, base, prompts, cache)
        for given in (*readers, held_out)
        if given is not None
    ]
    if len({reader.name for reader in everyone}) < len(everyone):
        raise InputError("the readers and the held-out reader must all be different models")
    for reader in everyone:
        reader.check_cues(base.data["cues"])
    return everyone


def _curves(reader: Reader, read: np.ndarray, messages: pd.DataFrame, base: Model) -> dict[str, CueTable]:
    """By profile."""
    curves = {}
    for profile in base.data["profiles"]:
        rows = rows_of(messages, base, profile)
        hits, trials = cue_counts(read[rows], messages["stage"].to_numpy()[rows], len(base.data["stages"]))
        if not trials.all():
            lost = "; ".join(f"{what}: {count:,}" for what, count in reader.counts.items())
            raise OSError(f"{reader.name} left a cue unread in every message of a stage ({lost})")
        curves[profile] = fit_table(hits, trials)
    return curves


def _referee(judge_model: str | Backend | None, last_reader: Reader) -> Backend | Reader:
    if judge_model is not None:
        return embedding_reader_named(judge_model) or backend(judge_model)
    return last_reader.backend if isinstance(last_reader, CueReader) else last_reader


def _judge_check(
    referee: Backend | Reader, sample: pd.DataFrame, names: list[str], prompts: Prompts, cache: Cache | None
) -> checks.JudgeCheck:
    texts, stages = sample["text"].tolist(), sample["stage"].to_numpy()
    if not isinstance(referee, Reader):
        judged = judge(referee, "stage", prompts.described("stages", names), texts, prompts, cache)
        return checks.judge_check(referee.name, stages, judged)
    if isinstance(referee, EmbeddingReader) and referee.probes.stages == names:
        return checks.judge_check(f"the stage probe of {referee.name}", stages, referee.stages_as_new(texts))
    return checks.judge_check(None, stages[:0], stages[:0])


def _table(curves: dict[str, CueTable], clip: np.ndarray, by_profile: bool) -> dict[str, list[Any]] | list[Any]:
    """A reader's table in a model file. One for all profiles also serves a user who is given as a pair."""
    tables = {profile: fitted.rates.clip(*clip).round(6).tolist() for profile, fitted in curves.items()}
    return tables if by_profile else next(iter(tables.values()))


def _with_readers(base: Model, tables: dict[str, Any], report: CalibrationRecord) -> Model:
    in_set, data = report["readers"], base.to_dict()
    data["about"] = (
        f"Cue tables fitted to {report['messages']:,} messages with model-labelled cues; the rest is its base's."
    )
    data["readers"] = {name: {"table": table} for name, table in tables.items()}
    data["true_reader"] = report["held_out"] or in_set[0]
    for members in data["uncertainty_set"].values():
        for index, member in enumerate(members):
            member["reader"] = in_set[index % len(in_set)]
    for profile in data["profiles"].values():
        profile.pop("cue_shift", None)  # which applies to curves, not to tables
    return Model(data)


def _corpus_table(messages: pd.DataFrame, readings: dict[str, np.ndarray], base: Model) -> pd.DataFrame:
    table = {
        "profile": np.array([*base.data["profiles"], ""])[messages["profile"]],
        "stage": np.array(base.data["stages"])[messages["stage"]],
        "text": messages["text"].to_numpy(),
    }
    for name, read in readings.items():
        table.update({f"{cue} by {name}": column for cue, column in zip(base.data["cues"], read.T, strict=True)})
    return pd.DataFrame(table)
