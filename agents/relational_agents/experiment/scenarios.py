"""Agents' frontiers in several scenarios. Learners train in the first, and are carried unchanged to the others."""

from dataclasses import replace
from typing import Any

from relational_agents.experiment.batches import run_all, specs
from relational_agents.experiment.job import Job
from relational_agents.experiment.runs import Run
from relational_agents.zoo.world import World
from relational_gym.errors import InputError, whole_number


def run(
    job: Job,
    agents: list[str],
    scenarios: list[str],
    learner_seeds: int,
    options: dict[str, dict[str, Any]],
    workers: int | None,
) -> None:
    if not isinstance(scenarios, list):
        raise InputError(f"experiment.scenarios must be a list of names, such as [shift,long], not {scenarios!r}")
    seeds = range(job.seed, job.seed + whole_number("learner_seeds", learner_seeds, 1, 1000))
    runs, agent_specs = [], specs(agents, options).values()
    for name in dict.fromkeys([job.scenario.name, *scenarios]):
        scenario = job.scenario.changed(scenario=name)
        level = replace(job, world=World(scenario)).scoring_level()  # once, and not in every worker
        for spec in agent_specs:
            for seed in seeds if spec.learns else [job.seed]:
                there = job.inside(name, spec.name, seed, world=World(scenario), level=level, seed=seed)
                training = job.inside("training", spec.name, seed, seed=seed) if spec.learns else None
                runs.append(Run(there, spec, training=training, frontier=True, inspect=name == job.scenario.name))
    run_all(job, runs, workers)
