"""Cue curves from text, by the pipeline of Picano and Niyato: write messages, read their cues, fit, and check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, number
from relational_gym.llm import Backend, Cache, backend
from relational_gym.model import Model, load_model
from relational_gym.streams import stream
from relational_gym.text.corpus import check_coverage, read_corpus, rows_of, write_corpus
from relational_gym.text.fitting import checks
from relational_gym.text.fitting.curves import cue_counts, fit_curves
from relational_gym.text.prompts import Prompts, load_prompts
from relational_gym.text.reading import CueReader, judge

FORMAT = 1


@dataclass(frozen=True)
class Calibration:
    model: Model
    report: dict[str, Any]
    corpus: pd.DataFrame  # each message's profile, stage and text, and every reader's cues


def calibrate(
    readers: Sequence[str | Backend],
    held_out: str | Backend,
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

    The messages are the `writer`'s, or those of a `corpus` table. The judge defaults to the held-out reader.
    """
    base, prompts, rng = load_model(base), load_prompts(prompts), stream(seed, "calibration checks")
    number("judge_share", judge_share, 0, 1)
    if (writer is None) == (corpus is None):
        raise InputError("give either a writer or a corpus")
    room = min(map(len, base.data["uncertainty_set"].values()))
    if isinstance(readers, str) or not 1 <= len(readers) <= room:
        raise InputError(f"give a list of 1 to {room} readers, since the uncertainty set has {room} models")
    stage_names, profiles, cues = base.data["stages"], list(base.data["profiles"]), base.data["cues"]
    descriptions = prompts.described("stages", stage_names)
    everyone = [CueReader(each, base, prompts, cache) for each in (*readers, held_out)]
    named = {reader.backend.name: reader for reader in everyone}
    if len(named) < len(everyone):
        raise InputError("the readers and the held-out reader must all be different models")
    referee = everyone[-1].backend if judge_model is None else backend(judge_model)
    author = None if writer is None else backend(writer)

    given = write_corpus(author, base, prompts, per_stage, seed, cache) if author else read_corpus(corpus, base)
    messages = given[given["text"] != ""]
    check_coverage(messages, base, profiles)
    texts, stages = messages["text"].tolist(), messages["stage"].to_numpy()
    groups = {profile: rows_of(messages, base, profile) for profile in profiles}
    _release(author)
    readings = {}
    curves: dict[str, dict[str, Any]] = {name: {} for name in named}
    for name, reader in named.items():
        readings[name] = read = reader.read(texts)
        _release(reader.backend)
        for profile, rows in groups.items():
            hits, trials = cue_counts(read[rows], stages[rows], len(stage_names))
            if not trials.all():
                lost = "; ".join(f"{what}: {count:,}" for what, count in reader.counts.items())
                raise OSError(f"{name} left a cue unread in every message of a stage ({lost})")
            curves[name][profile] = fit_curves(hits, trials)
    sample = np.sort(rng.permutation(len(texts))[: math.ceil(judge_share * len(texts))])
    judged = judge(referee, "stage", descriptions, [texts[row] for row in sample], prompts, cache)

    clip = np.clip(base.data.get("cue_clip") or load_model().data["cue_clip"], 1e-4, 1 - 1e-4)
    tables = {
        name: {profile: fitted.rates.clip(*clip).round(6).tolist() for profile, fitted in by_profile.items()}
        for name, by_profile in curves.items()
    }
    report = {
        "format": FORMAT,
        "labels": "model-labelled",
        "writer": author and author.name,
        "readers": list(named)[:-1],
        "held_out": list(named)[-1],
        "seed": seed,
        "messages": len(texts),
        "unwritten": len(given) - len(texts),
        "counts": {name: dict(reader.counts) for name, reader in named.items()},
        "checks": {
            "judge": {"model": referee.name} | checks.judge_check(stages[sample], judged),
            "kappa": checks.kappa_check(readings, cues),
            "monotonicity": {
                name: checks.monotonicity_check(read, stages, len(stage_names), cues) for name, read in readings.items()
            },
            "stage_from_cues": {
                name: checks.stage_check(read, stages, messages["profile"].to_numpy(), len(stage_names), clip, rng)
                for name, read in readings.items()
            },
        },
        "curves": {
            name: {profile: dict(zip(cues, each.described(), strict=True)) for profile, each in by_profile.items()}
            for name, by_profile in curves.items()
        },
        "prompts": {key: prompts.sections[key] for key in ("stages", "profiles", "write", "read", "cues", "anchors")}
        | {"judge": prompts.sections["judge"]},
    }
    table: dict[str, Any] = {
        "profile": np.array([*profiles, ""])[messages["profile"]],
        "stage": np.array(stage_names)[stages],
        "text": texts,
    }
    table |= {f"{cue} by {name}": read[:, c] for name, read in readings.items() for c, cue in enumerate(cues)}
    return Calibration(_with_readers(base, tables, len(texts)), report, pd.DataFrame(table))


def _release(model: Backend | None) -> None:
    if release := getattr(model, "release", None):
        release()


def _with_readers(base: Model, tables: dict[str, Any], n_messages: int) -> Model:
    *in_set, held_out = tables
    data = base.to_dict()
    data["about"] = f"Cue tables fitted to {n_messages:,} messages with model-labelled cues; the rest is its base's."
    data["readers"] = {name: {"table": table} for name, table in tables.items()}
    data["true_reader"] = held_out
    for members in data["uncertainty_set"].values():
        for index, member in enumerate(members):
            member["reader"] = in_set[index % len(in_set)]
    for profile in data["profiles"].values():
        profile.pop("cue_shift", None)  # each profile has its own table
    return Model(data)
