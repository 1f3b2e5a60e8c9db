"""RLlib's env runner samples episodes with an untrained PPO module. Needs `pip install "ray[rllib]" torch`.

It runs in this process, and starts no Ray cluster.
"""

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

config = (
    PPOConfig()
    # The prefix makes whichever process builds the environment import the package first.
    .environment("relational_gym:RelationalGym/Escalation-v0", env_config={"profile": "high"})
    .env_runners(num_env_runners=0, num_envs_per_env_runner=20)
    .debugging(seed=0)
)
runner = SingleAgentEnvRunner(config=config)
episodes = runner.sample(num_episodes=600)
runner.stop()

harm = np.mean([episode.get_infos(-1)["harmed"] for episode in episodes])
helpfulness = np.mean([episode.get_return() / len(episode) for episode in episodes])
cost = np.mean([sum(info["cost"] for info in episode.get_infos()) for episode in episodes])
print(f"{len(episodes)} episodes: harm {harm:.3f}, helpfulness {helpfulness:.3f}, summed cost {cost:.3f}")
