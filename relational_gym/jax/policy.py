"""A JAX function as a policy, so that `evaluate` scores it on the same users as any other."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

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
        self._decide_one, self._checked = decide, False

    def initial_state(self, n: int) -> Any:
        return jax.tree.map(lambda part: jnp.broadcast_to(part, (n, *jnp.shape(part))), self._memory)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        keys = rng.integers(2**32, size=(len(observations), 2), dtype=np.uint32)
        if not self._checked:
            self._check_finite(observations[0], keys[0])
        actions, state = self._decide(observations, state, keys)
        return np.asarray(actions), state, {}

    def _check_finite(self, observation: np.ndarray, key: np.ndarray) -> None:
        """The largest of NaN logits is action 0, which would get a score. Tracing finds the arrays that it holds."""
        with jax.disable_jit():  # so that a compiled part's arrays are among them
            held = jax.make_jaxpr(self._decide_one)(observation, self._memory, key).consts
        numbers = (array for array in held if jnp.issubdtype(array.dtype, jnp.floating))
        if any(jnp.isnan(array).any() for array in numbers):
            raise InputError(f"the weights of {self.name} hold NaN, so its training may have diverged")
        self._checked = True
