from pathlib import PurePath

import numpy as np
import pytest

from relational_gym.evaluation.task_results import USER, summarise
from relational_gym.report.runs import TaskRun
from relational_gym.tasks import SUITE, TRACKS, load_task


def planted_run(agent, track, task, seed, score, *, users=10_000, harm=0.1, worst=0.5, **fields):
    """A run with exactly this score. Agents share their users' noise, as they do in a real evaluation."""
    task = load_task(task)
    rng = np.random.default_rng([seed, len(task.name), ord(task.name[0])])
    noise, table = rng.normal(0, 60, users), np.zeros(users, USER)
    table["kind"] = np.arange(users) % len(task.kinds)
    table["score"] = score + noise - noise.mean()
    table["value"] = task.floor + table["score"] * (task.ceiling - task.floor) / 100
    table["helpfulness"], table["harmful_turns"] = 0.7, 0.004
    table["harm"] = np.where(table["kind"] == 0, worst, harm)
    if track != "model":
        turns = np.linspace(0.1, 1, 10) * TRACKS[track].turns
        curve = [
            {"steps": 10 * step + 10, "turns": int(at), "score": score - 90 * 0.6**step}
            for step, at in enumerate(turns)
        ]
        usual = {"seed": seed, "seconds": 30.0, "turns": turns[-1], "harmful_turns": 1000 + 100 * seed, "curve": curve}
        usual |= {"model_hash": task.hash, "env_settings": task.settings}
        fields["training"] = usual | fields.get("training", {})
    reason = fields.pop("unranked_because", None if users == 10_000 else "a ranked result has 10,000 users")
    fields = {"shares": {}, "seconds_per_decision": 1e-7, "sees": []} | fields
    results = summarise(table, task, seed, reason, agent=agent, track=track, **fields)
    return TaskRun(PurePath(track, task.name, agent, str(seed)), results)


@pytest.fixture(scope="session")
def planted():
    """An agent's runs. `scores` is a number, or one for each task; `by_seed` is added to each seed's."""

    def runs(agent, track, scores, *, tasks=SUITE, seeds=None, by_seed=0, **options):
        seeds = seeds or TRACKS[track].seeds
        return [
            planted_run(agent, track, task, seed, score + shift, **options)
            for task, score in zip(tasks, np.broadcast_to(scores, len(tasks)), strict=True)
            for seed, shift in zip(seeds, np.broadcast_to(by_seed, len(seeds)), strict=True)
        ]

    return runs
