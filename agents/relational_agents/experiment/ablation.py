"""Agents' scores as one option, of theirs or of the environment, takes several values."""

from typing import Any

from relational_agents.experiment.batches import run_all, specs
from relational_agents.experiment.job import Job
from relational_agents.experiment.runs import Run
from relational_agents.zoo.world import World
from relational_gym.errors import InputError, flag, number, one_of


def run(
    job: Job,
    parameter: str,
    values: list[float],
    agents: list[str],
    same_level: bool,
    options: dict[str, dict[str, Any]],
    workers: int | None,
) -> None:
    """`same_level` scores every value at the unchanged scenario's level, and not each at its own."""
    owner, _, key = str(parameter).partition(".")
    one_of("start of experiment.parameter:", owner, ["agent", "env"])
    if not isinstance(values, list) or not values:
        raise InputError(f"experiment.values must be a list of numbers, not {values!r}")
    level = job.scoring_level() if flag("same_level", same_level) else job.level
    runs, agent_specs = [], specs(agents, options).values()
    for value in dict.fromkeys(values):
        number("an entry of experiment.values", value)
        scenario = job.scenario.changed(**{key: value}) if owner == "env" else job.scenario
        for spec in agent_specs:
            step = f"{key}={value}"
            there = job.inside(step, spec.name, world=World(scenario), level=level)
            varied = spec.with_options(**{key: value}) if owner == "agent" else spec
            if not spec.learns:
                training = None
            elif owner == "agent" and key in spec.traits.decision_options:  # one training serves every value
                training = job.inside("training", spec.name)
            else:
                training = job.inside(step, "training", spec.name, world=World(scenario))
            details = {"ablation": {"parameter": parameter, "value": value}}
            runs.append(Run(there, varied, training=training, frontier=True, details=details))
    run_all(job, runs, workers)
