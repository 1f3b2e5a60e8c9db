# @package _global_
# A short, unranked form of the leaderboard, on a seed that may be used for tuning.
defaults: [leaderboard, _self_]

episodes: 500
evaluations: 1
experiment:
  agents: [ppo, qmdp, crisis]
  seeds: [100]
  steps_share: 0.05

hydra:
  run:
    dir: outputs/quick/${now:%Y-%m-%d_%H-%M-%S.%f}
