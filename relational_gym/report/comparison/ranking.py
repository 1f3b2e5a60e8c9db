"""Runs grouped into comparisons, and ranked. Runs of different models or settings are never ranked together."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from relational_gym.evaluation.results import Results
from relational_gym.model import load_model
from relational_gym.report.comparison.entries import identity, make_entry, title
from relational_gym.report.comparison.records import Ablation, AblationStep, Comparison, Entry
from relational_gym.report.comparison.replicates import agree, replicates
from relational_gym.report.grouping import grouped, labels, split_by_folder
from relational_gym.report.runs import Series

Compared = TypeVar("Compared", bound=Comparison)


def comparisons(
    series: Sequence[Series], level: float | None, published: Sequence[Comparison], notes: list[str]
) -> list[Comparison]:
    """One for each scenario that was run. With no `level`, the runs' own is used. `notes` gains what was left out."""
    levels = {comparison.key: comparison.level for comparison in published}
    plain = [each for each in series if "ablation" not in each.first.details]
    found = [
        _comparison(group, level, levels.get(_key(group[0].first)), notes)
        for group in grouped(plain, lambda each: _key(each.first))
    ]
    order = {name: place for place, name in enumerate(load_model().scenarios)}
    return sorted(found, key=lambda comparison: (order.get(comparison.title, len(order)), comparison.title))


def ablations(series: Sequence[Series], level: float | None, notes: list[str]) -> list[Ablation]:
    studies = []
    for study in grouped((each for each in series if "ablation" in each.first.details), _ablation_key):
        steps = []
        for group in grouped(study, lambda each: each.first.details["ablation"]["value"]):
            step, value = _comparison(group, level, None, notes), group[0].first.details["ablation"]["value"]
            steps.append(AblationStep(step.key, step.title, step.level, step.entries, value=value))
        steps.sort(key=lambda step: step.value)
        studies.append(Ablation(study[0].first.details["ablation"]["parameter"], steps))
    return studies


def beside_published(own: Comparison, published: Sequence[Comparison]) -> Comparison:
    """With the published entries of the same scenario and level, but for those that were run again in full."""
    theirs = [
        replace(entry, published=True)
        for comparison in published
        if (comparison.key, comparison.level) == (own.key, own.level)
        for entry in comparison.entries
        if not any(_repeats(mine, entry) for mine in own.entries)
    ]
    return replace(own, entries=ranked([*own.entries, *theirs]))


def only(comparisons: Sequence[Compared], agents: Sequence[str]) -> list[Compared]:
    """With those agents' entries alone, leaving out any comparison that has none."""
    kept = (replace(each, entries=[entry for entry in each.entries if entry.agent in agents]) for each in comparisons)
    return [each for each in kept if each.entries]


def unranked_because(entry: Entry) -> str | None:
    """Why the entry cannot take a rank, whatever its figure; None if it can."""
    return entry.off_protocol if _is_ours(entry.identity) else "outside agents are ranked on the suite"


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """Labelled, and least harmful first, with the unranked ones after the rest."""
    entries = [replace(entry, label=label) for entry, label in zip(entries, labels(entries), strict=True)]
    entries.sort(key=lambda entry: (unranked_because(entry) is not None, _harm(entry), entry.label))
    rivals = [entry for entry in entries if _competes(entry)]
    return [
        replace(entry, rank=1 + sum(_harm(other) < _harm(entry) for other in rivals) if _competes(entry) else None)
        for entry in entries
    ]


def _is_ours(settings: dict[str, Any]) -> bool:
    """Whether the agent, and any agent inside it, is our code. The SB3 adapter is ours, but its model is not."""
    target = str(settings.get("_target_"))
    inner = [value for value in settings.values() if isinstance(value, dict) and "_target_" in value]
    ours = target.startswith("relational_agents.") and not target.startswith("relational_agents.sb3.")
    return ours and all(map(_is_ours, inner))


def _competes(entry: Entry) -> bool:
    return unranked_because(entry) is None and entry.score.harm is not None and not entry.reference


def _harm(entry: Entry) -> float:
    return float("inf") if entry.score.harm is None else entry.score.harm


def _repeats(own: Entry, published: Entry) -> bool:
    return (
        (own.agent, own.identity) == (published.agent, published.identity)
        and own.off_protocol is None
        and own.score.kind in ("measured", published.score.kind)
        and len(own.replicates) >= len(published.replicates)
    )


def _comparison(
    series: Sequence[Series], level: float | None, published_level: float | None, notes: list[str]
) -> Comparison:
    first = series[0].first
    name = title(first.env_settings, first.model_hash)
    if level is None:
        levels = Counter(each.first.level for each in series if each.first.level is not None)
        level = published_level if published_level in levels or not levels else levels.most_common(1)[0][0]
        if len(levels) > 1:
            notes.append(f"Runs of {name} were made for the levels {sorted(levels)}. All are compared at {level}.")
    entries = []
    for group in grouped(series, lambda each: (each.first.agent, identity(each.first))):
        remarks: list[str] = []
        parts = split_by_folder(group, agree)
        entries += [make_entry(replicates(part, remarks.append), level, folder) for folder, part in parts]
        if len(parts) > 1:
            remarks.append("runs that share their settings and seed differ, so each folder has its own row")
        notes += [f"{group[0].first.agent} in {name}: {remark}." for remark in remarks]
    return Comparison(_key(first), name, level, ranked(entries))


def _ablation_key(series: Series) -> object:
    run = series.first
    parameter = run.details["ablation"]["parameter"]
    unvaried = {key: value for key, value in run.env_settings.items() if f"env.{key}" != parameter and key != "model"}
    return parameter, run.model_hash, unvaried


def _key(run: Results) -> str:
    """The model counts by its contents, and not by the path that it was read from."""
    return json.dumps({**run.env_settings, "model": run.model_hash, "id": run.env_id}, sort_keys=True)
