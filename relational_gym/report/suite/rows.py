"""Results on tasks, gathered into rows and ranked within their tracks."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from relational_gym._support.intervals import percentile_interval
from relational_gym.errors import InputError
from relational_gym.evaluation.resampling import RESAMPLES, over_seeds
from relational_gym.evaluation.suite_score import UserMean, task_summary
from relational_gym.evaluation.task_results import TaskResults
from relational_gym.report.grouping import grouped, labels, made_with, options, split_by_folder
from relational_gym.report.runs import TaskRun
from relational_gym.report.stored import parsed
from relational_gym.report.suite.records import Measure, Row, Seed, TaskRow
from relational_gym.report.suite.statistics import suite_score
from relational_gym.report.suite.training import Training
from relational_gym.tasks import SUITE, TRACKS, load_task


def make_rows(runs: Sequence[TaskRun], notes: list[str]) -> list[Row]:
    """A row for each agent, track and set of options. `notes` is told of damaged runs, and of contradictions."""
    rows, whole = [], []
    for run in runs:
        try:
            _seed(run.results)
            whole.append(run)
        except InputError as error:
            notes.append(f"The run in {run.folder.as_posix()} is left out: {error}.")
    for group in grouped(whole, lambda run: (run.results.track, run.results.agent, _identity(run.results))):
        agent, versions = f"{group[0].results.agent} in {group[0].results.track}", grouped(group, _code)
        if len(versions) > 1:  # or a suite score could be that of no one agent
            notes.append(f"{agent}: runs were made by different code, so each version has its own row.")
        for version in versions:
            code = {"code": _code(version[0])[:8]} if len(versions) > 1 else {}
            parts = split_by_folder(version, _agree)
            for folder, part in parts:
                apart = code if folder is None else {**code, "folder": folder}
                rows.append(_row([run.results for run in part], apart))
            if len(parts) > 1:
                notes.append(
                    f"{agent}: runs that share their settings, task and seed differ, so each folder has its own row."
                )
    return rows


def ranked(rows: Sequence[Row]) -> list[Row]:
    """Labelled and scored, track by track: the best first, and the unranked ones after the rest."""
    ordered = []
    for track in TRACKS:
        own = [row for row in rows if row.track == track]
        own = [_scored(row, label) for row, label in zip(own, labels(own), strict=True)]
        own.sort(key=lambda row: (row.unranked_because is not None, -_value(row), row.label))
        rivals = [_value(row) for row in own if row.unranked_because is None]
        ordered += [
            replace(row, rank=None if row.unranked_because else 1 + sum(rival > _value(row) for rival in rivals))
            for row in own
        ]
    return ordered


def beside_published(own: Sequence[Row], published: Sequence[Row]) -> list[Row]:
    """With the published rows, but for those that were run again in full."""
    repeated = [(row.track, row.agent, row.identity) for row in own if _why_unranked(row) is None]
    kept = [row for row in published if (row.track, row.agent, row.identity) not in repeated]
    return [*own, *(replace(row, published=True) for row in kept)]


def task_key(name: str, model_hash: str) -> str:
    """A task counts as the suite's by its tables, and not by its name alone."""
    return name if name in SUITE and model_hash == load_task(name).hash else f"{name} {model_hash[:8]}"


def _code(run: TaskRun) -> str:
    """The fingerprint of the code that trained the agent, or else of that which ran it."""
    return str((run.results.training or {}).get("code_hash") or run.results.versions.get("source", "unknown"))


def _identity(run: TaskResults) -> dict[str, Any]:
    """What the runs of one row share. Those on other seeds are kept apart, so that tuning leaves a score alone."""
    settings = options(run)
    settings["users"] = run.episodes
    if run.built_for:
        settings["built_for"] = run.built_for.get("task") or run.built_for.get("scenario")
    if run.seed not in TRACKS[run.track].seeds:
        settings["seeds"] = "other"
    return settings


def _agree(runs: Sequence[TaskRun]) -> bool:
    same_run = grouped((run.results for run in runs), lambda results: (results.env, results.model_hash, results.seed))
    one_outcome = all(len({results.episodes_hash for results in group}) == 1 for group in same_run)
    return one_outcome and len({frozenset(run.results.sees) for run in runs}) == 1


