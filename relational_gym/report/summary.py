"""A summary: runs grouped into tasks and ranked. Runs of different models or settings are never ranked together."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from relational_gym._support.storage import read_json
from relational_gym.model import load_model
from relational_gym.report.entries import Entry, identity, make_entry, title
from relational_gym.report.replicates import grouped, replicates
from relational_gym.report.runs import Series

FORMAT = 1
LEADERBOARD = Path(__file__).with_name("leaderboard.json")
Task = dict[str, Any]


def load_summary(path: Path) -> dict[str, Any]:
    return read_json(path, "summary", FORMAT)


def summarise(
    series: Sequence[Series], level: float | None, leaderboard: bool | None
) -> tuple[dict[str, Any], list[str]]:
    """The summary, and notes on what it left out. With `leaderboard` None, ours is added if some agent is not on it."""
    runs = [run for each in series for run in each]
    published = {task["key"]: task for task in load_summary(LEADERBOARD)["tasks"]} if LEADERBOARD.exists() else {}
    if leaderboard is None:
        ours = {entry["agent"] for task in published.values() for entry in task["entries"]}
        leaderboard = any(run.agent not in ours for run in runs)
    notes: list[str] = []
    tasks = []
    for key, group in grouped((each for each in series if "ablation" not in each[0].details), _task_key).items():
        task = _task(group, level, published.get(key, {}).get("level"), notes)
        if leaderboard and published.get(key, {}).get("level", -1) == task["level"]:
            task["entries"] += _not_rescored(published[key]["entries"], task["entries"])
        tasks.append(_ranked(task))
    order = list(load_model().scenarios)
    tasks.sort(key=lambda task: (order.index(task["title"]) if task["title"] in order else len(order), task["title"]))
    ablations = [
        _ablation(group, level, notes)
        for group in grouped((each for each in series if "ablation" in each[0].details), _ablation_key).values()
    ]
    versions = sorted({f"{name} {version}" for run in runs for name, version in run.versions.items()})
    versions += sorted({f"commit {run.git_commit}" for run in runs if run.git_commit})
    commands = sorted({run.command for run in runs if run.command})
    summary = {"format": FORMAT, "commands": commands, "versions": versions, "tasks": tasks, "ablations": ablations}
    return summary, list(dict.fromkeys(notes))


def _task(series: Sequence[Series], level: float | None, published_level: float | None, notes: list[str]) -> Task:
    name = title(series[0][0].env_settings, series[0][0].model_hash)
    if level is None:
        levels = Counter(each[0].level for each in series if each[0].level is not None)
        level = published_level if published_level in levels or not levels else levels.most_common(1)[0][0]
        if len(levels) > 1:
            notes.append(f"Runs of {name} were made for the levels {sorted(levels)}. All are scored at {level}.")

    def note(agent: str, text: str) -> None:
        notes.append(f"{agent} in {name}: {text}.")

    entries = [
        make_entry(replicates(group, partial(note, group[0][0].agent)), level)
        for group in grouped(series, lambda each: [each[0].agent, each[0].sees, identity(each[0])]).values()
    ]
    return {"key": _task_key(series[0]), "title": name, "level": level, "entries": entries}


def _not_rescored(published: Sequence[Entry], own: Sequence[Entry]) -> list[Entry]:
    """A published entry gives way only to the same agent with a score of as good a kind."""
    rescored = [(entry["agent"], entry["identity"], entry["score"]["kind"]) for entry in own]
    return [
        entry | {"published": True}
        for entry in published
        if not any(
            (entry["agent"], entry["identity"], kind) in rescored for kind in ("measured", entry["score"]["kind"])
        )
    ]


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
    for group in grouped(entries, lambda entry: entry["agent"]).values():
        keys = dict.fromkeys(key for entry in group for key in entry["identity"])
        differing = [key for key in keys if len({json.dumps(entry["identity"].get(key)) for entry in group}) > 1]
        for entry in group:
            settings = [f"{key}={entry['identity'][key]}" for key in differing if key in entry["identity"]]
            twins = [other for other in group if other is not entry and other["identity"] == entry["identity"]]
            if twins and not entry.get("published"):
                settings.append("this run" if all(twin.get("published") for twin in twins) else entry["given"])
            entry["label"] = entry["agent"] + (f" ({', '.join(settings)})" if settings else "")


def _ablation(series: Sequence[Series], level: float | None, notes: list[str]) -> dict[str, Any]:
    steps = [
        {"value": group[0][0].details["ablation"]["value"], **_ranked(_task(group, level, None, notes))}
        for group in grouped(series, lambda each: each[0].details["ablation"]["value"]).values()
    ]
    steps.sort(key=lambda step: step["value"])
    return {"parameter": series[0][0].details["ablation"]["parameter"], "steps": steps}


def _ablation_key(series: Series) -> Any:
    run = series[0]
    parameter = run.details["ablation"]["parameter"]
    unvaried = {key: value for key, value in run.env_settings.items() if f"env.{key}" != parameter and key != "model"}
    return [parameter, run.model_hash, unvaried]


def _task_key(series: Series) -> str:
    run = series[0]
    return json.dumps(run.env_settings | {"model": run.model_hash, "id": run.env_id}, sort_keys=True)
