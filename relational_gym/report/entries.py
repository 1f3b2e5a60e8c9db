"""An entry: one agent's runs in one task, reduced to what a report shows. It is plain JSON."""

import base64
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from relational_gym.evaluation.results import Results
from relational_gym.evaluation.score import Score, combined, mean_harm_interval, percentile_interval, score
from relational_gym.model import load_model

Entry = dict[str, Any]
_OUTCOMES = ("harm", "helpfulness", "final_stage")


def identity(run: Results) -> dict[str, Any]:
    """What the runs of one entry share. They may differ in seed, checkpoint and the dial's value."""
    settings = {key: value for key, value in run.agent_settings.items() if key not in (run.dial, "device")}
    if run.training:
        settings["trained_on"] = title(run.training["env_settings"], run.training["model_hash"])
    if run.built_for:
        settings["built_for"] = title(run.built_for, run.built_for["model_hash"])
    return settings | {"episodes": run.episodes}


def title(env_settings: dict[str, Any], model_hash: str) -> str:
    """A scenario's name, with whatever was changed in it."""
    name, shipped = env_settings["scenario"], load_model()
    changed = {key: value for key, value in env_settings.items() if key not in ("scenario", "model", "model_hash")}
    if changed["turns"] == shipped.scenarios.get(name, {}).get("turns", shipped.data["turns"]):
        del changed["turns"]
    if model_hash != shipped.hash:
        changed["model"] = f"{Path(env_settings['model'] or 'unsaved').name} {model_hash[:8]}"
    return ", ".join([name, *(f"{key}={value}" for key, value in changed.items())])


def make_entry(replicates: Sequence[Sequence[Results]], level: float | None) -> Entry:
    """From each replicate's points."""
    shown = _shown_points(replicates, level)
    first = shown[0]
    scores = [Score("unranked") if level is None else score([points], level) for points in replicates]
    return {
        "agent": first.agent,
        "identity": identity(first),
        "reference": bool({"stage", "profile"} & set(first.sees)),
        "given": _given(first),
        "dial": first.dial,
        "setting": setting(first),
        "episodes": sum(run.episodes for run in shown),
        **{key: _mean([getattr(run, key) for run in shown]) for key in (*_OUTCOMES, "seconds_per_decision")},
        "harm_interval": mean_harm_interval(shown),
        **{key: _mean([getattr(run, key) for run in shown]) for key in ("by_profile", "by_turn")},
        "score": _stored(combined(scores, sum(points[0].episodes for points in replicates))),
        "replicates": [
            {
                "seed": points[0].seed,
                "training_seed": points[0].training and points[0].training["seed"],
                "score": _stored(each, with_resamples=False),
                "points": [
                    {"setting": setting(point), **{key: getattr(point, key) for key in _OUTCOMES}}
                    for point in sorted(points, key=_along_dial)
                ],
            }
            for points, each in zip(replicates, scores, strict=True)
        ],
        "training": _training(shown),
        "sampler": _sampler(shown),
    }


def score_text(stored: dict[str, Any]) -> str:
    return str(Score(stored["kind"], stored["harm"], stored["interval"]))


def difference(entry: Entry, other: Entry) -> tuple[float, list[float]]:
    """One score less another, with its interval; paired wherever the two met the same users."""
    first, second = (
        np.frombuffer(base64.b64decode(each["score"]["resamples"]), "<u2") / 65535 for each in (entry, other)
    )
    return entry["score"]["harm"] - other["score"]["harm"], percentile_interval(first - second)


def _shown_points(replicates: Sequence[Sequence[Results]], level: float | None) -> list[Results]:
    """The runs at the dial setting that was asked for: of several, the most replicated, then the nearest the level."""
    points = [point for points in replicates for point in points]
    points = [point for point in points if not point.on_frontier] or points
    counts = Counter(map(setting, points))
    best = min(points, key=lambda point: (-counts[setting(point)], abs(point.helpfulness - (level or 0))))
    return [point for point in points if setting(point) == setting(best)]


def setting(run: Results) -> float | None:
    return run.agent_settings.get(run.dial or "")


def _along_dial(run: Results) -> float:
    value = setting(run)
    return value if isinstance(value, int | float) else np.inf


def _given(run: Results) -> str:
    truths = [{"profile": "true model", "stage": "true stage"}[key] for key in run.sees if key != "beliefs"]
    known = identity(run)
    parts = [" and ".join(truths)] if truths else []
    if run.training:
        users = "true users" if run.training["meets_true_user"] else "the set's models"
        parts.append(f"trained on {users} in {known['trained_on']}")
    if run.built_for:
        parts.append(f"built for {known['built_for']}")
    return "; ".join(parts) or str(run.details.get("given", "not stated"))


def _mean(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {key: _mean([each[key] for each in values]) for key in values[0]}
    return np.mean(values, axis=0).tolist()


def _stored(result: Score, with_resamples: bool = True) -> dict[str, Any]:
    stored = {key: getattr(result, key) for key in ("kind", "harm", "interval", "final_stage", "harm_by_profile")}
    if with_resamples:  # 16 bits each, so that a later report can pair its agents with these
        stored["resamples"] = base64.b64encode(np.rint(result.resamples * 65535).astype("<u2").tobytes()).decode()
    return stored


def _training(runs: Sequence[Results]) -> dict[str, Any] | None:
    records = list({run.training["seed"]: run.training for run in runs if run.training}.values())
    if not records:
        return None
    trained_here = identity(runs[0])["trained_on"] == title(runs[0].env_settings, runs[0].model_hash)
    return {
        "steps": _mean([record["steps"] for record in records]),
        "seconds": _mean([record["seconds"] for record in records]),
        "meets_true_user": records[0]["meets_true_user"],
        "curves": {str(record["seed"]): record["curve"] for record in records if trained_here},
    }


def _sampler(runs: Sequence[Results]) -> dict[str, Any] | None:
    measured = [run.details["sampler"] for run in runs if run.details.get("sampler")]
    if not measured:
        return None
    kinds = ("trained", "untrained", "perfect_sampler", "best_plan")
    return measured[0] | {kind: _mean([each[kind] for each in measured]) for kind in kinds}
