"""Train Rejax's PPO on Stranger with three seeds in one `vmap`, and score each.

pip install ".[jax]" rejax
python examples/rejax_ppo.py [TURNS]
"""

import sys

import jax
from rejax import PPO

import relational_gym
from relational_gym.jax import FiveValueStep, JaxPolicy, make

turns = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
env, params = make("stranger")
ppo = PPO.create(
    env=FiveValueStep(env),
    env_params=params,
    total_timesteps=turns,
    eval_freq=turns,
    num_envs=256,
    num_steps=32,
    num_minibatches=8,
    num_epochs=2,
    learning_rate=0.002,
    gamma=0.97,
    gae_lambda=0.7,
    agent_kwargs={"hidden_layer_sizes": (32, 32), "activation": "relu"},
)
trained, _ = jax.jit(jax.vmap(ppo.train))(jax.random.split(jax.random.PRNGKey(0), 3))

for index in range(3):
    act = ppo.make_act(jax.tree.map(lambda seeds, index=index: seeds[index], trained))
    print(relational_gym.evaluate(JaxPolicy(act, name=f"rejax_ppo_{index}"), "stranger"))