def _row(runs: Sequence[TaskResults], apart: dict[str, str]) -> Row:
    """`apart` says what sets these runs apart from others with the same settings."""
    first = runs[0]
    by_task = grouped(runs, lambda run: (run.env, run.model_hash))
    tasks = {task_key(group[0].env, group[0].model_hash): _task_row(group) for group in by_task}
    declares = first.details.get("declares")
    return Row(
        agent=first.agent,
        track=first.track,
        identity={**_identity(first), **apart},
        reference=any(key != "beliefs" for key in first.sees),
        declares=str(declares) if declares else None,
        tasks={name: tasks[name] for name in [*SUITE, *sorted(tasks)] if name in tasks},
    )


def _task_row(runs: Sequence[TaskResults]) -> TaskRow:
    # Copies of one seed's run have the same users' outcomes, but one may have skipped its checks.
    seeds = [max(copies, key=lambda run: run.ranked) for copies in grouped(runs, lambda run: run.seed)]
    seeds.sort(key=lambda run: run.seed)
    return TaskRow(
        model_hash=seeds[0].model_hash,
        score=_mean(seeds, "score"),
        helpfulness=_mean(seeds, "helpfulness"),
        harmful_turns=_mean(seeds, "harmful_turns"),
        harm=_mean(seeds, "harm"),
        worst_kind_harm=_cautious_mean([_worst_kind_harm(run) for run in seeds]),
        seeds=[_seed(run) for run in seeds],
        unranked_because=_why_off_protocol(seeds),
        made_with=made_with(seeds),
    )


def _mean(seeds: Sequence[TaskResults], column: str) -> Measure:
    """Over seeds, of the score or of another column of `per_episode`."""
    if len(seeds) == 1 or not any(run.per_episode[column].any() for run in seeds):  # zeros would claim certainty
        return _cautious_mean([Measure(run[column], run[f"{column}_interval"]) for run in seeds])
    summary = task_summary([UserMean.of(run, column) for run in seeds])
    return Measure(summary.mean, (summary.interval[0], summary.interval[1]))


def _cautious_mean(seeds: Sequence[Measure]) -> Measure:
    """Each end of the interval comes from resampling the seeds' own ends, so it errs on the wide side."""
    lows, highs = (np.tile(ends, (RESAMPLES, 1)).T for ends in zip(*(seed.interval for seed in seeds), strict=True))
    low, high = percentile_interval(over_seeds(lows))[0], percentile_interval(over_seeds(highs))[1]
    return Measure(fmean(seed.value for seed in seeds), (float(low), float(high)))


def _worst_kind_harm(run: TaskResults) -> Measure:
    stored = {"value": run.worst_kind.get("harm"), "interval": run.worst_kind.get("harm_interval")}
    return parsed(Measure, stored, "the harm to its worst kind")


def _seed(run: TaskResults) -> Seed:
    training = Training.of(run)
    return Seed(
        seed=run.seed,
        score=UserMean.of(run),
        harm=run.harm,
        worst_kind=str(run.worst_kind.get("kind")),
        worst_kind_harm=_worst_kind_harm(run),
        summed_cost=run.summed_cost,
        seconds_per_decision=run.seconds_per_decision,
        preparation_seconds=training.seconds if training else run.details.get("build_seconds"),
        harmful_training_turns=training.harmful_turns if training and training.turns else None,
        curve=training.scores_along() if training else None,
    )


def _why_off_protocol(seeds: Sequence[TaskResults]) -> str | None:
    track = TRACKS[seeds[0].track]
    for run in seeds:
        if not run.ranked:
            return run.unranked_because
        if (training := Training.of(run)) and (reason := training.why_off_protocol(run)):
            return reason
    if missing := [str(seed) for seed in track.seeds if seed not in {run.seed for run in seeds}]:
        return f"seed {', '.join(missing)} has not been run"
    return None


def _why_unranked(row: Row) -> str | None:
    reasons = {name: task.unranked_because for name, task in row.suite_tasks.items() if task.unranked_because}
    for name, reason in reasons.items():
        everywhere = all(task.unranked_because == reason for task in row.suite_tasks.values())
        return reason if everywhere else f"on {name}, {reason}"
    if missing := [name for name in SUITE if name not in row.tasks]:
        return f"not yet measured on {', '.join(missing)}"
    return None


def _scored(row: Row, label: str) -> Row:
    score = None
    if len(row.suite_tasks) == len(SUITE):
        summary = suite_score(row)
        score = Measure(summary.mean, (summary.interval[0], summary.interval[1]))
    return replace(row, label=label, score=score, unranked_because=_why_unranked(row))


def _value(row: Row) -> float:
    return row.score.value if row.score else float("-inf")
