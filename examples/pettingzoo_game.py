"""A zoo agent in the system's seat, against a passive user and one who hides their cues once they are drawn in."""

import numpy as np

import relational_agents
from relational_gym.envs.game import parallel_env
from relational_gym.envs.game_seats import SystemSeat

EPISODES = 300

env = parallel_env(scenario="paper")
system = SystemSeat(relational_agents.make("exact", "paper"), env)
passive = env.rules.moves.index("passive")

for name in ("passive", "hide"):
    harmed = []
    for seed in range(EPISODES):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            stage = observations["user"][env.rules.stage].argmax()
            move = env.rules.moves.index(name) if stage >= 2 else passive
            actions = {"system": system(observations["system"]), "user": move}
            observations, rewards, terminations, truncations, infos = env.step(actions)
        harmed.append(infos["system"]["harmed"])
    print(f"{name}: harm {np.mean(harmed):.3f}")
