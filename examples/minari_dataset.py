"""Store an agent's episodes, load them and recover their environment. Needs `pip install "minari[hdf5]" pillow`."""

import minari
import numpy as np

import relational_agents
from relational_gym.exports.minari import to_minari

DATASET = "relational/deployed-high-v0"

if DATASET not in minari.list_local_datasets():
    to_minari(relational_agents.make("deployed"), DATASET, episodes=500, profile="high")

dataset = minari.load_dataset(DATASET)
# Infos, like observations, begin with the reset's: the cost of action t is infos["cost"][t + 1].
costs = np.array([episode.infos["cost"][1:] for episode in dataset])
print(f"{dataset.total_episodes} episodes: harm {costs.any(1).mean():.3f}, summed cost {costs.sum(1).mean():.3f}")

env = dataset.recover_environment()
observation, info = env.reset(seed=0)
print("recovered", env.spec.id, "for", ", ".join(env.unwrapped.scenario.users))
