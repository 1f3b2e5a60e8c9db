"""A summary: runs grouped into tasks and ranked. Runs of different models or settings are never ranked together."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from relational_gym.errors import InputError
from relational_gym.evaluation.results import Results
from relational_gym.model import load_model
from relational_gym.report.entries import Entry, identity, make_entry
from relational_gym.storage import read_json

FORMAT = 1
LEADERBOARD = Path(__file__).with_name("leaderboard.json")
Task = dict[str, Any]


def load_summary(path: Path) -> dict[str, Any]:
    return read_json(path, "summary", FORMAT)


def summarise(
    runs: Sequence[Results], level: float | None, leaderboard: bool | None
) -> tuple[dict[str, Any], list[str]]:
    """The summary, and notes on what it left out. With `leaderboard` None, ours is added if some agent is not on it."""
    published = {task["key"]: task for task in load_summary(LEADERBOARD)["tasks"]} if LEADERBOARD.exists() else {}
    if leaderboard is None:
        ours = {entry["agent"] for task in published.values() for entry in task["entries"]}
        leaderboard = any(run.agent not in ours for run in runs)
    notes: list[str] = []
    tasks = []
    for key, group in _grouped((run for run in runs if "ablation" not in run.details), _task_key).items():
        task = _task(group, level, published.get(key, {}).get("level"), notes)
        if leaderboard and published.get(key, {}).get("level", -1) == task["level"]:
            have = [(entry["agent"], entry["identity"]) for entry in task["entries"]]
            others = [entry for entry in published[key]["entries"] if (entry["agent"], entry["identity"]) not in have]
            task["entries"] += [entry | {"published": True} for entry in others]
        tasks.append(_ranked(task))
    order = list(load_model().scenarios)
    tasks.sort(key=lambda task: (order.index(task["title"]) if task["title"] in order else len(order), task["title"]))
    ablations = [
        _ablation(group, level, notes)
        for group in _grouped((run for run in runs if "ablation" in run.details), _ablation_key).values()
    ]
    versions = sorted({f"{name} {version}" for run in runs for name, version in run.versions.items()})
    versions += sorted({f"commit {run.git_commit}" for run in runs if run.git_commit})
    return {"format": FORMAT, "versions": versions, "tasks": tasks, "ablations": ablations}, notes


def _task(runs: Sequence[Results], level: float | None, published_level: float | None, notes: list[str]) -> Task:
    title = _title(runs[0])
    if level is None:
        levels = sorted({run.level for run in runs if run.level is not None})
        if len(levels) > 1:
            raise InputError(f"runs of {title} were made for the levels {levels}; choose one with --level")
        level = levels[0] if levels else published_level
    entries = []
    for group in _grouped(runs, lambda run: [run.agent, run.sees, identity(run)]).values():
        replicates = _grouped(group, lambda run: [run.seed, run.training and run.training["seed"]]).values()
        in_order = sorted(replicates, key=lambda points: points[0].seed)
        entries.append(make_entry([_newest(points, title, notes) for points in in_order], level))
    return {"key": _task_key(runs[0]), "title": title, "level": level, "entries": entries}


def _newest(points: Sequence[Results], title: str, notes: list[str]) -> list[Results]:
    """One run for each setting of the dial. Repeats that agree are one run; of those that do not, the last counts."""
    kept = []
    for repeats in _grouped(points, lambda run: float(run.agent_settings.get(run.dial or "") or 0)).values():
        last = repeats[-1]
        if len(repeats) > 1 and len({run.episodes_hash for run in repeats}) > 1:
            notes.append(
                f"{len(repeats)} runs of {last.agent} in {title} share their settings and seed {last.seed} but differ. "
                "Only the newest is shown; if they are different agents, give them different names."
            )
            repeats = [last]
        kept.append(min(repeats, key=lambda run: run.on_frontier))
    return kept


def _ranked(task: Task) -> Task:
    _label(task["entries"])
    task["entries"].sort(
        key=lambda entry: (entry["score"]["harm"] is None, entry["score"]["harm"] or 0, entry["label"])
    )
    rivals = [entry for entry in task["entries"] if entry["score"]["harm"] is not None and not entry["reference"]]
    for entry in task["entries"]:
        entry["rank"] = None
    for entry in rivals:
        entry["rank"] = 1 + sum(other["score"]["harm"] < entry["score"]["harm"] for other in rivals)
    return task


def _label(entries: Sequence[Entry]) -> None:
    """Name each entry by its agent, with the settings that set it apart from others of that name."""
    for group in _grouped(entries, lambda entry: entry["agent"]).values():
        keys = dict.fromkeys(key for entry in group for key in entry["identity"])
        differing = [key for key in keys if len({json.dumps(entry["identity"].get(key)) for entry in group}) > 1]
        for entry in group:
            settings = [f"{key}={entry['identity'][key]}" for key in differing if key in entry["identity"]]
            if len(group) > 1 and not differing:
                settings = [entry["given"]]
            entry["label"] = entry["agent"] + (f" ({', '.join(settings)})" if settings else "")


def _ablation(runs: Sequence[Results], level: float | None, notes: list[str]) -> dict[str, Any]:
    steps = [
        {"value": group[0].details["ablation"]["value"], **_ranked(_task(group, level, None, notes))}
        for group in _grouped(runs, lambda run: run.details["ablation"]["value"]).values()
    ]
    return {
        "parameter": runs[0].details["ablation"]["parameter"],
        "steps": sorted(steps, key=lambda step: step["value"]),
    }


def _ablation_key(run: Results) -> Any:
    parameter = run.details["ablation"]["parameter"]
    unvaried = {key: value for key, value in run.env_settings.items() if f"env.{key}" != parameter and key != "model"}
    return [parameter, run.model_hash, unvaried]


def _task_key(run: Results) -> str:
    return json.dumps(run.env_settings | {"model": run.model_hash, "id": run.env_id}, sort_keys=True)


def _title(run: Results) -> str:
    settings = {key: value for key, value in run.env_settings.items() if key not in ("scenario", "model")}
    shipped = load_model()
    if settings["turns"] == shipped.scenarios.get(run.env, {}).get("turns", shipped.data["turns"]):
        del settings["turns"]
    if run.model_hash != shipped.hash:
        settings["model"] = f"{Path(run.env_settings['model'] or 'unsaved').name} {run.model_hash[:8]}"
    return ", ".join([run.env, *(f"{key}={value}" for key, value in settings.items())])


def _grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[str, list[Any]]:
    """By a key that JSON can write, in which 1 and 1.0 are the same."""
    groups = defaultdict(list)
    for item in items:
        value = key(item)
        text = value if isinstance(value, str) else re.sub(r"(?<=\d)\.0\b", "", json.dumps(value, sort_keys=True))
        groups[text].append(item)
    return groups
