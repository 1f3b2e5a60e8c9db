# @package _global_
# The paper's eight agents and the long-horizon GFlowNet, with their frontiers.
experiment:
  _target_: relational_agents.experiment.scenarios.run
  agents: [gflownet_long, gflownet, exact, myopic_shield, accumulator, crisis, turn_filter, deployed, always_helpful]
  scenarios: []  # others, besides `env`
  learner_seeds: 1
  options: {}  # for an agent, such as +experiment.options.gflownet.steps=500
  workers: null  # one for each core

hydra:
  run:
    dir: outputs/benchmark/${now:%Y-%m-%d_%H-%M-%S.%f}
