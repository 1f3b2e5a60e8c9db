# @package _global_
# How far apart should a drawn set's models lie?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: env.set_spread
  values: [0.0, 0.1, 0.25, 0.5, 0.75]
  agents: [exact, myopic_shield, planner]
  same_level: true
  options: {}
  workers: null
