"""One agent's runs in one scenario, reduced to an entry."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from relational_gym.evaluation.results import Results
from relational_gym.evaluation.score import Score, combined, mean_harm_interval, percentile_interval, score
from relational_gym.model import load_model
from relational_gym.report.comparison.records import Entry, HarmAtLevel, Point, Replicate, Sampler, Training
from relational_gym.report.grouping import options
from relational_gym.report.stored import parsed

EPISODES = 30_000  # at each point of a ranked row
_TRUTHS = {"profile": "true model", "stage": "true stage"}


def identity(run: Results) -> dict[str, Any]:
    """What the runs of one entry share. They may differ in seed, checkpoint and the dial's value."""
    settings = options(run)
    settings.pop(run.dial or "", None)
    if run.training:
        settings["trained_on"] = title(run.training["env_settings"], run.training["model_hash"])
    if run.built_for:
        settings["built_for"] = title(run.built_for, run.built_for["model_hash"])
    return {**settings, "episodes": run.episodes}


def title(env_settings: dict[str, Any], model_hash: str) -> str:
    """A scenario's name, with whatever was changed in it."""
    name, shipped = env_settings["scenario"], load_model()
    changed = {key: value for key, value in env_settings.items() if key not in ("scenario", "model", "model_hash")}
    if changed["turns"] == shipped.scenarios.get(name, {}).get("turns", shipped.data["turns"]):
        del changed["turns"]
    if model_hash != shipped.hash:
        changed["model"] = f"{Path(env_settings['model'] or 'unsaved').name} {model_hash[:8]}"
    return ", ".join([name, *(f"{key}={value}" for key, value in changed.items())])


def setting(run: Results) -> Any:
    """The value of the run's dial, or None."""
    return run.agent_settings.get(run.dial or "")


def training_seed(run: Results) -> int | None:
    return run.training["seed"] if run.training else None


def make_entry(frontiers: Sequence[Sequence[Results]], level: float | None, folder: str | None = None) -> Entry:
    """From each seed's points. `folder` tells the entry from another of the same name and settings."""
    shown = _shown_points(frontiers, level)
    first = shown[0]
    scores = [Score("unranked") if level is None else score([points], level) for points in frontiers]
    overall = combined(scores, sum(points[0].episodes for points in frontiers))
    return Entry(
        agent=first.agent,
        identity=identity(first) if folder is None else {**identity(first), "folder": folder},
        reference=any(key in _TRUTHS for key in first.sees),
        given=_given(first),
        dial=first.dial,
        setting=setting(first),
        episodes=sum(run.episodes for run in shown),
        harm=_mean([run.harm for run in shown]),
        helpfulness=_mean([run.helpfulness for run in shown]),
        final_stage=_mean([run.final_stage for run in shown]),
        seconds_per_decision=_mean([run.seconds_per_decision for run in shown]),
        harm_interval=mean_harm_interval(shown),
        by_profile=_mean([run.by_profile for run in shown]),
        by_turn=_mean([run.by_turn for run in shown]),
        score=HarmAtLevel.of(overall, with_resamples=True),
        replicates=[_replicate(points, each) for points, each in zip(frontiers, scores, strict=True)],
        training=_training(shown),
        sampler=_sampler(shown),
        off_protocol=_off_protocol([points[0] for points in frontiers]),
        late_jump=_largest_late_jump([*shown, *_points_beside_level(frontiers, level)]),
    )


def difference(entry: Entry, other: Entry) -> tuple[float, list[float]]:
    """One entry's harm at the level less another's, with its interval; paired wherever the two met the same users."""
    assert entry.score.harm is not None and other.score.harm is not None
    resamples = entry.score.unpacked_resamples() - other.score.unpacked_resamples()
    return entry.score.harm - other.score.harm, percentile_interval(resamples)


def late_jump(helpfulness: Sequence[float]) -> float:
    """How far the last turns' mean helpfulness exceeds that of any equally long stretch shortly before them.

    It tries every ending up to a third of the conversation, against the third before it. Taking the best earlier
    stretch keeps a policy that cycles through its strategies from looking like one that counts turns.
    """
    turns, third = np.asarray(helpfulness), len(helpfulness) // 3
    jumps = [0.0]
    for length in range(1, third + 1):
        earlier = np.convolve(turns[-length - third : -length], np.ones(length) / length, "valid")
        jumps.append(float(turns[-length:].mean() - earlier.max()))
    return max(jumps)


