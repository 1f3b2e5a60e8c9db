# @package _global_
# How much should utility weigh in the target?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: agent.beta
  values: [0.25, 0.5, 1.0, 2.0, 4.0, 8.0]
  agents: [exact, perfect_sampler]
  same_level: true
  options: {}
  workers: null
