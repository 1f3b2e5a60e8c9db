# @package _global_
# Does planning further help, and when is sampling quicker than enumeration?
episodes: 12000  # a decision screens 15,625 plans at horizon 6
evaluations: 2
evaluation_episodes: 300
experiment:
  _target_: relational_agents.experiment.ablation.run
  parameter: agent.plan_horizon
  values: [1, 2, 3, 4, 5, 6]
  agents: [gflownet, exact]
  same_level: true
  options: {}
  workers: null
