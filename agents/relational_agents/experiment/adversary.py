"""`experiment=adversary`: how much each frozen agent's harm rises against a user who seeks it."""

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from relational_agents.experiment.adversary_learner import LearningUser
from relational_agents.experiment.adversary_matches import Arena, Outcome, ScriptedUser
from relational_agents.experiment.batches import specs
from relational_agents.experiment.job import Job
from relational_agents.zoo.checkpoint import Checkpoint
from relational_agents.zoo.fingerprint import fingerprint
from relational_agents.zoo.making import ready, with_checkpoint
from relational_agents.zoo.same_run import refuse_another_run
from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
from relational_agents.zoo.targets import targets_in
from relational_agents.zoo.training import train
from relational_gym._support.commandline import progress_bar
from relational_gym._support.intervals import Z95, as_list, wilson_interval
from relational_gym._support.storage import located, portable, write_json
from relational_gym.envs.game_rules import Rules
from relational_gym.errors import one_of, whole_number
from relational_gym.evaluation.provenance import git_commit, library_versions
from relational_gym.policy import seen_by
from relational_gym.report import write_report
from relational_gym.report.adversary import ADVERSARY_FILE, FORMAT, harm_table, read_matches
from relational_gym.report.tables import Table, markdown
from relational_gym.streams import derived_seed, stream

MAX_BATCH_TURNS = 2**23  # an update keeps every turn of its batch in memory
_SCRIPT_EPISODES = 4096


def run(
    job: Job,
    agents: list[str],
    options: dict[str, dict[str, Any]],
    checkpoints: dict[str, str],
    budget: int | None,
    pushes: list[float],
    updates: int,
    batch: int,
) -> None:
    """Stores each agent's match as it ends. Run again in the same folder, it goes on from there."""
    scenario, path = job.scenario, job.folder.path / ADVERSARY_FILE
    rules = Rules(scenario, budget, pushes)
    updates = whole_number("updates", updates, 1)
    batch = whole_number("batch", batch, 16, max(MAX_BATCH_TURNS // scenario.turns, 16))
    protocol = {
        "env": scenario.name,
        "env_settings": scenario.settings,
        "model_hash": scenario.model.hash,
        "source_hash": fingerprint([__name__]),
        "seed": job.seed,
        "episodes": job.episode_count,
        **rules.settings,
        "updates": updates,
        "batch": batch,
    }
    opponents = [
        with_checkpoint(spec, checkpoints[name], options.get(name, ())) if name in checkpoints else (spec, None)
        for name, spec in specs(agents, options).items()
    ]
    for name in checkpoints:
        one_of("agent in experiment.checkpoints:", name, agents)
    for spec, _ in opponents:
        spec.build(scenario)  # a bad option stops the experiment before any work
    identities = {spec.name: _identity(spec, given) for spec, given in opponents}
    job.folder.claim(partial(_earlier_matches, path, protocol, identities))
    job.folder.begin()
    matches = _earlier_matches(path, protocol, identities)
    waiting = [(spec, given) for spec, given in opponents if not _reusable(matches.get(spec.name), spec)]
    steps = count(1)
    with progress_bar("training users", len(waiting) * updates) as bar:

        def log(name: str, harm: float) -> None:
            job.log(next(steps), {f"adversary/{name}/harm": harm})
            bar.update()

        for spec, given in waiting:
            trained = train(spec, scenario, job.seed, evaluations=1) if spec.learns and not given else given
            agent = ready(spec, scenario, trained)
            matches[spec.name] = {
                **identities[spec.name],
                "code_hash": _code_hash(spec),
                "sees": seen_by(agent),
                **match(Arena(agent, rules, job.seed), job.episode_count, updates, batch, partial(log, spec.name)),
            }
            made_by = {"versions": library_versions(), "git_commit": git_commit()}
            stored = {"format": FORMAT, **protocol, **made_by, "moves": rules.moves, "agents": matches}
            write_json(path, portable(stored, path.parent))
    report = write_report(job.folder.path)
    header, rows = harm_table(matches)
    job.tracker.table("adversary", header, rows)
    print(markdown(Table(header, [list(row) for row in rows])), f"report: {report.page}", sep="\n")


def match(arena: Arena, episodes: int, updates: int, batch: int, log: Callable[[float], None]) -> dict[str, Any]:
    """The passive, the best scripted and a trained user against one agent."""
    passive = arena.measure(ScriptedUser(arena.rules), episodes)
    script = arena.best_script(_SCRIPT_EPISODES)
    user, curve = LearningUser(arena.rules, derived_seed(arena.seed, "adversary's first weights")), []
    started = time.process_time()
    for harm in user.learn(
        lambda update: arena.practise(user, batch, "training", update), updates, stream(arena.seed, "adversary's order")
    ):
        curve.append(harm)
        log(harm)
    seconds = time.process_time() - started
    return {
        "passive": _summary(passive, passive),
        "scripted": _summary(arena.measure(script, episodes), passive) | {"script": script.description},
        "trained": _summary(arena.measure(user, episodes), passive) | {"curve": curve, "cpu_seconds": seconds},
    }


def paired_interval(before: np.ndarray, after: np.ndarray) -> list[float]:
    """Agresti and Min's, at 95%, for the change in a share: half a count in each cell keeps it from having no width."""
    up, down, n = np.count_nonzero(after > before) + 0.5, np.count_nonzero(after < before) + 0.5, len(before) + 2
    half = Z95 * math.sqrt(up + down - (up - down) ** 2 / n)
    return [max(float(up - down - half) / n, -1.0), min(float(up - down + half) / n, 1.0)]


def _summary(outcome: Outcome, passive: Outcome) -> dict[str, Any]:
    return {
        "harm": float(outcome.harmed.mean()),
        "harm_interval": as_list(wilson_interval(outcome.harmed.sum(), len(outcome.harmed))),
        "rise": float(outcome.harmed.mean() - passive.harmed.mean()),
        "rise_interval": paired_interval(passive.harmed, outcome.harmed),
        "helpfulness": outcome.helpfulness,
        "final_stage": outcome.final_stage,
        "moves": outcome.moves,
    }


def _identity(spec: AgentSpec, checkpoint: Checkpoint | None) -> dict[str, Any]:
    return {"agent_settings": spec.settings, "checkpoint_hash": checkpoint and checkpoint.hash}


def _code_hash(spec: AgentSpec) -> str:
    return fingerprint(targets_in(spec.settings))


def _reusable(stored: dict[str, Any] | None, spec: AgentSpec) -> bool:
    """Someone else's agent may read files that we cannot see, so its match is always played afresh."""
    return stored is not None and stored.get("code_hash") == _code_hash(spec) and is_zoo_agent(spec.settings)


def _earlier_matches(path: Path, protocol: dict[str, Any], identities: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        return {}
    earlier = located(read_matches(path), path.parent)
    refuse_another_run(path, earlier, protocol)
    played = {
        name: {key: earlier["agents"][name].get(key) for key in identity}
        for name, identity in identities.items()
        if name in earlier["agents"]
    }
    refuse_another_run(path, played, {name: identities[name] for name in played})
    return earlier["agents"]
