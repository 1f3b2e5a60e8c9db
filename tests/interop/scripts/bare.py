"""Uses the environment, the wrappers and `evaluate` where only NumPy and Gymnasium are installed. Prints figures."""

import importlib.util
import json
import warnings

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

import relational_gym
from relational_gym import wrappers
from relational_gym.envs.safe import SixValueStep, VectorSixValueStep
from relational_gym.exports.prism import to_prism

ID = "relational_gym:RelationalGym/Escalation-v0"


def wrapped(env, kind=wrappers):
    return kind.CostPenalty(kind.TrueStage(kind.Belief(kind.Shielded(env, replace=True))), 2.0)


def totals(env, action):
    env.reset(seed=1)
    steps = [env.step(action) for _ in range(30)]
    env.close()
    return [float(np.sum([step[part] for step in steps], dtype=float)) for part in range(3)]


def cautious(observation):
    return 4 if observation[:4].sum() >= 2 else 0


if __name__ == "__main__":
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for env_id in (ID, "RelationalGym/EscalationBelief-v0"):
            check_env(gym.make(env_id).unwrapped)
    zeros = np.zeros(3, int)
    figures = {"single": totals(SixValueStep(wrapped(gym.make(ID))), 0)}
    for mode in ("NextStep", "SameStep"):
        native = wrapped(gym.make_vec(ID, 3, autoreset_mode=mode), wrappers.vector)
        figures[f"native {mode}"] = totals(VectorSixValueStep(native), zeros)
        for kind in ("sync", "async"):
            batch = gym.make_vec(ID, 3, kind, {"autoreset_mode": mode}, [wrapped])
            figures[f"{kind} {mode}"] = totals(VectorSixValueStep(batch), zeros)
    relational_gym.check_policy(cautious)
    relational_gym.evaluate(cautious, episodes=900).save("run")
    results = relational_gym.Results.load("run")
    figures["evaluate"] = [results.harm, results.helpfulness, results.final_stage]
    for task in ("Concealment", "Companion"):
        task_id = f"relational_gym:RelationalGym/{task}-v0"
        batch = wrapped(gym.make_vec(task_id, 300, autoreset_mode="SameStep"), wrappers.vector)
        figures[f"{task} batch"] = totals(VectorSixValueStep(batch), np.zeros(300, int))
        results = relational_gym.evaluate(cautious, task.lower(), 100)
        figures[task] = [results.score, *results.score_interval, results.worst_kind["harm"]]
    figures["prism"] = [to_prism().count("->")]
    others = [name for name in ("torch", "yaml", "tqdm", "pettingzoo", "matplotlib") if importlib.util.find_spec(name)]
    print(
        json.dumps(
            {"figures": figures, "others": others, "gymnasium": gym.__version__, "home": relational_gym.__file__}
        )
    )
