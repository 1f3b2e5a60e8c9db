"""`relational-rerun`: run a results file's evaluation again, and say whether every episode matches."""

import sys
from pathlib import Path
from typing import Any

from relational_gym._support.commandline import OneLineParser, one_line_errors
from relational_gym.errors import InputError


def main() -> None:
    parser = OneLineParser(prog="relational-rerun", description="Check that a result can be reproduced.")
    parser.add_argument("results", type=Path, help="a results.json, or its folder")
    parser.add_argument("--checkpoint", type=Path, help="where the checkpoint is now, if it has moved")
    parser.add_argument("--model", type=Path, help="where the model file is now, if it has moved")
    parser.add_argument("--trust", action="store_true", help="import and run an agent that is not in the zoo")
    with one_line_errors():
        arguments = parser.parse_args()
        matches, message = rerun(arguments.results, arguments.checkpoint, arguments.model, arguments.trust)
    print(message)
    raise SystemExit(0 if matches else 1)


def rerun(path: Path, checkpoint_path: Path | None, model: Path | None, trust: bool) -> tuple[bool, str]:
    from relational_agents.experiment.processes import limit_threads
    from relational_agents.zoo.making import ready
    from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
    from relational_gym import Results, evaluate, load_scenario

    stored = Results.load(path)
    if "_target_" not in stored.agent_settings:
        raise InputError(f"{path} came from a policy built in Python, so only that code can run it again")
    if not is_zoo_agent(stored.agent_settings):
        if not trust:
            raise InputError(f"{path} names code outside the zoo ({stored.agent_settings['_target_']}); add --trust")
        sys.path.insert(0, str(Path.cwd()))
    limit_threads(1)
    settings: dict[str, Any] = stored.env_settings | {"model": model or stored.env_settings["model"]}
    scenario = load_scenario(**settings)
    if scenario.model.hash != stored.model_hash:
        raise InputError("the model has changed since these results were made; give the original with --model")
    spec = AgentSpec.from_config(stored.agent_settings, stored.agent)
    checkpoint = _checkpoint(stored, spec, path, checkpoint_path) if stored.training else None
    home = {key: value for key, value in (stored.built_for or {}).items() if key != "model_hash"}
    policy = ready(spec, load_scenario(**home) if home else scenario, checkpoint)
    fresh = evaluate(policy, scenario, stored.episodes, stored.seed, name=stored.agent)
    figures = ["episodes_hash", "harm", "helpfulness", "final_stage", "mean_return", "summed_cost", "harm_interval"]
    figures += ["helpfulness_interval", "return_interval", "cost_interval", "by_profile", "by_turn", "shares"]
    fresh.by_turn = {key: fresh.by_turn.get(key, []) for key in stored.by_turn}  # format 1 began with fewer curves
    if not (changed := [key for key in figures if fresh[key] != stored[key]]):
        return True, f"matches: {fresh}"
    versions = [
        f"{name} {stored.versions.get(name)} -> {version}"
        for name, version in fresh.versions.items()
        if stored.versions.get(name, version) != version
    ]
    lines = [f"differs in {', '.join(changed)}", f"stored: {stored}", f"now:    {fresh}", *versions]
    return False, "\n".join(lines)


def _checkpoint(stored: Any, spec: Any, results_path: Path, given: Path | None) -> Any:
    from relational_agents.zoo.checkpoint import CHECKPOINT_FILE, Checkpoint
    from relational_agents.zoo.training import train
    from relational_gym import load_scenario
    from relational_gym._support.storage import file_hash

    if stored.checkpoint is None:  # trained in memory by `make`
        return train(spec, load_scenario(**stored.training["env_settings"]), stored.training["seed"], evaluations=1)
    nearby = [folder / CHECKPOINT_FILE for folder in (results_path, *results_path.resolve().parents)]
    for path in [given, given / CHECKPOINT_FILE] if given else [Path(stored.checkpoint), *nearby]:
        if path.is_file() and file_hash(path) == stored.checkpoint_hash:
            return Checkpoint.load(path)
    raise InputError(
        f"the checkpoint of these results is not at {given or stored.checkpoint}; give it with --checkpoint"
    )
