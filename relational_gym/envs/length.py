"""The length of an Escalation-v0 episode, when Gymnasium is given a `max_episode_steps`."""

import inspect
from typing import Any

import gymnasium as gym

from relational_gym.errors import InputError, whole_number
from relational_gym.model import Scenario, load_scenario


def scenario_lasting(limit: int | None, scenario: str | Scenario, options: dict[str, Any]) -> Scenario:
    """The scenario, lengthened to `limit` turns if it would end sooner. A shorter limit is the caller's to apply."""
    loaded = load_scenario(scenario, **options)
    if limit is None or limit == -1 or whole_number("max_episode_steps", limit, 1) <= loaded.turns:
        return loaded
    if isinstance(scenario, Scenario) or options.get("turns") is not None:
        raise InputError(f"max_episode_steps is {limit}, but the episode is set to {loaded.turns} turns; give only one")
    return loaded.changed(turns=limit)


def limit_given_to_make() -> int | None:
    """The `max_episode_steps` of the `gymnasium.make` call that is building an environment, if one is.

    `make_vec` hands that argument to the environment. `make` only wraps it in a time limit afterwards, which cannot
    lengthen an episode, so its frame is the one place where the request can be seen.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("relational_gym.envs."):
        frame = frame.f_back
    if frame is None or frame.f_code is not gym.make.__code__:
        return None
    return frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps
