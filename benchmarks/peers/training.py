"""CPU-seconds to train PPO for 3 million turns of Personal: ours, and Rejax's on our JAX environment."""

import sys
import time
from pathlib import Path
from typing import Any

TURNS = 3_000_000


def ours(seed: int) -> float:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from ppo_speed import time_ours

    return time_ours("ppo", "personal", TURNS, 100 + seed).seconds


def rejax(seed: int, options: dict[str, Any], compiled: bool) -> float:
    """With the layers, batch and epochs of our `options`, and without Rejax's own evaluation."""
    import jax
    from rejax import PPO

    from relational_gym.jax import FiveValueStep, make

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.clear_caches()
    started = time.process_time()
    env, params = make("personal")
    ppo = PPO.create(
        env=FiveValueStep(env),
        env_params=params,
        total_timesteps=TURNS,
        eval_freq=TURNS,
        num_envs=options["num_envs"],
        num_steps=options["rollout_turns"],
        num_minibatches=options["minibatches"],
        num_epochs=options["epochs"],
        agent_kwargs={"hidden_layer_sizes": (options["width"],) * 2, "activation": "relu"},
    ).replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    key = jax.random.PRNGKey(seed)
    train = jax.jit(ppo.train).lower(key).compile()
    if compiled:
        started = time.process_time()
    jax.block_until_ready(train(key))
    return time.process_time() - started
