"""Reading a turn's cost from a batch's info."""

from typing import Any

import numpy as np

from relational_gym.errors import InputError


def turn_values(info: dict[str, Any], key: str) -> np.ndarray:
    """A batch's values of `key` for the turn just played. A same-step reset has put the next episode's in its place."""
    if "final_info" in info and key in info["final_info"]:
        return np.where(info["_final_info"], info["final_info"][key], info.get(key, 0))
    if key not in info:
        raise InputError(f"the environment's info has no {key!r}")
    return info[key]


def turn_costs(info: dict[str, Any]) -> np.ndarray:
    """(n,): the costs of the turn just played, in either autoreset mode."""
    return turn_values(info, "cost")
