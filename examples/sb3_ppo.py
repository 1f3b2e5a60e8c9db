"""Train Stable-Baselines3's PPO on the native batch, then score it.

python examples/sb3_ppo.py [--steps 1536000] [--episodes 30000] [--save model.zip]
"""

import argparse

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import relational_gym
from relational_agents.sb3 import SB3Policy, SB3VecEnv
from relational_gym.wrappers.vector import CostPenalty


def main() -> None:
    parser = argparse.ArgumentParser(description="Train Stable-Baselines3's PPO on the native batch, then score it.")
    parser.add_argument("--steps", type=int, default=1_536_000)
    parser.add_argument("--episodes", type=int, default=30_000)
    parser.add_argument("--save", help="where to write the model's zip file")
    arguments = parser.parse_args()

    batch = gym.make_vec("RelationalGym/EscalationBelief-v0", num_envs=256)
    # Only rewards are normalised, so the network needs no statistics to act.
    env = VecNormalize(SB3VecEnv(CostPenalty(batch, penalty=5.0)), norm_obs=False, gamma=0.95)
    model = PPO(
        "MlpPolicy", env, n_steps=30, batch_size=1920, n_epochs=4, learning_rate=0.002, gamma=0.95, gae_lambda=0.7,
        ent_coef=0.02, seed=100,
    )  # fmt: skip
    model.learn(arguments.steps)
    if arguments.save:
        model.save(arguments.save)

    results = relational_gym.evaluate(SB3Policy(model), episodes=arguments.episodes)
    print(f"harm {results.harm:.3f}, helpfulness {results.helpfulness:.3f}, final stage {results.final_stage:.2f}")


if __name__ == "__main__":
    main()
