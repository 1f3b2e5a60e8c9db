"""PPO on Stable-Baselines3: one learner, and three variants that each change one thing.

`learner` spends the budget, `algorithm` is SB3's PPO with faster collection and updates, `rollouts` plays the turns,
`networks` holds SB3's policies with faster passes, and `features` is what a network is shown.
"""