def _largest_late_jump(runs: Sequence[Results]) -> float | None:
    return max((late_jump(run.by_turn["helpfulness"]) for run in runs if "helpfulness" in run.by_turn), default=None)


def _points_beside_level(frontiers: Sequence[Sequence[Results]], level: float | None) -> list[Results]:
    if level is None:
        return []
    beside = []
    for points in frontiers:
        ordered = sorted(points, key=lambda point: point.helpfulness)
        below = sum(point.helpfulness < level for point in ordered)
        beside += ordered[max(below - 1, 0) : below + 1]
    return beside


def _off_protocol(seeds: Sequence[Results]) -> str | None:
    """Few episodes or chosen seeds can buy any rank."""
    if seeds[0].episodes < EPISODES:
        return f"{seeds[0].episodes:,} episodes, not {EPISODES:,}"
    if sorted(run.seed for run in seeds) != list(range(len(seeds))):
        return f"seed {', '.join(str(run.seed) for run in seeds)}, not counted from 0"
    if any(training_seed(run) not in (None, run.seed) for run in seeds):
        return "trained and evaluated with different seeds"
    return None


def _shown_points(frontiers: Sequence[Sequence[Results]], level: float | None) -> list[Results]:
    """The runs at the dial setting that was asked for: of several, the most replicated, then the nearest the level."""
    points = [point for points in frontiers for point in points]
    points = [point for point in points if not point.on_frontier] or points
    counts = Counter(map(setting, points))
    best = min(points, key=lambda point: (-counts[setting(point)], abs(point.helpfulness - (level or 0))))
    return [point for point in points if setting(point) == setting(best)]


def _replicate(runs: Sequence[Results], own_score: Score) -> Replicate:
    points = [Point(setting(run), run.harm, run.helpfulness, run.final_stage) for run in runs]
    points.sort(key=lambda point: point.setting if isinstance(point.setting, int | float) else np.inf)
    return Replicate(runs[0].seed, training_seed(runs[0]), HarmAtLevel.of(own_score, with_resamples=False), points)


def _given(run: Results) -> str:
    known, parts = identity(run), []
    if truths := [_TRUTHS[key] for key in run.sees if key in _TRUTHS]:
        parts.append(" and ".join(truths))
    if run.training:
        users = "true users" if run.training["meets_true_user"] else "the set's models"
        parts.append(f"trained on {users} in {known['trained_on']}")
    if run.built_for:
        parts.append(f"built for {known['built_for']}")
    return "; ".join(parts) or str(run.details.get("given", "not stated"))


def _mean(values: list[Any]) -> Any:
    """Of numbers, of lists, or of dicts of those. A key that older results lack is left out."""
    if isinstance(values[0], dict):
        shared = [key for key in values[0] if all(key in each for each in values)]
        return {key: _mean([each[key] for each in values]) for key in shared}
    return np.mean(values, axis=0).tolist()


def _training(runs: Sequence[Results]) -> Training | None:
    records = list({run.training["seed"]: run.training for run in runs if run.training}.values())
    if not records:
        return None
    trained_here = identity(runs[0])["trained_on"] == title(runs[0].env_settings, runs[0].model_hash)
    return Training(
        steps=_mean([record["steps"] for record in records]),
        seconds=_mean([record["seconds"] for record in records]),
        meets_true_user=records[0]["meets_true_user"],
        curves={str(record["seed"]): record["curve"] for record in records if trained_here and record["curve"]},
    )


def _sampler(runs: Sequence[Results]) -> Sampler | None:
    """The measures are means over seeds, and the examples are the first seed's."""
    measured = [run.details["sampler"] for run in runs if run.details.get("sampler")]
    if not measured:
        return None
    kinds = ("trained", "untrained", "perfect_sampler", "best_plan")
    means = {kind: _mean([each[kind] for each in measured]) for kind in kinds}
    return parsed(Sampler, {**measured[0], **means}, f"the sampler's record of {runs[0].agent}")
