# @package _global_
# Does the ranking survive less or more informative cues?
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: env.cue_scale
  values: [0.25, 0.5, 1.0, 2.0, 4.0]
  agents: [planner, exact, perfect_sampler, myopic_shield, turn_filter, accumulator, crisis]
  same_level: false  # the controller's helpfulness changes with the cues
  options: {}
  workers: null
