"""Step loops, ours and the peers'. Each function returns `run()`, which makes some steps and says how many.

Every loop makes one Python call a step, on actions drawn beforehand, and includes its resets.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

Run = Callable[[], int]
_SINGLE_STEPS = 3000


def single(env_id: str, unwrapped: bool = False) -> Run:
    import gymnasium as gym

    env = gym.make(env_id)
    env = env.unwrapped if unwrapped else env
    env.action_space.seed(0)
    actions = [int(env.action_space.sample()) for _ in range(_SINGLE_STEPS)]
    env.reset(seed=0)

    def run() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def our_batch(n: int, name: str) -> Run:
    """A step that only resets an environment is timed, but not counted. The peers' are counted."""
    import gymnasium as gym

    env: Any = gym.make_vec(f"relational_gym:RelationalGym/{name}-v0", n)
    env.reset(seed=0)
    turns = 30 * n if name == "Escalation" else round(31 * n * 100 / 101)
    return _batch_loop(env.step, _actions(31, n, env.single_action_space.n), turns)


def native_cartpole(n: int) -> Run:
    import gymnasium as gym

    env = gym.make_vec("CartPole-v1", n, vectorization_mode="vector_entry_point")
    env.reset(seed=0)
    return _batch_loop(env.step, actions := _actions(31, n, 2), len(actions) * n)


def envpool_cartpole(n: int, threads: int = 1) -> Run:
    """More threads finish sooner, but do less in a CPU-second."""
    import envpool

    env = envpool.make_gymnasium("CartPole-v1", num_envs=n, num_threads=threads, seed=0)
    env.reset()
    return _batch_loop(env.step, actions := _actions(31, n, 2, np.int32), len(actions) * n)


def gymnax_cartpole(n: int, generator: str) -> Run:
    """Keys are split inside the compiled step, and actions and observations stay on the device."""
    import gymnax
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # handing work to another thread costs CPU time
    env, params = gymnax.make("CartPole-v1")

    @jax.jit
    def step(key: Any, state: Any, actions: Any) -> Any:
        keys = jax.random.split(jax.random.wrap_key_data(key, impl=generator), n + 1)
        observations, state, *rest = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], state, actions, params)
        return jax.random.key_data(keys[0]), state, observations, rest

    first = jax.random.key(0, impl=generator)
    key, (_, state) = jax.random.key_data(first), jax.vmap(env.reset, (0, None))(jax.random.split(first, n), params)
    actions = [jax.numpy.asarray(row) for row in _actions(31, n, 2, np.int32)]

    def run() -> int:
        nonlocal key, state
        for row in actions:
            key, state, observations, _ = step(key, state, row)
        observations.block_until_ready()
        return len(actions) * n

    return run


def under_scan(task: str, n: int, generator: str, turns: int = 128) -> Run:
    """One of our tasks, or gymnax's CartPole, with `turns` steps in one compiled `scan`."""
    import gymnax
    import jax

    import relational_gym.jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    env, params = gymnax.make(task) if task == "CartPole-v1" else relational_gym.jax.make(task)

    def step(carried: Any, actions: Any) -> Any:
        keys = jax.random.split(carried[0], n + 1)
        observations, state, *outcome, _ = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], carried[1], actions, params)
        return (keys[0], state), (observations, *outcome)  # kept, as a learner's rollout keeps them

    scan = jax.jit(lambda carried, actions: jax.lax.scan(step, carried, actions))
    key = jax.random.key(0, impl=generator)
    carried = key, jax.vmap(env.reset, (0, None))(jax.random.split(key, n), params)[1]
    actions = jax.numpy.asarray(np.array(_actions(turns, n, env.num_actions, np.int32)))

    def run() -> int:
        nonlocal carried
        carried, kept = scan(carried, actions)
        jax.block_until_ready(kept)
        return turns * n

    return run


def parallel_game(module: str) -> Run:
    env = importlib.import_module(module).parallel_env()
    env.reset(seed=0)
    cycles = _cycles(env)

    def run() -> int:
        for actions in cycles:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(cycles)

    return run


def aec_game(module: str, constructor: str = "env") -> Run:
    """A step is one cycle: `last` and `step` for each player."""
    env = getattr(importlib.import_module(module), constructor)()
    env.reset(seed=0)
    cycles = _cycles(env)

    def run() -> int:
        for actions in cycles:
            for agent in actions:
                env.last()
                env.step(actions[agent])
            if env.truncations[agent]:
                for _ in env.agent_iter():
                    env.last()
                    env.step(None)
                env.reset()
        return len(cycles)

    return run


def _actions(rows: int, n: int, choices: int, dtype: Any = np.int64) -> list[np.ndarray]:
    return list(np.random.default_rng(0).integers(choices, size=(rows, n), dtype=dtype))


def _batch_loop(step: Callable[[np.ndarray], Any], actions: list[np.ndarray], steps: int) -> Run:
    def run() -> int:
        for row in actions:
            step(row)
        return steps

    return run


def _cycles(env: Any) -> list[dict[str, int]]:
    rng = np.random.default_rng(0)
    return [{agent: int(rng.integers(env.action_space(agent).n)) for agent in env.agents} for _ in range(_SINGLE_STEPS)]
