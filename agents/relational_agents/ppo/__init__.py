"""PPO on Stable-Baselines3 and sb3-contrib: one learner, and three variants that each change one thing."""
