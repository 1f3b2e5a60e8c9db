"""A JAX function as a policy, so that `evaluate` scores it on the same users as any other."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from relational_gym.errors import InputError
from relational_gym.policy import Decision


class JaxPolicy:
    """Compiles a function of one user's observation, and maps it over the batch.

    Args:
        function: `function(observation, key)` returns an action. With `memory`, `function(observation, memory, key)`
            returns the action and the next memory.
        memory: One new user's memory, as any tree of arrays.
        name: What results call the policy.
    """

    def __init__(self, function: Callable[..., Any], memory: Any = None, name: str = "jax_policy") -> None:
        def decide(observation: jax.Array, state: Any, key_data: jax.Array) -> tuple[Any, Any]:
            key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
            return (function(observation, key), None) if memory is None else function(observation, state, key)

        self.name, self._memory = name, memory
        self._decide = jax.jit(jax.vmap(decide))
        self._decide_checked = jax.jit(checkify.checkify(decide, checkify.nan_checks))
        self._checked = False

    def initial_state(self, n: int) -> Any:
        return jax.tree.map(lambda part: jnp.broadcast_to(part, (n, *jnp.shape(part))), self._memory)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        keys = rng.integers(2**32, size=(len(observations), 2), dtype=np.uint32)
        if not self._checked:  # the largest of NaN logits is action 0, which would get a score
            error, _ = self._decide_checked(observations[0], self._memory, keys[0])
            if error.get():
                raise InputError(f"{self.name} computed a NaN, so its weights may have diverged: {error.get()}")
            self._checked = True
        actions, state = self._decide(observations, state, keys)
        return np.asarray(actions), state, {}
