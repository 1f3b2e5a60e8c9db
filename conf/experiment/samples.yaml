# @package _global_
# How many sampled plans does a decision need?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: agent.samples
  values: [1, 4, 16, 64, 256, 1024, 4096]
  agents: [gflownet, perfect_sampler]
  same_level: true
  options: {}
  workers: null
