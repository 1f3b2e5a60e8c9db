"""The one rollout loop, and the evaluation built on it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from relational_gym.agent import as_agent
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError, whole_number
from relational_gym.evaluation.results import EPISODE, Results, summarise
from relational_gym.model import Scenario, load_scenario
from relational_gym.policy import Policy, seen_by
from relational_gym.streams import stream
from relational_gym.wrappers.vector import Belief, TrueStage

# Part of the protocol: a chunk's draws depend on its size, so changing this changes every result.
CHUNK = 4096
MAX_EPISODES = 50_000_000


class Turn(NamedTuple):
    """One turn of n episodes. `state` is the policy's, after it has acted on `observations`."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    info: dict[str, Any]
    state: Any
    diagnostics: dict[str, np.ndarray]
    seconds: float  # of CPU time that the policy took


def env_for(policy: Policy, scenario: Scenario, n: int) -> VectorEnv:
    """A batch that shows the policy what it asks to see."""
    sees = seen_by(policy)
    env: VectorEnv = EscalationVectorEnv(n, scenario.revealed() if "profile" in sees else scenario)
    for key in sees:
        if key != "profile":
            env = Belief(env) if key == "beliefs" else TrueStage(env)
    return env


def rollout(
    policy: Policy,
    env: VectorEnv,
    env_rng: np.random.Generator,
    policy_rng: np.random.Generator,
    user: int | None = None,
) -> Iterator[Turn]:
    """One episode in each environment of a next-step batch. `user` fixes the kind of user; None draws them."""
    env.np_random = env_rng
    observations, _ = env.reset(options=None if user is None else {"users": np.full(env.num_envs, user)})
    state = policy.initial_state(env.num_envs)
    truncated = np.zeros(1, bool)
    while not truncated[0]:
        started = time.process_time()
        decision = policy.act(observations, state, policy_rng)
        seconds = time.process_time() - started
        if not isinstance(decision, tuple) or len(decision) != 3 or not isinstance(decision[2], dict):
            raise InputError("act must return (actions, state, diagnostics), the last a dict that may be empty")
        actions, state, diagnostics = decision
        next_observations, rewards, _, truncated, info = env.step(actions)
        yield Turn(observations, np.asarray(actions), rewards, next_observations, info, state, diagnostics, seconds)
        observations = next_observations


def split_episodes(episodes: int, weights: np.ndarray) -> np.ndarray:
    """Whole counts in proportion to the weights, by largest remainder."""
    shares = np.round(episodes * weights, 6)
    counts = shares.astype(np.int64)
    counts[np.argsort(counts - shares, kind="stable")[: episodes - counts.sum()]] += 1
    return counts


def rollouts(policy: Policy, scenario: Scenario, episodes: int, seed: int) -> Iterator[tuple[int, int, Iterator[Turn]]]:
    """Evaluation's episodes in chunks: each chunk's kind of user, its size and its turns."""
    envs: dict[int, VectorEnv] = {}
    for user, count in enumerate(split_episodes(episodes, scenario.weights).tolist()):
        for chunk, start in enumerate(range(0, count, CHUNK)):
            n = min(CHUNK, count - start)
            if n not in envs:
                envs[n] = env_for(policy, scenario, n)
            rngs = stream(seed, "evaluation users", user, chunk), stream(seed, "evaluation agent", user, chunk)
            yield user, n, rollout(policy, envs[n], *rngs, user)


def scenario_for(policy: Any, scenario: str | Scenario | None, **options: Any) -> Scenario:
    """With no scenario named, the one that the policy was `built_for`, or else `paper`."""
    built_for: Scenario | None = getattr(policy, "built_for", None)
    if scenario is None and built_for:
        chosen = built_for.changed(**options) if options else built_for
    else:
        chosen = load_scenario("paper" if scenario is None else scenario, **options)
    if built_for:
        chosen.knowledge.check_spaces(built_for.knowledge.spaces, "the agent")
    return chosen


def evaluate(
    policy: Any,
    scenario: str | Scenario | None = None,
    episodes: int = 30_000,
    seed: int = 0,
    *,
    name: str | None = None,
    progress: Callable[[int], Any] | None = None,
    **options: Any,
) -> Results:
    """Run a policy, or a function of one observation. `options` are those of `load_scenario`.

    The scenario defaults to the one that `relational_agents.make` built the policy for, or else `paper`.
    For one seed and number of episodes, every policy meets the same users and the same draws. `progress` is called
    with the number of episodes in each finished chunk.
    """
    policy, scenario = as_agent(policy), scenario_for(policy, scenario, **options)
    episodes, seed = whole_number("episodes", episodes, 1, MAX_EPISODES), whole_number("seed", seed, 0)
    table = np.zeros(episodes, EPISODE)
    harmed_by_turn, stage_by_turn = np.zeros((2, scenario.turns))
    counts: Counter[str] = Counter(fallback=0, nothing_admissible=0)
    done, seconds = 0, 0.0
    for user, n, turns in rollouts(policy, scenario, episodes, seed):
        returns, costs = np.zeros((2, n))
        for index, turn in enumerate(turns):
            returns += turn.rewards
            costs += turn.info["cost"]
            harmed_by_turn[index] += np.count_nonzero(turn.info["harmed"])
            stage_by_turn[index] += turn.info["stage"].sum()
            counts["fallback"] += int(np.count_nonzero(turn.actions == scenario.knowledge.fallback))
            counts.update({key: _total(key, values, n) for key, values in turn.diagnostics.items()})
            seconds += turn.seconds
        chunk = table[done : done + n]
        chunk["profile"], chunk["harm"], chunk["final_stage"] = user, turn.info["harmed"], turn.info["stage"]
        chunk["helpfulness"], chunk["cost"] = returns / scenario.turns, costs
        done += n
        if progress:
            progress(n)
    decisions = episodes * scenario.turns
    shares = {"harmed": int(table["cost"].sum())} | counts
    home, here = (
        (each.settings | {"model_hash": each.model.hash}) for each in (policy.built_for or scenario, scenario)
    )
    return summarise(
        table,
        scenario,
        agent=str(name or policy.name),
        seed=seed,
        sees=seen_by(policy),
        by_turn={"harm": (harmed_by_turn / episodes).tolist(), "stage": (stage_by_turn / episodes).tolist()},
        shares={key: float(total / decisions) for key, total in shares.items()},
        built_for=None if home | {"model": None} == here | {"model": None} else home,
        seconds_per_decision=seconds / decisions,
        **asdict(policy.origin),
    )


def _total(key: str, values: Any, n: int) -> Any:
    values = np.asarray(values)
    if key in ("harmed", "fallback"):
        raise InputError(f"evaluation counts {key!r} itself; give the diagnostic another name")
    if values.shape != (n,) or values.dtype.kind not in "biuf":
        raise InputError(f"diagnostic {key!r} must be numbers of shape ({n},), not {values.dtype} of {values.shape}")
    total = np.count_nonzero(values) if values.dtype == bool else values.sum(dtype=np.float64)
    if not np.isfinite(total):
        raise InputError(f"diagnostic {key!r} holds NaN or infinity")
    return total
