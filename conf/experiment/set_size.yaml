# @package _global_
# How many models should a drawn uncertainty set hold?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: env.set_size
  values: [1, 3, 9, 27]
  agents: [exact, myopic_shield, planner]
  same_level: true
  options: {}
  workers: null
