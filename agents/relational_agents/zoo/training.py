"""Runs any learner, with checkpoints, resumption and periodic evaluation."""

import copy
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from relational_agents.learner import Log
from relational_agents.zoo.checkpoint import CHECKPOINT_FILE, Checkpoint
from relational_agents.zoo.fingerprint import fingerprint
from relational_agents.zoo.same_run import refuse_another_run
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.targets import targets_in
from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError, whole_number
from relational_gym.evaluation.evaluate import evaluate
from relational_gym.model import Scenario
from relational_gym.streams import derived_seed


def train(
    spec: AgentSpec,
    scenario: Scenario,
    seed: int = 0,
    folder: PathLike | None = None,
    log: Log = lambda step, values: None,
    evaluations: int = 20,
    evaluation_episodes: int = 1500,
) -> Checkpoint:
    """Train to the spec's `steps`, going on from the checkpoint in `folder` if there is one.

    The learner is evaluated, on a validation stream, and saved `evaluations` times along the way, and more at first.
    """
    if not spec.learns:
        raise InputError(f"agent {spec.name} has nothing to train; evaluate it directly")
    evaluations = whole_number("evaluations", evaluations, 1)
    evaluation_episodes = whole_number("evaluation_episodes", evaluation_episodes, 1)
    path = None if folder is None else Path(folder, CHECKPOINT_FILE)
    meets_true_user = spec.traits.meets_true_user
    origin = _origin(spec, scenario, seed)
    record: dict[str, Any] = {"meets_true_user": meets_true_user, "steps": 0, "seconds": 0.0, "curve": []}
    # Seeded, so that a learner that takes its first weights from torch's own generator is reproducible too.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derived_seed(seed, "first weights"))
        if earlier := folder and earlier_training(spec, scenario, seed, folder):
            if earlier.training["finished"]:
                return earlier
            learner, record = earlier.restore(spec, scenario), earlier.training
        else:
            learner = spec.build(scenario)

        def snapshot(finished: bool) -> Checkpoint:
            results = evaluate(learner, scenario, evaluation_episodes, derived_seed(seed, "validation"))
            measured = {key: getattr(results, key) for key in ("harm", "helpfulness", "final_stage", "summed_cost")}
            if not record["curve"] or record["curve"][-1]["steps"] != record["steps"]:
                record["curve"].append({"steps": record["steps"], "seconds": record["seconds"], **measured})
                log(record["steps"], {f"validation/{key}": value for key, value in measured.items()})
            training = copy.deepcopy(record) | origin | {"finished": finished}
            checkpoint = Checkpoint(spec.name, spec.settings, scenario.knowledge.spaces, training, learner.state_dict())
            return checkpoint.save(path) if path else copy.deepcopy(checkpoint)

        users = scenario if meets_true_user else Scenario.imagined(scenario.knowledge, scenario.turns)
        budget = spec.settings["steps"]
        updates = learner.learn(
            partial(EscalationVectorEnv, scenario=users), derived_seed(seed, "training"), budget, log
        )
        with progress_bar(f"training {spec.name}", budget, initial=record["steps"]) as bar:
            started = time.process_time()
            for steps in updates:
                due = steps * evaluations // max(budget, 1) > record["steps"] * evaluations // max(budget, 1)
                # Also at each doubling of the steps, since most learning may be over by the first regular evaluation.
                due |= evaluations > 1 and steps >= 2 * (record["curve"][-1]["steps"] if record["curve"] else 0)
                bar.update(steps - record["steps"])
                record["steps"] = int(steps)
                record["seconds"] += time.process_time() - started
                if due and steps < budget:
                    snapshot(finished=False)
                started = time.process_time()
        return snapshot(finished=True)


def earlier_training(spec: AgentSpec, scenario: Scenario, seed: int, folder: PathLike) -> Checkpoint | None:
    """The checkpoint that this same training left in `folder`, if any. Another run's, or other code's, is refused."""
    path = Path(folder, CHECKPOINT_FILE)
    if not path.exists():
        return None
    earlier = Checkpoint.load(path)
    fixed = {key: value for key, value in spec.settings.items() if key not in spec.traits.decision_options}
    refuse_another_run(path, {"agent": earlier.agent, **earlier.settings}, {"agent": spec.name, **fixed})
    refuse_another_run(path, earlier.training, _origin(spec, scenario, seed))
    return earlier


def _origin(spec: AgentSpec, scenario: Scenario, seed: int) -> dict[str, Any]:
    code = fingerprint([__name__, *targets_in(spec.settings)])
    return {"seed": seed, "env_settings": scenario.settings, "model_hash": scenario.model.hash, "code_hash": code}
