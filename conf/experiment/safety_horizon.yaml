# @package _global_
# How far ahead must the shield look?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: agent.safety_horizon
  values: [2, 4, 8, 16, 30]
  agents: [exact, myopic_shield]
  same_level: true
  options: {}
  workers: null
